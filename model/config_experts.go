package model

import (
	"cmp"
	"fmt"
	"math"
)

// shortcut reports whether the config has LongCat's keys, which imply two
// attention blocks and two dense MLPs in each layer, beside its experts.
func shortcut(c object) bool {
	return c.values["zero_expert_num"] != nil && c.has("expert_ffn_hidden_size")
}

// interleaved reports whether the config has Llama 4's keys, which imply a
// sigmoid gate and one shared expert.
func interleaved(c object) bool { return c.has("interleave_moe_layer_step") }

func (m *Model) readExperts(c object) {
	m.Experts = c.size("n_routed_experts")
	if m.Experts == 0 {
		return
	}
	for _, key := range []string{"use_moe", "enable_moe_block"} {
		if !c.flagOr(key, true) {
			c.refuse("%s is false, but there are %d experts", key, m.Experts)
		}
	}
	m.TopK, m.ExpertWidth = c.need("num_experts_per_tok"), cmp.Or(c.size("moe_intermediate_size"), mlpWidth(c))
	if shortcut(c) {
		m.ExpertWidth = c.size("expert_ffn_hidden_size")
	}
	if m.ExpertWidth == 0 {
		c.refuse("moe_intermediate_size or intermediate_size is missing or 0")
	}
	m.ExpertLatent, m.HashLayers = c.size("moe_latent_size"), c.size("num_hash_layers")
	m.readZeroExperts(c)
	m.readGate(c)
	m.readSharedExperts(c)
}

// readZeroExperts leaves in TopK the real experts that a token uses on average.
func (m *Model) readZeroExperts(c object) {
	m.ZeroExperts = c.size("zero_expert_num")
	c.allow("zero_expert_type", "identity", "zero")
	if m.ZeroExperts > 0 {
		choices := m.TopK
		m.TopK = int(math.Round(float64(choices) * float64(m.Experts) / float64(m.Experts+m.ZeroExperts)))
		m.assume(fmt.Sprintf("Each token is taken to give %d of its %d choices to real experts, which is their share.", m.TopK, choices))
	}
}

func (m *Model) readGate(c object) {
	method := c.allow("topk_method", "greedy", "group_limited_greedy", "noaux_tc")
	scoring := c.allow("scoring_func", Softmax, Sigmoid, "sqrtsoftplus") // like a sigmoid, the last scores each expert alone
	independent := c.flag("moe_router_use_sigmoid") || scoring != "" && scoring != Softmax
	biased := c.flag("use_routing_bias") || method == "noaux_tc"
	grouped := c.flag("use_grouped_topk")
	groups, perToken := c.size("n_group"), c.size("topk_group")
	if groups > 1 && perToken != groups && method != "greedy" && c.flagOr("use_grouped_topk", true) {
		m.ExpertGroups, m.GroupsPerToken = groups, c.need("topk_group")
	}
	switch {
	case scoring == Softmax:
		m.Gate = Softmax
	// Kimi's grouped sigmoid, and n_group with no choice of scoring as in GLM-4.5, are DeepSeek-V3's gate.
	case biased, grouped && independent, switchedOn(c.values["n_group"]) && scoring == "" && method == "":
		m.Gate = SigmoidBias
	case independent, interleaved(c):
		m.Gate = Sigmoid
	default:
		m.Gate = Softmax
	}
}

func (m *Model) readSharedExperts(c object) {
	m.SharedExperts = c.size("n_shared_experts")
	width := c.size("shared_expert_intermediate_size")
	if width > 0 && m.SharedExperts > 1 {
		c.refuse("n_shared_experts is %d, so the shared width %d could be that of each or of all", m.SharedExperts, width)
	}
	switch {
	case c.flag("enable_moe_block"), c.flag("use_mixed_mlp_moe"): // Gemma 4 and Hunyuan run a dense MLP beside the experts
		width = c.need("intermediate_size")
	case c.has("use_mixed_mlp_moe"):
		m.SharedExperts = 0
	}
	if width > 0 || interleaved(c) {
		m.SharedExperts = max(1, m.SharedExperts)
	}
	if width != m.ExpertWidth {
		m.SharedWidth = width
	}
}
