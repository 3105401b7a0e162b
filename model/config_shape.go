package model

import (
	"cmp"
	"regexp"
	"strings"

	"moesim/units"
)

var (
	// architecturalKey matches names that suggest weights, caches or layers.
	architecturalKey = regexp.MustCompile(`expert|moe|rout|gat(e|ing)|top_?k_|mamba|ssm|hybrid|recurr|lru|linear|conv|state|` +
		`layer|block|pattern|loop|att(n|ention)|head|kv|quer|window|chunk|spars|index|latent|rank|` +
		`mlp|ffn|dense|intermediate|shared|embed|mtp|nextn|encoder|quant|bits|(^|_)(dim|size|width)$`)
	// inertKey matches names that, even so, change neither time nor memory:
	// norms, biases, position encodings, scale factors, training and sampling
	// settings, and other towers.
	inertKey = regexp.MustCompile(`norm|_eps|bias|rope|rotary|drop|loss|jitter|(^|_)init(_|ial)|scal(e|ing)|multiplier|softcap|clip|` +
		`temperature|implementation|token_(id|index)|ngram_size$|position_embedding_type|^(vision|visual|image|video|audio|mm)_|` +
		`^output_(attentions|hidden_states|router_logits)$|` +
		`^(ep_size|ignore_index|chunk_size_feed_forward|original_max_position_embeddings|router_dtype|` +
		`shared_moe_mode|mtp_transformer_layers|mtp_use_dedicated_embeddings|use_parallel_embedding|use_embedding_sharing)$`)
)

