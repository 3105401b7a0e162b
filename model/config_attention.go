package model

import (
	"cmp"
	"slices"
)

func (m *Model) readHeads(c object) {
	m.Heads = c.need("num_attention_heads")
	m.KVHeads = cmp.Or(c.size("num_key_value_heads"), m.Heads)
	m.HeadDim = cmp.Or(c.size("head_dim"), m.Hidden/max(1, m.Heads))
	m.KVRank = c.size("kv_lora_rank")
	// Gated DeltaNet models gate their full-attention layers without saying so.
	m.GatedAttention = c.flagOr("attn_output_gate", !m.Latent() && c.has("linear_num_value_heads"))
	c.allow("att_impl_type", "gqa")
	if c.values["use_bidirectional_attention"] == "vision" { // among an image's tokens only
		c.skip("use_bidirectional_attention")
	}
	switch {
	case m.Latent():
		m.readLatent(c)
	case c.has("compress_ratios"):
		m.QueryRank, m.RopeDim = c.need("q_lora_rank"), c.size("qk_rope_head_dim")
		m.OutputGroups, m.OutputRank, m.Window = c.need("o_groups"), c.need("o_lora_rank"), c.need("sliding_window")
	default:
		m.JointQKNorm = c.word("qk_norm_type") == "per_layer"
		m.HeadGate, m.KeysAsValues = c.flag("use_head_wise_attn_gate"), c.flag("attention_k_eq_v")
		m.readWindowHeads(c)
	}
}

func (m *Model) readLatent(c object) {
	// num_key_value_heads and head_dim describe the heads after decompression, not the cache.
	m.KVHeads, m.HeadDim = 1, c.need("qk_nope_head_dim")
	m.QueryRank, m.RopeDim, m.ValueDim = c.size("q_lora_rank"), c.size("qk_rope_head_dim"), c.need("v_head_dim")
	if whole := c.size("qk_head_dim"); whole != 0 && whole != m.HeadDim+m.RopeDim {
		c.refuse("qk_head_dim is %d, not qk_nope_head_dim plus qk_rope_head_dim", whole)
	}
	if c.size("index_topk") > 0 {
		m.readIndexer(c)
	}
}

func (m *Model) readIndexer(c object) {
	m.IndexTopK, m.IndexHeads, m.IndexDim = c.need("index_topk"), c.need("index_n_heads"), c.need("index_head_dim")
}

// readWindowHeads reads the sizes in which windowed layers differ from full ones.
// Gemma's plain keys are those of its windowed layers, and others' those of their full layers.
func (m *Model) readWindowHeads(c object) {
	c.allow("attention_other_setting.attention_type", "sliding_attention")
	heads, kvHeads := cmp.Or(c.size("swa_num_attention_heads"), m.Heads), cmp.Or(c.size("swa_num_key_value_heads"), m.KVHeads)
	dim := cmp.Or(c.size("swa_head_dim"), m.HeadDim)
	m.KVHeads, m.HeadDim = cmp.Or(c.size("num_global_key_value_heads"), m.KVHeads), cmp.Or(c.size("global_head_dim"), m.HeadDim)
	differing := func(own, usual int) int {
		if own == usual {
			return 0
		}
		return own
	}
	m.WindowHeads, m.WindowKVHeads, m.WindowHeadDim = differing(heads, m.Heads), differing(kvHeads, m.KVHeads), differing(dim, m.HeadDim)

	m.ValueDim = c.size("v_head_dim")
	if own := c.size("swa_v_head_dim"); own > 0 && own != cmp.Or(m.ValueDim, dim) {
		c.refuse("swa_v_head_dim is %d, but values of another width than v_head_dim are not modelled", own)
	}
	if dim == m.HeadDim {
		m.ValueDim = differing(m.ValueDim, dim)
	}
}

