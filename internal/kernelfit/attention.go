package kernelfit

import (
	"strings"

	"moesim/internal/kernel"
	"moesim/units"
)

// groupedHeads are the heads of a grouped-query attention row.
type groupedHeads struct{ q, kv, dim, window int }

// readGroupedHeads also reports whether the heads are within the formulas' scope.
func readGroupedHeads(r *row) (groupedHeads, bool) {
	h := groupedHeads{r.size("q_heads"), r.size("kv_heads"), r.size("head_dim"), r.count("window_tokens")}
	return h, h.q <= 16*h.kv && (h.dim == 64 || h.dim == 128 || h.dim == 256)
}

// span returns how many of a sequence's tokens its last query sees.
func span(tokens, window int) int {
	if window > 0 {
		return min(tokens, window)
	}
	return tokens
}

// causalPairs counts the query-key pairs of a sequence whose queries see at most window keys.
func causalPairs(tokens, window int) float64 {
	n, w := float64(tokens), float64(span(tokens, window))
	return w*(w+1)/2 + (n-w)*w
}

// fallbackAttention reports whether the engine fell back from its usual kernel.
func fallbackAttention(r *row) bool {
	name := r.text("kernel")
	return strings.Contains(name, "triton") || name == "torch_flow_flashinfer"
}

func readDecodeAttention(r *row) {
	h, ok := readGroupedHeads(r)
	on, kv, batch, context := r.on, r.cache(), r.size("batch"), span(r.size("kv_tokens"), h.window)
	if !ok {
		return
	}
	r.add(kernel.DecodeAttentionFormula, string(kv), sample{
		shape:    [4]int{h.q, h.kv, h.dim},
		deployed: h.kv <= 8 && h.q >= 4*h.kv && context >= 128 && batch <= 512,
		standby:  fallbackAttention(r),
		predict: func(t trial) units.Micros {
			return on.device(t.kernels).DecodeAttention(kv, h.q, h.kv, h.dim, asFitted).Time(batch, 1, float64(batch*context))
		},
	})
}

func readPrefillAttention(r *row) {
	h, ok := readGroupedHeads(r)
	on, kv, batch, tokens := r.on, r.cache(), r.size("batch"), r.size("seq_tokens")
	if !ok || tokens == 1 {
		return
	}
	pairs := float64(batch) * causalPairs(tokens, h.window)
	r.add(kernel.PrefillAttentionFormula, string(kv), sample{
		shape:    [4]int{h.q, h.kv, h.dim},
		deployed: h.kv <= 8 && h.q >= 4*h.kv && tokens >= 256 && batch*tokens <= 32768,
		// With an FP8 cache, engines that can multiply in FP8 do.
		standby: fallbackAttention(r) || kv == units.FP8 && r.text("compute_dtype") == "bf16" && r.on.engine != "vllm",
		predict: func(t trial) units.Micros {
			k := on.device(t.kernels).PrefillAttention(kv, h.q, h.kv, h.dim, h.dim, asFitted)
			return k.Time(batch, batch*tokens, pairs, span(tokens, h.window))
		},
	})
}

// DeepSeek's latent attention caches latentDim elements, of which the first latentValueDim are the value.
const (
	latentDim      = 576
	latentValueDim = 512
)

// latentInScope leaves out head counts that nobody deploys, and two collectors
// that time more than the kernel: that of vLLM 0.14 runs eagerly, with floors over
// 100 us, and SGLang's FlashAttention path seems to widen a whole FP8 cache first.
func latentInScope(r *row, heads int, kv units.Precision) bool {
	eager := r.on.engine == "vllm" && strings.HasPrefix(r.text("version"), "0.14.")
	widens := r.on.engine == "sglang" && kv == units.FP8 && r.text("kernel") == "flash_attention"
	return heads >= 8 && !eager && !widens
}

func readLatentDecode(r *row) {
	on, kv, heads, batch, context := r.on, r.cache(), r.size("q_heads"), r.size("batch"), r.size("kv_tokens")
	if !latentInScope(r, heads, kv) {
		return
	}
	r.add(kernel.LatentDecodeFormula, string(kv), sample{
		shape:    [4]int{heads, batch},
		deployed: context >= 512 && batch <= 512,
		predict: func(t trial) units.Micros {
			return on.device(t.kernels).LatentDecode(kv, heads, latentDim, latentValueDim, asFitted).Time(batch, 1, float64(batch*context))
		},
	})
}

// readLatentPrefill leaves out rows timed in the absorbed form, which engines do not prefill in.
func readLatentPrefill(r *row) {
	on, kv, heads, batch, tokens := r.on, r.cache(), r.size("q_heads"), r.size("batch"), r.size("seq_tokens")
	qkDim, vDim := r.size("qk_dim"), r.size("v_dim")
	if !latentInScope(r, heads, kv) || qkDim == latentDim || tokens == 1 {
		return
	}
	pairs := float64(batch) * causalPairs(tokens, 0)
	r.add(kernel.LatentPrefillFormula, string(kv), sample{
		shape:    [4]int{heads, batch},
		deployed: tokens >= 256 && batch*tokens <= 32768,
		predict: func(t trial) units.Micros {
			return on.device(t.kernels).LatentPrefill(kv, heads, qkDim, vDim, asFitted).Time(batch, batch*tokens, pairs, tokens)
		},
	})
}

// A linearKey identifies a call of a linear-attention layer.
type linearKey struct {
	on            target
	shape         [4]int // key heads, value heads and their sizes
	batch, tokens int
	decode        bool
}

// readLinearAttention adds a sample once it has seen both the convolution and the delta rule.
func readLinearAttention(r *row) {
	key := linearKey{
		on: r.on, shape: [4]int{r.size("k_heads"), r.size("v_heads"), r.size("head_k_dim"), r.size("head_v_dim")},
		batch: r.size("batch"), tokens: r.size("seq_tokens"),
		decode: r.text("phase") == "decode",
	}
	convolutionUS, deltaRuleUS, ok := r.meet(key, strings.Contains(r.text("kernel"), "conv"))
	if !ok {
		return
	}
	r.latencyUS = convolutionUS + deltaRuleUS

	f, deployed := kernel.LinearPrefillFormula, key.tokens >= 256 && key.batch*key.tokens <= 32768
	if key.decode {
		f, deployed = kernel.LinearDecodeFormula, true
	}
	heads := kernel.Recurrence{KeyHeads: key.shape[0], ValueHeads: key.shape[1], KeyDim: key.shape[2], ValueDim: key.shape[3]}
	r.add(f, "", sample{shape: key.shape, deployed: deployed, predict: func(t trial) units.Micros {
		k := key.on.device(t.kernels).LinearAttention(heads, asFitted)
		if key.decode {
			return k.Decode(key.batch, 1)
		}
		return k.Prefill(key.batch, key.batch*key.tokens)
	}})
}
