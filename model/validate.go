package model

import (
	"cmp"
	"errors"
	"slices"

	"moesim/input"
	"moesim/internal/block"
	"moesim/internal/spelling"
	"moesim/units"
)

// Limits on a model's sizes. They lie far above any published model, and keep
// every count of parameters or bytes within an int64.
const (
	maxLayers        = 1 << 10
	maxExperts       = 1 << 12
	maxHeads         = 1 << 10
	maxHeadDim       = 1 << 12
	maxWidth         = 1 << 18 // hidden size, MLP widths and latent ranks
	maxStreams       = 1 << 6
	maxVocab         = 1 << 24
	maxContextTokens = 1 << 30
	maxParams        = 1e15 // of the whole model
	maxSkewSigma     = 5
)

// A use is the condition under which a setting acts.
type use struct {
	met  bool
	what string // completes "applies only to" and "is needed for"
}

// A sizeRule says when an integer setting applies, and whether it is then needed.
type sizeRule struct {
	key          string
	value, limit int
	use          use
	needed       bool
}

// Validate reports every size that is missing, out of range, inconsistent with
// another, or without effect on this architecture.
func (m Model) Validate() error {
	// Later checks count layers and parameters, which needs the earlier to pass.
	for _, check := range []func() []error{m.checkRanges, m.checkUses, m.checkRelations} {
		if err := errors.Join(check()...); err != nil {
			return err
		}
	}
	return nil
}

func problem(key, format string, args ...any) *input.Problem {
	return input.Problemf("model."+key, format, args...)
}

const needed, optional = true, false

func (m Model) shaped() use {
	return use{!m.CountsOnly(), "a model given by its shape, not by shared_params and expert_params"}
}

// listed is met by a model without a pattern, and by one whose pattern names any of some sublayers.
func (m Model) listed(sublayers ...layerType) bool {
	return m.Pattern == "" || m.named().has(sublayers...)
}

func (m Model) sizeRules() []sizeRule {
	all, shaped := use{true, "every model"}, m.shaped()
	return slices.Concat([]sizeRule{
		{"layers", m.Layers, maxLayers, all, shaped.met},
		{"hidden", m.Hidden, maxWidth, all, needed},
		{"vocab", m.Vocab, maxVocab, shaped, needed},
		{"max_context", m.MaxContext, maxContextTokens, all, shaped.met},
		{"draft_layers", m.DraftLayers, maxLayers, shaped, optional},
		{"residual_streams", m.ResidualStreams, maxStreams, shaped, optional},
		{"residual_every", m.ResidualEvery, maxLayers, use{shaped.met && m.ResidualStreams == 0, "a model given by its shape, without residual_streams"}, optional},
	}, m.attentionRules(), m.linearRules(), m.mlpRules())
}

func (m Model) attentionRules() []sizeRule {
	var (
		shaped, named = m.shaped(), m.named()
		compressed    = use{m.Compressed(), "compressed attention (output_groups)"}
		lowRank       = use{m.Latent() || compressed.met, "latent (kv_rank) or compressed attention (output_groups)"}
		plain         = use{shaped.met && !compressed.met, "a model given by its shape, without compressed attention"}
		selects       = use{shaped.met && m.listed(sparseAttention), "a model given by its shape, with sparse layers in any pattern"}
		sparse        = use{m.Sparse(), "sparse attention (index_top_k)"}
		local         = use{shaped.met && m.LinearValueHeads == 0 && !m.Latent(), "a model given by its shape, without latent or linear attention"}
		windowed      = use{m.Window > 0 && !compressed.met, "a model with a window, without compressed attention"}
	)
	if m.Pattern != "" {
		local = use{compressed.met || named.has(localAttention) && !m.Latent(), "compressed attention, or a pattern's window layers without latent attention"}
	}
	return []sizeRule{
		{"heads", m.Heads, maxHeads, shaped, needed},
		{"kv_heads", m.KVHeads, maxHeads, shaped, needed},
		{"head_dim", m.HeadDim, maxHeadDim, shaped, needed},
		{"kv_rank", m.KVRank, maxWidth, plain, optional},
		{"query_rank", m.QueryRank, maxWidth, lowRank, compressed.met},
		{"rope_dim", m.RopeDim, maxHeadDim, lowRank, optional},
		{"value_dim", m.ValueDim, maxHeadDim, plain, m.Latent()},
		{"index_top_k", m.IndexTopK, maxContextTokens, selects, m.Pattern != ""},
		{"index_heads", m.IndexHeads, maxHeads, sparse, needed},
		{"index_dim", m.IndexDim, maxHeadDim, sparse, needed},
		{"output_groups", m.OutputGroups, maxHeads, use{m.Pattern != "", "a model with a pattern"}, named.has(heavyAttention)},
		{"output_rank", m.OutputRank, maxWidth, compressed, needed},
		{"sparse_compression", m.SparseCompression, maxHeadDim, use{compressed.met && sparse.met, "compressed attention with sparse layers"}, needed},
		{"heavy_compression", m.HeavyCompression, maxHeadDim, use{named.has(heavyAttention), "a pattern with heavy layers"}, needed},
		{"window", m.Window, maxContextTokens, local, m.Pattern != ""},
		{"window_heads", m.WindowHeads, maxHeads, windowed, optional},
		{"window_kv_heads", m.WindowKVHeads, maxHeads, windowed, optional},
		{"window_head_dim", m.WindowHeadDim, maxHeadDim, windowed, optional},
	}
}