// readShape reads everything but quantisation from the decoder's keys.
func readShape(c object) Model {
	m := Model{
		Layers:      c.need("num_hidden_layers"),
		Hidden:      c.need("hidden_size"),
		Vocab:       c.need("vocab_size"),
		MaxContext:  readContext(c),
		Heads:       c.need("num_attention_heads"),
		DraftLayers: c.size("num_nextn_predict_layers", "mtp_num_hidden_layers", "num_mtp_modules"),
		Weights:     units.BF16,
		KV:          units.BF16,
	}
	if m.Layers > maxLayers {
		c.refuse("num_hidden_layers is %d, above the limit of %d", m.Layers, maxLayers)
		m.Layers = 0
	}
	if !c.flagOr("use_mtp", true) {
		m.DraftLayers = 0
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
	geglu := readActivation(c)
	m.TiedEmbeddings = c.flagOr("tie_word_embeddings", geglu || c.has("logit_scale"))
	m.readHeads(c)
	m.readAttentionLayers(c)
	m.readMLPs(c)
	return m
}

// readContext returns the trained context, or its extension by YaRN.
func readContext(c object) int {
	context := c.need("max_position_embeddings")
	for _, key := range []string{"rope_scaling", "rope_parameters"} {
		if rope := c.object(key); cmp.Or(rope.word("rope_type"), rope.word("type")) == "yarn" {
			factor := typed[float64](rope, "a number", []string{"factor"})
			extended := factor * float64(rope.size("original_max_position_embeddings"))
			context = max(context, int(min(max(0, extended), maxContextTokens)))
		}
	}
	return context
}

// readActivation refuses MLPs that may have two matrices, not a gated unit's
// three, and reports whether the unit is GeGLU. GELU is gated in the models
// that use RMSNorm, and plain in the older ones that use LayerNorm.
func readActivation(c object) (geglu bool) {
	key := "hidden_activation"
	if !c.has(key) {
		key = "hidden_act"
	}
	switch act := c.word(key); {
	case act == "" || act == "silu" || act == "swish" || act == "swiglu":
	case strings.HasPrefix(act, "gelu") && c.has("rms_norm_eps"):
		return true
	default:
		c.refuse("%s %s suggests MLPs without a gate, which are not modelled", key, show(act))
	}
	return false
}

func (m *Model) readHeads(c object) {
	m.KVHeads = cmp.Or(c.size("num_key_value_heads"), m.Heads)
	m.HeadDim = cmp.Or(c.size("head_dim"), m.Hidden/max(1, m.Heads))
	m.KVRank = c.size("kv_lora_rank")
	if !m.Latent() {
		// Gated DeltaNet models gate their full-attention layers without saying so.
		m.GatedAttention = c.flagOr("attn_output_gate", c.has("linear_num_value_heads"))
		m.JointQKNorm = c.word("qk_norm_type") == "per_layer"
		return
	}
	// The two keys above describe the heads after decompression, not the cache.
	m.KVHeads, m.HeadDim = 1, c.need("qk_nope_head_dim")
	m.QueryRank, m.RopeDim, m.ValueDim = c.size("q_lora_rank"), c.size("qk_rope_head_dim"), c.need("v_head_dim")
	if whole := c.size("qk_head_dim"); whole != 0 && whole != m.HeadDim+m.RopeDim {
		c.refuse("qk_head_dim is %d, not qk_nope_head_dim plus qk_rope_head_dim", whole)
	}
	m.IndexTopK = c.size("index_topk")
	if m.Sparse() {
		m.IndexHeads, m.IndexDim = c.need("index_n_heads"), c.need("index_head_dim")
	}
}

func (m *Model) readMLPs(c object) {
	width := c.size("intermediate_size")
	denseWidth := cmp.Or(c.size("intermediate_size_mlp", "mlp_intermediate_size"), width)
	m.Experts = c.size("num_local_experts", "n_routed_experts", "num_experts")
	if m.Experts > 0 {
		m.TopK = c.need("num_experts_per_tok", "experts_per_token", "num_experts_per_token")
		m.ExpertWidth = cmp.Or(c.size("moe_intermediate_size"), width)
		if m.ExpertWidth == 0 {
			c.refuse("moe_intermediate_size or intermediate_size is missing or 0")
		}
		m.readGate(c)
		m.readSharedExperts(c)
		m.readMoELayers(c)
	}
	if len(m.MoELayers()) < m.Layers {
		m.DenseWidth = denseWidth
		if denseWidth == 0 {
			c.refuse("intermediate_size is missing or 0")
		}
	}
}

// interleaved reports whether the config has Llama 4's keys, which imply a
// sigmoid gate and one shared expert.
func interleaved(c object) bool { return c.has("interleave_moe_layer_step") }

func (m *Model) readGate(c object) {
	scoring, method := c.word("scoring_func", "score_function"), c.word("topk_method")
	biased := c.flag("use_routing_bias", "moe_router_enable_expert_bias") || method == "noaux_tc"
	groups, perToken := c.size("n_group"), c.size("topk_group")
	if groups > 1 && perToken != groups && method != "greedy" {
		m.ExpertGroups, m.GroupsPerToken = groups, c.need("topk_group")
	}
	switch {
	case method != "" && method != "greedy" && method != "group_limited_greedy" && method != "noaux_tc":
		c.refuse("topk_method %s is not understood", show(method))
	case scoring != "" && scoring != Softmax && scoring != Sigmoid:
		c.refuse("scoring_func %s is not understood", show(scoring))
	case scoring == Softmax:
		m.Gate = Softmax
	// Configs with groups but no choice of scoring, such as GLM-4.5's, have DeepSeek-V3's gate built in.
	case biased, groups > 0 && scoring == "" && method == "":
		m.Gate = SigmoidBias
	case scoring == Sigmoid, interleaved(c):
		m.Gate = Sigmoid
	default:
		m.Gate = Softmax
	}
}

func (m *Model) readSharedExperts(c object) {
	m.SharedExperts = c.size("n_shared_experts", "num_shared_experts")
	width := c.size("shared_expert_intermediate_size", "shared_intermediate_size", "moe_shared_expert_intermediate_size")
	if width > 0 && m.SharedExperts > 1 {
		c.refuse("n_shared_experts is %d, so the shared width %d could be that of each or of all", m.SharedExperts, width)
	}
	if width > 0 || interleaved(c) {
		m.SharedExperts = max(1, m.SharedExperts)
	}
	if width != m.ExpertWidth {
		m.SharedWidth = width
	}
}
