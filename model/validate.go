package model

import (
	"cmp"
	"errors"
	"slices"

	"moesim/input"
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

func (m Model) sizeRules() []sizeRule {
	const needed, optional = true, false
	var (
		all     = use{true, "every model"}
		shaped  = use{!m.CountsOnly(), "a model given by its shape, not by shared_params and expert_params"}
		latent  = use{m.Latent(), "latent attention (kv_rank)"}
		sparse  = use{m.Sparse(), "sparse attention (index_top_k)"}
		linear  = use{m.LinearValueHeads > 0, "linear attention (linear_value_heads)"}
		local   = use{shaped.met && !linear.met && !latent.met, "a model given by its shape, without latent or linear attention"}
		hybrid  = use{linear.met || m.Window > 0, "a model with local or linear attention"}
		moe     = use{m.Experts > 0, "a model with experts"}
		routed  = use{shaped.met && moe.met, "a model with experts that is given by its shape"}
		dense   = use{shaped.met && (!moe.met || m.DenseLayers > 0 || m.MoEEvery > 1), "a model with dense layers"}
		shared  = use{m.SharedExperts > 0, "a model with shared experts"}
		grouped = use{m.ExpertGroups > 0, "group-limited routing (expert_groups)"}
	)
	return []sizeRule{
		{"layers", m.Layers, maxLayers, all, shaped.met},
		{"hidden", m.Hidden, maxWidth, all, needed},
		{"vocab", m.Vocab, maxVocab, shaped, needed},
		{"max_context", m.MaxContext, maxContextTokens, all, shaped.met},
		{"draft_layers", m.DraftLayers, maxLayers, shaped, optional},
		{"heads", m.Heads, maxHeads, shaped, needed},
		{"kv_heads", m.KVHeads, maxHeads, shaped, needed},
		{"head_dim", m.HeadDim, maxHeadDim, shaped, needed},
		{"kv_rank", m.KVRank, maxWidth, shaped, optional},
		{"query_rank", m.QueryRank, maxWidth, latent, optional},
		{"rope_dim", m.RopeDim, maxHeadDim, latent, optional},
		{"value_dim", m.ValueDim, maxHeadDim, latent, needed},
		{"index_top_k", m.IndexTopK, maxContextTokens, latent, optional},
		{"index_heads", m.IndexHeads, maxHeads, sparse, needed},
		{"index_dim", m.IndexDim, maxHeadDim, sparse, needed},
		{"window", m.Window, maxContextTokens, local, optional},
		{"full_attention_every", m.FullAttentionEvery, maxLayers, hybrid, linear.met},
		{"linear_value_heads", m.LinearValueHeads, maxHeads, shaped, optional},
		{"linear_key_heads", m.LinearKeyHeads, maxHeads, linear, needed},
		{"linear_key_dim", m.LinearKeyDim, maxHeadDim, linear, needed},
		{"linear_value_dim", m.LinearValueDim, maxHeadDim, linear, needed},
		{"linear_conv", m.LinearConv, maxHeadDim, linear, optional},
		{"dense_width", m.DenseWidth, maxWidth, dense, needed},
		{"dense_layers", m.DenseLayers, maxLayers, routed, optional},
		{"moe_every", m.MoEEvery, maxLayers, routed, optional},
		{"experts", m.Experts, maxExperts, all, optional},
		{"top_k", m.TopK, maxExperts, moe, needed},
		{"expert_width", m.ExpertWidth, maxWidth, routed, needed},
		{"shared_experts", m.SharedExperts, maxExperts, routed, optional},
		{"shared_width", m.SharedWidth, maxWidth, shared, optional},
		{"expert_groups", m.ExpertGroups, maxExperts, moe, optional},
		{"groups_per_token", m.GroupsPerToken, maxExperts, grouped, needed},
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
	only("joint_qk_norm", m.JointQKNorm, shaped && !m.Latent(), "a model given by its shape, without latent attention")
	only("gated_attention", m.GatedAttention, shaped && !m.Latent(), "a model given by its shape, without latent attention")
	only("chunked", m.Chunked, m.Window > 0, "a model with a window")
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
	switch {
	case m.Latent() && m.KVHeads != 1:
		add(problem("kv_heads", "latent attention caches one latent, not %d heads", m.KVHeads).Try("set it to 1"))
	case m.Heads%m.KVHeads != 0:
		add(problem("kv_heads", "%d KV heads do not divide %d query heads", m.KVHeads, m.Heads).Try("use a divisor of heads"))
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