func (m Model) linearRules() []sizeRule {
	var (
		allowed = use{!m.CountsOnly() && m.listed(linearAttention), "a model given by its shape, with linear layers in any pattern"}
		linear  = use{m.LinearValueHeads > 0, "linear attention (linear_value_heads)"}
		hybrid  = use{m.Pattern == "" && (linear.met || m.Window > 0), "a model with local or linear attention, and no pattern"}
	)
	return []sizeRule{
		{"full_attention_every", m.FullAttentionEvery, maxLayers, hybrid, linear.met},
		{"linear_value_heads", m.LinearValueHeads, maxHeads, allowed, m.Pattern != ""},
		{"linear_key_heads", m.LinearKeyHeads, maxHeads, linear, needed},
		{"linear_key_dim", m.LinearKeyDim, maxHeadDim, linear, needed},
		{"linear_value_dim", m.LinearValueDim, maxHeadDim, linear, needed},
		{"linear_conv", m.LinearConv, maxHeadDim, linear, optional},
		{"linear_gate_rank", m.LinearGateRank, maxWidth, use{m.LinearKind == kda, `linear_kind = "kda"`}, optional},
	}
}

func (m Model) mlpRules() []sizeRule {
	var (
		allowed = use{m.listed(routedExperts), "a model with moe layers in any pattern"}
		moe     = use{m.Experts > 0, "a model with experts"}
		routed  = use{!m.CountsOnly() && moe.met, "a model with experts that is given by its shape"}
		regular = use{routed.met && m.Pattern == "", "a model with experts that is given by its shape, without a pattern"}
		dense   = use{!m.CountsOnly() && m.hasDenseMLPs(), "a model with dense layers"}
		shared  = use{m.SharedExperts > 0, "a model with shared experts"}
		grouped = use{m.ExpertGroups > 0, "group-limited routing (expert_groups)"}
	)
	return []sizeRule{
		{"dense_width", m.DenseWidth, maxWidth, dense, needed},
		{"dense_layers", m.DenseLayers, maxLayers, regular, optional},
		{"moe_every", m.MoEEvery, maxLayers, regular, optional},
		{"experts", m.Experts, maxExperts, allowed, m.Pattern != ""},
		{"top_k", m.TopK, maxExperts, moe, needed},
		{"expert_width", m.ExpertWidth, maxWidth, routed, needed},
		{"shared_experts", m.SharedExperts, maxExperts, routed, optional},
		{"shared_width", m.SharedWidth, maxWidth, shared, optional},
		{"expert_groups", m.ExpertGroups, maxExperts, moe, optional},
		{"groups_per_token", m.GroupsPerToken, maxExperts, grouped, needed},
		{"expert_latent", m.ExpertLatent, maxWidth, routed, optional},
		{"zero_experts", m.ZeroExperts, maxExperts, routed, optional},
		{"hash_layers", m.HashLayers, maxLayers, routed, optional},
	}
}