// readLinear reads the sizes of whichever recurrent layer the config's keys belong to.
func (m *Model) readLinear(c object) {
	const kimi = "linear_attn_config."
	switch {
	case c.has(kimi + "kda_layers"):
		heads, dim := c.need(kimi+"num_heads"), c.need(kimi+"head_dim")
		m.LinearKeyHeads, m.LinearValueHeads, m.LinearKeyDim, m.LinearValueDim = heads, heads, dim, dim
		m.LinearKind, m.LinearConv = kda, c.size(kimi+"short_conv_kernel_size")
		if !c.flag(kimi + "use_full_rank_gate") {
			m.LinearGateRank = dim
		}
	case c.has("hybrid_override_pattern"), c.has("layers_block_type"):
		m.LinearKeyHeads, m.LinearValueHeads = c.need("n_groups"), c.need("mamba_num_heads")
		m.LinearKeyDim, m.LinearValueDim = c.need("ssm_state_size"), c.need("mamba_head_dim")
		m.LinearKind, m.LinearConv = mamba2, c.size("conv_kernel")
		c.skip("expand", "chunk_size", "mamba_hidden_act") // the heads give the inner width, which expand may contradict
	case c.has("attn_type_list"):
		m.LinearKeyHeads, m.LinearValueHeads, m.LinearKeyDim, m.LinearValueDim = m.Heads, m.Heads, m.HeadDim, m.HeadDim
		m.LinearKind = lightning
	default:
		m.LinearKeyHeads, m.LinearValueHeads = c.need("linear_num_key_heads"), c.need("linear_num_value_heads")
		m.LinearKeyDim, m.LinearValueDim = c.need("linear_key_head_dim"), c.need("linear_value_head_dim")
		m.LinearConv = c.size("linear_conv_kernel_dim")
	}
	dtype := c.allow("mamba_ssm_dtype", "float32", "bfloat16", "float16")
	m.BF16State = dtype != "" && dtype != "float32"
}

// compressedLayers reads DeepSeek-V4's ratios. Its code gives an indexer to the layers of ratio 4, and to no others.
func (m *Model) compressedLayers(c object) []layerType {
	const sparseRatio, heavyRatio = 4, 128
	kinds := perLayer(c, "compress_ratios", m, map[string]layerType{"0": localAttention, "4": sparseAttention, "128": heavyAttention})
	if slices.Contains(kinds, sparseAttention) {
		m.SparseCompression = sparseRatio
		m.readIndexer(c)
	}
	if slices.Contains(kinds, heavyAttention) {
		m.HeavyCompression = heavyRatio
	}
	return kinds
}

// markIndexed makes full layers sparse, where they have an indexer or share one.
func (m *Model) markIndexed(c object, kinds []layerType) {
	var marks []layerType
	switch {
	case m.Sparse():
		marks = m.sharedIndexers(c)
	case !m.Latent() && c.has("sparse_attention_config.use_sparse_attention"):
		marks = m.sparseBlocks(c)
	}
	for i := range min(len(marks), len(kinds)) {
		if kinds[i] == fullAttention {
			kinds[i] = marks[i]
		}
	}
}

func (m *Model) sharedIndexers(c object) []layerType {
	listed := perLayer(c, "indexer_types", m, map[string]layerType{"full": sparseAttention, "shared": reusedAttention})
	period, leading := max(1, c.size("index_topk_freq")), c.size("index_skip_topk_offset")
	if listed != nil {
		return listed
	}
	if period > 1 {
		leading = c.need("index_skip_topk_offset")
	}
	return tabulate(m.Layers, func(i int) layerType {
		if max(i+1-leading, 0)%period == 0 {
			return sparseAttention
		}
		return reusedAttention
	})
}

func (m *Model) sparseBlocks(c object) []layerType {
	const prefix = "sparse_attention_config.sparse_"
	if !c.flag("sparse_attention_config.use_sparse_attention") {
		return nil
	}
	m.IndexHeads, m.IndexDim = c.need(prefix+"num_index_heads"), c.need(prefix+"index_dim")
	m.IndexTopK = c.need(prefix+"topk_blocks") * c.need(prefix+"block_size")
	c.skip(prefix+"score_type", prefix+"init_block", prefix+"local_block") // these blocks are among the top k
	marks := perLayer(c, prefix+"attention_freq", m, map[string]layerType{"0": fullAttention, "1": sparseAttention})
	keysOnly := perLayer(c, prefix+"disable_index_value", m, map[string]layerType{"0": fullAttention, "1": sparseAttention})
	if marks == nil || !slices.Equal(marks, keysOnly) {
		c.refuse("%sattention_freq and %sdisable_index_value must list the same layers: an index with values is not modelled", prefix, prefix)
	}
	return marks
}
