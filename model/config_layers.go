package model

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// Configs state their patterns of layers in many ways. Each is first expanded to a list
// with an entry a layer, and then reduced to periods or, failing that, to a pattern.

// perLayer decodes a list that has an entry for each layer, and perhaps for each draft layer, or returns nil.
func perLayer[T any](c object, key string, m *Model, meanings map[string]T) []T {
	list := c.list(key)
	if len(list) == 0 {
		return nil
	}
	if len(list) != m.Layers && len(list) != m.Layers+m.DraftLayers {
		c.refuse("%s has %d entries for %d layers", key, len(list), m.Layers)
		return nil
	}
	decoded := make([]T, m.Layers)
	for i, entry := range list[:m.Layers] {
		var ok bool
		decoded[i], ok = meanings[strings.Trim(show(entry), `"`)]
		if !ok {
			c.refuse("%s has the entry %s, which is not understood", key, show(entry))
			return nil
		}
	}
	return decoded
}

// layerSet decodes a list of layers' numbers, which start at first. It returns nil for an empty list.
func layerSet(c object, key string, layers, first int) []bool {
	_, value := c.get(key)
	list, isList := value.([]any)
	if text, spelled := value.(string); spelled { // such as "3,4,5"
		for number := range strings.SplitSeq(text, ",") {
			list = append(list, strings.TrimSpace(number))
		}
	} else if !isList {
		list = c.list(key)
	}
	if len(list) == 0 {
		return nil
	}
	set := make([]bool, layers)
	for _, entry := range list {
		n, err := strconv.Atoi(strings.Trim(show(entry), `"`))
		if err != nil || n < first {
			c.refuse("%s has the entry %s, which is no layer's number from %d", key, show(entry), first)
		} else if n-first < layers { // later ones are draft layers, or were cut off
			set[n-first] = true
		}
	}
	return set
}

func tabulate[T any](layers int, entry func(i int) T) []T {
	list := make([]T, layers)
	for i := range list {
		list[i] = entry(i)
	}
	return list
}

func (m *Model) readLayers(c object) {
	types := m.singleSublayers(c)
	if types == nil {
		types = m.attentionLayers(c)
		moe, double := m.moeLayers(c), shortcut(c)
		for i, attention := range types {
			switch {
			case moe[i] && double:
				types[i] += "+" + routedExperts + "+" + denseMLP + "+" + attention + "+" + denseMLP
			case moe[i]:
				types[i] += "+" + routedExperts
			default:
				types[i] += "+" + denseMLP
			}
		}
	}
	if slices.ContainsFunc(types, func(t layerType) bool { return t.has(linearAttention) }) {
		m.readLinear(c)
	}
	if len(types) > 0 {
		m.describeLayers(types)
	}
}

// describeLayers sets the periods that give these layers, or if there are none, the pattern.
func (m *Model) describeLayers(types []layerType) {
	regular := *m
	if first := slices.IndexFunc(types, func(t layerType) bool { return !t.has(localAttention, linearAttention) }); first > 0 {
		regular.FullAttentionEvery = first + 1
	}
	routed := func(t layerType) bool { return t.has(routedExperts) }
	if first := slices.IndexFunc(types, routed); first >= 0 {
		regular.DenseLayers = first
		if gap := 1 + slices.IndexFunc(types[first+1:], routed); gap > 1 {
			regular.MoEEvery = gap
		}
	}
	if !m.Compressed() && slices.Equal(regular.layerTypes(), types) {
		*m = regular
	} else {
		m.Pattern = spellPattern(types)
	}
}

// singleSublayers reads Nemotron's layers, each of which is one sublayer. It returns nil for other configs.
func (m *Model) singleSublayers(c object) []layerType {
	key := "layers_block_type"
	if letters, spelled := c.values["hybrid_override_pattern"].(string); spelled {
		key = "hybrid_override_pattern"
		c.values[key] = tabulate(len(letters), func(i int) any { return letters[i : i+1] })
	}
	meanings := map[string]layerType{
		"M": linearAttention, "*": fullAttention, "-": denseMLP, "E": routedExperts,
		"mamba": linearAttention, "attention": fullAttention, "mlp": denseMLP, "moe": routedExperts,
	}
	types := perLayer(c, key, m, meanings)
	if listed := perLayer(c, "layers_block_type", m, meanings); listed != nil && !slices.Equal(listed, types) {
		c.refuse("hybrid_override_pattern and layers_block_type disagree")
	}
	if types != nil && !slices.Contains(types, denseMLP) && !slices.Contains(types, routedExperts) {
		c.refuse("%s lists no MLP or experts, so its layers may each have one", key)
	}
	return types
}

// attentionLayers returns each layer's attention, and reads the window and indexer that they need.
func (m *Model) attentionLayers(c object) []layerType {
	if m.Compressed() {
		return m.compressedLayers(c)
	}
	sliding, chunk := c.size("sliding_window"), c.size("attention_chunk_size")
	if !c.flagOr("use_sliding_window", true) {
		sliding = 0
	}
	if chunk == sliding && c.has("hybrid_layer_pattern") { // MiMo repeats its window under this key
		chunk = 0
	}
	if sliding > 0 && chunk > 0 {
		c.refuse("sliding_window and attention_chunk_size are both set")
	}
	kinds, key := m.listedAttention(c)
	if kinds == nil {
		kinds = m.periodicAttention(c, sliding, chunk)
	}
	c.skip("full_attention_interval", "sliding_window_pattern", "max_window_layers", "no_rope_layer_interval") // a list overrides these
	ownHeads := m.WindowHeads+m.WindowKVHeads+m.WindowHeadDim > 0 || m.KeysAsValues
	switch window := cmp.Or(chunk, sliding); {
	case !slices.Contains(kinds, localAttention):
	case window == 0:
		c.refuse("%s has local layers, but sliding_window and attention_chunk_size are missing", key)
	case window >= m.MaxContext && !ownHeads: // no request outgrows it
		for i := range kinds {
			if kinds[i] == localAttention {
				kinds[i] = fullAttention
			}
		}
	default:
		m.Window, m.Chunked = window, chunk > 0
	}
	m.markIndexed(c, kinds)
	return kinds
}