func (m Model) checkRanges() (errs []error) {
	within := func(key string, value, limit float64) {
		if !(value >= 0 && value <= limit) {
			errs = append(errs, problem(key, "%.15g is out of range", value).Try("use a value up to %.15g", limit))
		}
	}
	for _, r := range m.sizeRules() {
		within(r.key, float64(r.value), float64(r.limit))
	}
	within("shared_params", m.SharedParams, maxParams)
	within("expert_params", m.ExpertParams, maxParams)
	within("skew_sigma", m.SkewSigma, maxSkewSigma)
	within("skew_cluster", m.SkewCluster, 1)
	if gates := []string{Softmax, Sigmoid, SigmoidBias}; m.Gate != "" && !slices.Contains(gates, m.Gate) {
		errs = append(errs, problem("gate", "unknown gate %q", m.Gate).Try("%s", spelling.Suggest(m.Gate, gates)))
	}
	if kinds := []string{deltaNet, kda, mamba2, lightning}; m.LinearKind != "" && !slices.Contains(kinds, m.LinearKind) {
		errs = append(errs, problem("linear_kind", "unknown kind %q", m.LinearKind).Try("%s", spelling.Suggest(m.LinearKind, kinds)))
	}
	if _, err := parsePattern(m.Pattern); err != nil && m.Pattern != "" {
		errs = append(errs, problem("pattern", "%v", err).Try(`write it like "full+mlp 15*(3*linear+moe full+moe)"`))
	}
	if kv := cmp.Or(m.KV, units.BF16); kv != units.BF16 && kv != units.FP8 {
		errs = append(errs, problem("kv", "a KV cache in %s is not modelled", kv).Try("use bf16 or fp8"))
	}
	return errs
}

func (m Model) checkUses() (errs []error) {
	for _, r := range m.sizeRules() {
		switch {
		case r.value == 0 && r.use.met && r.needed:
			errs = append(errs, problem(r.key, "is needed for %s", r.use.what).Try("set it to 1 or more"))
		case r.value > 0 && !r.use.met:
			errs = append(errs, problem(r.key, "applies only to %s", r.use.what).Try("remove it, or set it to 0"))
		}
	}
	only := func(key string, set, applies bool, what string) {
		if set && !applies {
			errs = append(errs, problem(key, "applies only to %s", what).Try("remove it"))
		}
	}
	shaped, moe := !m.CountsOnly(), m.Experts > 0
	only("tied_embeddings", m.TiedEmbeddings, shaped, "a model given by its shape")
	only("kv", m.KV == units.FP8, shaped, "a model given by its shape")
	const gqa = "a model given by its shape, without latent or compressed attention"
	grouped, linear := shaped && !m.Latent() && !m.Compressed(), m.LinearValueHeads > 0
	only("joint_qk_norm", m.JointQKNorm, grouped, gqa)
	only("head_gate", m.HeadGate, grouped, gqa)
	only("keys_as_values", m.KeysAsValues, grouped, gqa)
	only("gated_attention", m.GatedAttention, shaped && !m.Compressed(), "a model given by its shape, without compressed attention")
	only("chunked", m.Chunked, m.Window > 0 && grouped, "a model with a window, without compressed attention")
	only("pattern", m.Pattern != "", shaped, "a model given by its shape")
	only("ungated_mlp", m.UngatedMLP, shaped, "a model given by its shape")
	only("head_weights", m.HeadWeights.Bits() < 16, shaped && !m.TiedEmbeddings, "a model given by its shape, without tied embeddings")
	only("linear_kind", m.LinearKind != "", linear, "a model with linear attention")
	only("bf16_state", m.BF16State, linear, "a model with linear attention")
	only("gate", m.Gate != "", moe, "a model with experts")
	only("expert_params", m.ExpertParams > 0, moe, "a model with experts")
	only("skew_sigma", m.SkewSigma > 0, moe, "a model with experts")
	only("skew_cluster", m.SkewCluster > 0, moe, "a model with experts")
	for _, p := range m.parts() {
		only(p.key, m.precision(*p.precision) != m.precision(""), p.present, "a model with "+p.name)
	}
	return errs
}

