package model

import (
	"cmp"
	"slices"
	"strings"
)

// Configs state their patterns of layers in many ways. Each is first expanded
// to a list with an entry a layer, and then reduced to the model's period.

// perLayer decodes a list that has an entry for each layer, or returns nil.
type attentionKind = layerType

func perLayer[T any](c object, key string, layers int, meanings map[string]T) []T {
	list := c.list(key)
	if len(list) == 0 {
		return nil
	}
	if len(list) != layers {
		c.refuse("%s has %d entries for %d layers", key, len(list), layers)
		return nil
	}
	decoded := make([]T, layers)
	for i, entry := range list {
		var ok bool
		decoded[i], ok = meanings[strings.Trim(show(entry), `"`)]
		if !ok {
			c.refuse("%s has the entry %s, which is not understood", key, show(entry))
			return nil
		}
	}
	return decoded
}

func tabulate[T any](layers int, entry func(i int) T) []T {
	list := make([]T, layers)
	for i := range list {
		list[i] = entry(i)
	}
	return list
}

func (m *Model) readAttentionLayers(c object) {
	perLayer(c, "attn_type_list", m.Layers, map[string]attentionKind{"1": fullAttention}) // 0, lightning attention, is refused
	sliding, chunk := c.size("sliding_window", "sliding_window_size"), c.size("attention_chunk_size")
	if !c.flagOr("use_sliding_window", true) {
		sliding = 0
	}
	if sliding > 0 && chunk > 0 {
		c.refuse("sliding_window and attention_chunk_size are both set")
	}
	window := cmp.Or(chunk, sliding)
	kinds, key := attentionKinds(c, m.Layers, sliding, chunk)
	if slices.Contains(kinds, localAttention) {
		switch {
		case window == 0:
			c.refuse("%s has local layers, but sliding_window and attention_chunk_size are missing", key)
			return
		case window >= m.MaxContext: // no request outgrows it
			return
		}
		m.Window, m.Chunked = window, chunk > 0
	}
	if slices.Contains(kinds, linearAttention) {
		m.readLinear(c)
	}
	if first := slices.Index(kinds, fullAttention); first > 0 {
		m.FullAttentionEvery = first + 1
	}
	types := m.layerTypes()
	if !slices.Equal(kinds, tabulate(m.Layers, func(i int) attentionKind {
		return layerType(strings.Replace(string(types[i].sublayers()[0]), "sparse", "full", 1))
	})) {
		c.refuse("%s gives a pattern of attention that is not modelled: only the last of every n layers may differ, by being full", key)
	}
}

// attentionKinds returns each layer's attention, and the key that decided it.
func attentionKinds(c object, layers, sliding, chunk int) (kinds []attentionKind, key string) {
	every := func(n int, other attentionKind) []attentionKind {
		return tabulate(layers, func(i int) attentionKind {
			if n > 0 && (i+1)%n == 0 {
				return fullAttention
			}
			return other
		})
	}
	listed := perLayer(c, "layer_types", layers, map[string]attentionKind{
		"full_attention": fullAttention, "attention": fullAttention,
		"sliding_attention": localAttention, "chunked_attention": localAttention, "linear_attention": linearAttention,
	})
	interval, period := c.size("full_attention_interval"), slidingPeriod(c)
	fullBefore, withoutRope := c.size("max_window_layers"), c.size("no_rope_layer_interval", "nope_layer_interval")
	switch {
	case listed != nil:
		return listed, "layer_types"
	case interval > 0:
		return every(interval, linearAttention), "full_attention_interval"
	case chunk > 0: // the layers without RoPE, by default every fourth, see everything
		listed = perLayer(c, "no_rope_layers", layers, map[string]attentionKind{"0": fullAttention, "1": localAttention})
		if listed != nil {
			return listed, "no_rope_layers"
		}
		return every(cmp.Or(withoutRope, 4), localAttention), "attention_chunk_size"
	case sliding == 0:
		return every(1, fullAttention), ""
	case fullBefore > 0:
		kinds = every(0, localAttention)
		copy(kinds[:min(fullBefore, layers)], every(1, fullAttention))
		return kinds, "max_window_layers"
	default:
		return every(period, localAttention), "sliding_window_pattern"
	}
}

// slidingPeriod returns how often a model with a sliding window has a full
// layer, or 0 for never.
func slidingPeriod(c object) int {
	spellings := []string{"sliding_window_pattern", "_sliding_window_pattern"}
	key, value := c.get(spellings...)
	pattern, spelled := value.(string)
	switch {
	case spelled: // such as "LLLG", for local and global
		if strings.TrimLeft(pattern, "L") != "G" {
			c.refuse("%s %s is not understood", key, show(pattern))
		}
		return len(pattern)
	case value != nil:
		return c.size(spellings...)
	case c.has("attn_logit_softcapping"): // Gemma 2 alternates without saying so
		return 2
	case c.has("query_pre_attn_scalar"): // Gemma 3's default
		return 6
	}
	return 0
}

func (m *Model) readLinear(c object) {
	m.LinearKeyHeads, m.LinearValueHeads = c.need("linear_num_key_heads"), c.need("linear_num_value_heads")
	m.LinearKeyDim, m.LinearValueDim = c.need("linear_key_head_dim"), c.need("linear_value_head_dim")
	m.LinearConv = c.size("linear_conv_kernel_dim")
	if dtype := c.word("mamba_ssm_dtype"); dtype != "" && dtype != "float32" {
		c.refuse("mamba_ssm_dtype is %s, but linear attention's state is modelled in float32 only", show(dtype))
	}
}

func (m *Model) readMoELayers(c object) {
	moe := moeLayers(c, m.Layers)
	first := slices.Index(moe, true)
	if first >= 0 {
		m.DenseLayers = first
		if gap := 1 + slices.Index(moe[first+1:], true); gap > 1 {
			m.MoEEvery = gap
		}
	}
	types := m.layerTypes()
	if !slices.Equal(moe, tabulate(m.Layers, func(i int) bool { return types[i].has(routedExperts) })) {
		var keys []string
		for _, key := range []string{"mlp_layer_types", "moe_layers", "mlp_only_layers", "first_k_dense_replace", "moe_layer_freq", "decoder_sparse_step", "interleave_moe_layer_step"} {
			if switchedOn(c.values[key]) {
				keys = append(keys, key)
			}
		}
		c.refuse("the MoE layers given by %s are not modelled: after any leading dense layers, they must recur at a fixed distance", strings.Join(keys, " and "))
	}
}

// moeLayers returns whether each layer has routed experts.
func moeLayers(c object, layers int) []bool {
	listed := perLayer(c, "mlp_layer_types", layers, map[string]bool{"dense": false, "sparse": true})
	frequency := 1
	if _, isList := c.values["moe_layer_freq"].([]any); isList {
		listed = perLayer(c, "moe_layer_freq", layers, map[string]bool{"0": false, "1": true})
	} else {
		frequency = max(1, c.size("moe_layer_freq"))
	}
	first, step := c.size("first_k_dense_replace"), max(1, c.size("decoder_sparse_step", "interleave_moe_layer_step"))
	sparse, dense := c.list("moe_layers"), c.list("mlp_only_layers")
	return tabulate(layers, func(i int) bool {
		switch index := any(float64(i)); {
		case listed != nil:
			return listed[i]
		case len(sparse) > 0:
			return slices.Contains(sparse, index)
		default:
			return i >= first && i%frequency == 0 && (i+1)%step == 0 && !slices.Contains(dense, index)
		}
	})
}
