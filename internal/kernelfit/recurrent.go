package kernelfit

import (
	"strings"

	"moesim/internal/fitted"
	"moesim/internal/kernel"
	"moesim/units"
)

// A call is the heads and the batch that a recurrent layer's kernel was given.
type call struct {
	on                target
	heads, dim        int
	batch, tokensEach int
}

func readCall(r *row) call {
	return call{r.on, r.size("heads"), r.size("head_dim"), r.size("batch"), r.size("seq_tokens")}
}

// A prefiller is a kernel that takes prompts.
type prefiller interface {
	Time(sequences, tokens int) units.Micros
}

// addPrefill keeps graph-timed rows: vLLM's convolution was timed eagerly, at 0.4 ms or more.
func (c call) addPrefill(r *row, f *fitted.Formula, build func(kernel.Device) prefiller) {
	if r.text("timing") == "eager" {
		return
	}
	tokens := c.batch * c.tokensEach
	r.add(f, "", sample{
		shape:    [4]int{c.heads},
		deployed: c.tokensEach >= 256 && tokens <= 32768,
		predict:  func(t trial) units.Micros { return build(c.on.device(t.kernels)).Time(c.batch, tokens) },
	})
}

func (c call) addConvolution(r *row, channels int) {
	c.addPrefill(r, kernel.ConvolutionFormula, func(d kernel.Device) prefiller { return d.Convolution(channels, asFitted) })
}

func readKDA(r *row) {
	c, name := readCall(r), r.text("kernel")
	convolution := strings.Contains(name, "conv")
	switch phase := r.text("phase"); {
	case phase == "prefill" && convolution:
		c.addConvolution(r, 3*c.heads*c.dim)
	case phase == "prefill":
		c.addPrefill(r, kernel.KDAPrefillFormula, func(d kernel.Device) prefiller { return d.KDAScan(c.heads, c.dim, asFitted) })
	case strings.Contains(name, "fused_kda_decode"), strings.Contains(name, "kda_fused_decode"):
		c.addDecode(r) // it includes the convolution
	default:
		if convolutionUS, deltaRuleUS, ok := r.meet(c, convolution); ok {
			r.latencyUS = convolutionUS + deltaRuleUS
			c.addDecode(r)
		}
	}
}

func (c call) addDecode(r *row) {
	f := kernel.KDADecodeFormula
	if c.tokensEach > 1 {
		f = kernel.LinearVerifyFormula
	}
	r.add(f, "", sample{shape: [4]int{c.heads}, deployed: true, predict: func(t trial) units.Micros {
		return c.on.device(t.kernels).KDA(c.heads, c.dim, asFitted).Decode(c.batch, c.tokensEach)
	}})
}

// readMamba keeps prefill, since the decode rows have the convolution alone.
func readMamba(r *row) {
	c, groups, stateDim := readCall(r), r.size("groups"), r.size("state_dim")
	switch {
	case r.text("phase") != "prefill":
	case strings.Contains(r.text("kernel"), "conv"):
		c.addConvolution(r, c.heads*c.dim+2*groups*stateDim)
	default:
		c.addPrefill(r, kernel.MambaPrefillFormula, func(d kernel.Device) prefiller {
			return d.MambaScan(c.heads, c.dim, groups, stateDim, asFitted)
		})
	}
}