func (m Model) checkRelations() (errs []error) {
	add := func(p *input.Problem) { errs = append(errs, p) }
	if m.TopK > m.Experts {
		add(problem("top_k", "a token cannot use %d of %d experts", m.TopK, m.Experts).Try("use 1 to %d", m.Experts))
	}
	switch groups := m.ExpertGroups; {
	case groups == 0:
	case m.Experts%groups != 0:
		add(problem("expert_groups", "%d groups do not divide %d experts", groups, m.Experts).
			Try("use a divisor, or set it and groups_per_token to 0"))
	case m.GroupsPerToken > groups:
		add(problem("groups_per_token", "a token cannot use %d of %d groups", m.GroupsPerToken, groups).Try("use 1 to %d", groups))
	case m.TopK <= m.Experts && m.GroupsPerToken*(m.Experts/groups) < m.TopK:
		add(problem("groups_per_token", "%d groups of %d experts cannot supply the top %d", m.GroupsPerToken, m.Experts/groups, m.TopK).
			Try("raise it, or lower top_k"))
	}
	if m.CountsOnly() {
		if m.Experts > 0 && m.ExpertParams == 0 {
			add(problem("expert_params", "is needed for a model with experts that is given by counts").Try("give one expert's parameters over all layers, like 8e9"))
		}
	} else {
		errs = append(errs, m.checkLayers()...)
	}
	// Counts are summed as floats here, as their product may not fit an integer.
	if total := max(m.SharedParams+float64(m.Experts)*m.ExpertParams, float64(m.TotalParams())); total > maxParams {
		add(input.Problemf("model", "%.3g parameters are more than the limit of %g", total, float64(maxParams)).Try("check the sizes"))
	}
	return errs
}

func (m Model) checkLayers() (errs []error) {
	add := func(p *input.Problem) { errs = append(errs, p) }
	switch heads, kvHeads := m.windowHeads(); {
	case (m.Latent() || m.Compressed()) && m.KVHeads != 1:
		add(problem("kv_heads", "latent attention caches one latent, not %d heads", m.KVHeads).Try("set it to 1"))
	case m.Heads%m.KVHeads != 0:
		add(problem("kv_heads", "%d KV heads do not divide %d query heads", m.KVHeads, m.Heads).Try("use a divisor of heads"))
	case m.Compressed() && m.Heads%m.OutputGroups != 0:
		add(problem("output_groups", "%d groups do not divide %d query heads", m.OutputGroups, m.Heads).Try("use a divisor of heads"))
	case heads%kvHeads != 0:
		add(problem("window_kv_heads", "%d KV heads do not divide %d query heads", kvHeads, heads).Try("use a divisor of window_heads"))
	}
	if m.Pattern != "" {
		return append(errs, m.checkPattern()...)
	}
	if m.Experts > 0 && m.DenseLayers >= m.Layers {
		add(problem("layers", "%d layers leave no MoE layer after the %d dense ones", m.Layers, m.DenseLayers).Try("raise it, or lower dense_layers"))
	}
	switch {
	case m.FullAttentionEvery == 1:
		add(problem("full_attention_every", "1 leaves no local or linear layer").Try("use 2 or more, or set it and the window or linear sizes to 0"))
	case m.FullAttentionEvery > m.Layers:
		add(problem("layers", "%d layers end before the first with full attention", m.Layers).Try("use at least %d, or lower full_attention_every", m.FullAttentionEvery))
	}
	return errs
}

// checkPattern needs a pattern that parses.
func (m Model) checkPattern() (errs []error) {
	add := func(p *input.Problem) { errs = append(errs, p) }
	types := m.layerTypes()
	first := func(sublayer layerType) int {
		return slices.IndexFunc(types, func(t layerType) bool { return t.has(sublayer) })
	}
	switch reuse, sparse := first(reusedAttention), first(sparseAttention); {
	case m.Compressed() && m.named().has(fullAttention):
		add(problem("pattern", "compressed attention has no full layers").Try("use window, sparse or heavy"))
	case m.Latent() && m.named().has(localAttention):
		add(problem("pattern", "latent attention has no window layers").Try("use full or sparse"))
	case reuse >= 0 && (!m.Latent() || sparse < 0 || sparse > reuse):
		add(problem("pattern", "a reuse layer needs latent attention, and a sparse layer before it").Try("use sparse"))
	case !slices.ContainsFunc(types, layerType.caches):
		add(problem("layers", "the pattern's first %d layers have no attention with a KV cache", m.Layers).Try("raise it, or change the pattern"))
	case m.Experts > 0 && first(routedExperts) < 0:
		add(problem("layers", "the pattern's first %d layers have no MoE layer", m.Layers).Try("raise it, or change the pattern"))
	}
	if spans := len(m.Stack().Spans()); spans > block.MaxSpans {
		add(problem("pattern", "it has %d different windows and top-k limits", spans).Try("use at most %d", block.MaxSpans))
	}
	return errs
}