// listedAttention returns each layer's attention if the config lists it, and the key of that list.
func (m *Model) listedAttention(c object) (kinds []layerType, key string) {
	named := map[string]layerType{
		"full_attention": fullAttention, "attention": fullAttention,
		"sliding_attention": localAttention, "chunked_attention": localAttention, "linear_attention": linearAttention,
	}
	if m.Sparse() {
		named["deepseek_sparse_attention"] = fullAttention
	}
	agree := func(from string, list []layerType) {
		if list != nil && kinds != nil && !slices.Equal(list, kinds) {
			c.refuse("%s and %s disagree", key, from)
		} else if list != nil {
			kinds, key = list, from
		}
	}
	agree("layer_types", perLayer(c, "layer_types", m, named))
	agree("attn_type_list", perLayer(c, "attn_type_list", m, map[string]layerType{"0": linearAttention, "1": fullAttention}))
	agree("hybrid_layer_pattern", perLayer(c, "hybrid_layer_pattern", m, map[string]layerType{"0": fullAttention, "1": localAttention}))

	const linearKey, fullKey = "linear_attn_config.kda_layers", "linear_attn_config.full_attn_layers"
	linear, full := layerSet(c, linearKey, m.Layers, 1), layerSet(c, fullKey, m.Layers, 1)
	choose := map[bool]layerType{true: linearAttention, false: fullAttention}
	if linear != nil {
		agree(linearKey, tabulate(m.Layers, func(i int) layerType { return choose[linear[i]] }))
	}
	if full != nil {
		agree(fullKey, tabulate(m.Layers, func(i int) layerType { return choose[!full[i]] }))
	}
	return kinds, key
}

func (m *Model) periodicAttention(c object, sliding, chunk int) []layerType {
	every := func(n int, other layerType) []layerType {
		return tabulate(m.Layers, func(i int) layerType {
			if n > 0 && (i+1)%n == 0 {
				return fullAttention
			}
			return other
		})
	}
	switch interval, fullBefore := c.size("full_attention_interval"), c.size("max_window_layers"); {
	case interval > 0:
		return every(interval, linearAttention)
	case chunk > 0: // the layers without RoPE, by default every fourth, see everything
		listed := perLayer(c, "no_rope_layers", m, map[string]layerType{"0": fullAttention, "1": localAttention})
		return or(listed, every(cmp.Or(c.size("no_rope_layer_interval"), 4), localAttention))
	case sliding == 0:
		return every(1, fullAttention)
	case fullBefore > 0:
		kinds := every(0, localAttention)
		copy(kinds[:min(fullBefore, m.Layers)], every(1, fullAttention))
		return kinds
	default:
		return every(slidingPeriod(c), localAttention)
	}
}

// slidingPeriod returns how often a model with a sliding window has a full
// layer, or 0 for never.
func slidingPeriod(c object) int {
	key, value := c.get("sliding_window_pattern")
	pattern, spelled := value.(string)
	switch {
	case spelled: // such as "LLLG", for local and global
		if strings.TrimLeft(pattern, "L") != "G" {
			c.refuse("%s %s is not understood", key, show(pattern))
		}
		return len(pattern)
	case value != nil:
		return c.size("sliding_window_pattern")
	case c.has("attn_logit_softcapping"): // Gemma 2 alternates without saying so
		return 2
	case c.has("query_pre_attn_scalar"): // Gemma 3's default
		return 6
	}
	return 0
}

// moeLayers returns whether each layer has routed experts.
func (m *Model) moeLayers(c object) []bool {
	if m.Experts == 0 {
		return make([]bool, m.Layers)
	}
	listed, frequency := perLayer(c, "mlp_layer_types", m, map[string]bool{"dense": false, "sparse": true}), 1
	if _, isList := c.values["moe_layer_freq"].([]any); isList {
		listed = perLayer(c, "moe_layer_freq", m, map[string]bool{"0": false, "1": true})
	} else {
		frequency = max(1, c.size("moe_layer_freq"))
	}
	listed = or(listed, or(layerSet(c, "moe_layers", m.Layers, 0), layerSet(c, "moe_layers_enum", m.Layers, 0)))
	first, last, step := c.size("first_k_dense_replace"), m.Layers, max(1, c.size("decoder_sparse_step"))
	if _, end := c.get("moe_layer_end_index"); end != nil && end != -1.0 {
		last = c.size("moe_layer_end_index")
	}
	dense := layerSet(c, "mlp_only_layers", m.Layers, 0)
	return or(listed, tabulate(m.Layers, func(i int) bool {
		return i >= first && i <= last && i%frequency == 0 && (i+1)%step == 0 && (dense == nil || !dense[i])
	}))
}
