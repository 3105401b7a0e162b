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
	heads             kernel.Recurrence
	batch, tokensEach int
}

func readCall(r *row) call {
	n, dim := r.size("heads"), r.size("head_dim")
	heads := kernel.Recurrence{KeyHeads: n, ValueHeads: n, KeyDim: dim, ValueDim: dim}
	return call{r.on, heads, r.size("batch"), r.size("seq_tokens")}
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
		shape:    [4]int{c.heads.ValueHeads},
		deployed: c.tokensEach >= 256 && tokens <= 32768,
		predict:  func(t trial) units.Micros { return build(c.on.device(t.kernels)).Time(c.batch, tokens) },
	})
}

func (c call) addConvolution(r *row) {
	c.addPrefill(r, kernel.ConvolutionFormula, func(d kernel.Device) prefiller { return d.Convolution(c.heads, asFitted) })
}

func readKDA(r *row) {
	c, name := readCall(r), r.text("kernel")
	convolution := strings.Contains(name, "conv")
	switch phase := r.text("phase"); {
	case phase == "prefill" && convolution:
		c.addConvolution(r)
	case phase == "prefill":
		c.addPrefill(r, kernel.KDAPrefillFormula, func(d kernel.Device) prefiller { return d.KDAScan(c.heads, asFitted) })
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
	r.add(f, "", sample{shape: [4]int{c.heads.ValueHeads}, deployed: true, predict: func(t trial) units.Micros {
		return c.on.device(t.kernels).KDA(c.heads, asFitted).Decode(c.batch, c.tokensEach)
	}})
}

// readMamba keeps prefill, since the decode rows have the convolution alone.
func readMamba(r *row) {
	c := readCall(r)
	c.heads.KeyHeads, c.heads.KeyDim = r.size("groups"), r.size("state_dim")
	switch {
	case r.text("phase") != "prefill":
	case strings.Contains(r.text("kernel"), "conv"):
		c.addConvolution(r)
	default:
		c.addPrefill(r, kernel.MambaPrefillFormula, func(d kernel.Device) prefiller {
			return d.MambaScan(c.heads, asFitted)
		})
	}
}
