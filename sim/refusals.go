package sim

import (
	"slices"
	"strings"

	"moesim/engine"
)

// Refusals returns why the real engine would not start this deployment, which can still be simulated.
func (c *Config) Refusals() []string {
	if c.Prefill == nil {
		return engine.Refuses(c.Serve.Engine.Name, c.features(&c.Serve, Aggregated))
	}
	reasons := slices.Concat(
		engine.Refuses(c.Serve.Engine.Name, c.features(&c.Serve, Decode)),
		engine.Refuses(c.Prefill.Engine.Name, c.features(c.Prefill, Prefill)))
	slices.Sort(reasons)
	return slices.Compact(reasons)
}

// features describes a side in the words of an [engine.Refusal].
func (c *Config) features(s *Side, role Role) []string {
	l := s.Layout.WithDefaults()
	features := []string{
		"role=" + string(role), "generation=" + s.GPU.Generation, "backend=" + string(l.AllToAll), "order=" + string(s.Engine.Order),
		"model=" + strings.ToLower(c.Model.Name), "weights=" + string(c.Model.Weights),
	}
	add := func(has bool, feature string) {
		if has {
			features = append(features, feature)
		}
	}
	add(l.TP > 1, "tp")
	add(l.DP > 1, "dp")
	add(l.PP > 1, "pipeline")
	add(l.Overlap, "overlap")
	add(s.Balance.on(), "eplb="+string(s.Balance.EPLB))
	add(s.Engine.DraftTokens > 0, "speculation")
	add(c.Model.Latent(), "attention=latent")
	return features
}
