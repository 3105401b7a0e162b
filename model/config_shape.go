package model

import (
	"cmp"
	"slices"
	"strings"

	"moesim/units"
)

// readShape reads everything but quantisation from the decoder's keys.
func readShape(c object) Model {
	m := Model{
		Layers:          c.layers,
		Hidden:          c.need("hidden_size"),
		Vocab:           c.need("vocab_size"),
		MaxContext:      readContext(c),
		DraftLayers:     cmp.Or(c.size("num_nextn_predict_layers"), c.size("num_mtp_modules")),
		ResidualStreams: c.size("hc_mult"),
		ResidualEvery:   c.size("attn_res_block_size"),
		Weights:         units.BF16,
		KV:              units.BF16,
	}
	for _, key := range []string{"dtype", "torch_dtype"} {
		switch dtype := c.word(key); strings.TrimPrefix(dtype, "torch.") {
		case "", "auto", "bfloat16", "float16", "float32": // engines serve FP32 checkpoints in 16 bits
		default:
			c.refuse("%s %s is not understood", key, show(dtype))
		}
	}
	// The families that tie by default, and so omit the key, are Gemma (GeGLU)
	// and Command (logit_scale).
	geglu := m.readActivation(c)
	m.TiedEmbeddings = c.flagOr("tie_word_embeddings", geglu || c.has("logit_scale"))
	m.readHeads(c)
	m.readExperts(c)
	m.readLayers(c)
	if m.hasDenseMLPs() {
		m.DenseWidth = cmp.Or(c.size("intermediate_size_mlp"), mlpWidth(c))
		if m.DenseWidth == 0 {
			c.refuse("intermediate_size is missing or 0")
		}
	}
	c.skip("intermediate_size", "intermediate_size_mlp") // stated even by models that have no dense layer
	if !c.flagOr("use_mtp", true) {
		m.DraftLayers = 0
	}
	return m
}

func readLayerCount(c object) int {
	layers := len(c.list("layers_block_type"))
	if layers == 0 || c.has("num_hidden_layers") {
		layers = c.need("num_hidden_layers")
	}
	if layers > maxLayers {
		c.refuse("num_hidden_layers is %d, above the limit of %d", layers, maxLayers)
		return 0
	}
	return layers
}

// readContext returns the trained context, or its extension by YaRN.
func readContext(c object) int {
	key := "max_position_embeddings"
	for _, other := range []string{"model_max_length", "max_seq_len"} {
		if !c.has(key) && c.has(other) {
			key = other
		}
	}
	context := c.need(key)
	for _, key := range []string{"rope_scaling", "rope_parameters"} {
		if rope := c.object(key); cmp.Or(rope.word("rope_type"), rope.word("type")) == "yarn" {
			factor := typed[float64](rope, "a number", []string{"factor"})
			extended := factor * float64(rope.size("original_max_position_embeddings"))
			context = max(context, int(min(max(0, extended), maxContextTokens)))
		}
	}
	return context
}

// readActivation tells gated MLPs from ungated ones, and reports whether the unit is GeGLU. GELU is
// gated in the models that use RMSNorm. A squared ReLU is known to be ungated only under Nemotron's key.
func (m *Model) readActivation(c object) (geglu bool) {
	key := "hidden_act"
	for _, other := range []string{"hidden_activation", "mlp_hidden_act"} {
		if c.has(other) {
			key = other
		}
	}
	switch act := c.word(key); {
	case key == "mlp_hidden_act" && act == "relu2":
		m.UngatedMLP = true
	case key != "mlp_hidden_act" && (act == "" || slices.Contains(spellings().Gated, act)):
	case strings.HasPrefix(act, "gelu") && c.has("rms_norm_eps"):
		return true
	default:
		c.refuse("%s %s does not tell whether the MLPs have a gate", key, show(act))
	}
	return false
}

// mlpWidth returns intermediate_size. Mistral's params.json, whose hidden size is dim, calls it hidden_dim.
func mlpWidth(c object) int {
	if c.has("dim") {
		return c.size("intermediate_size", "hidden_dim")
	}
	return c.size("intermediate_size")
}
