package sim

import (
	"cmp"

	"moesim/engine"
	"moesim/input"
	"moesim/internal/layout"
)

// withDoubledLimits sets the batch limits that a profile leaves to the engine, if it asks for twice the usual ones.
func withDoubledLimits(p engine.Profile, plan *layout.Plan) engine.Profile {
	if !p.DoubleLimits {
		return p
	}
	usual := p.For(plan)
	p.MaxBatchedTokens = cmp.Or(p.MaxBatchedTokens, 2*usual.MaxBatchedTokens)
	p.MaxRunningRequests = cmp.Or(p.MaxRunningRequests, min(2*usual.MaxRunningRequests, p.MaxBatchedTokens/(1+p.DraftTokens)))
	return p
}

// limitKV turns a size or a cap that the profile gives the KV cache into its capacity.
func (f *Fitting) limitKV() error {
	p, budget := &f.Profile, f.Budget
	if p.KVBytes > 0 {
		if free := f.Plan.GPU.HBM - budget.Weights - budget.Runtime; p.KVBytes > free && free > 0 {
			return input.Problemf("engine.kv_bytes", "%v is more than the %v that weights and runtime leave", p.KVBytes, free)
		}
		budget.KV = p.KVBytes
		p.KVTokens = max(budget.Space(p).Blocks*p.BlockTokens, 1)
	}
	if p.MaxKVTokens > 0 && p.MaxKVTokens < budget.Space(p).Blocks*p.BlockTokens {
		p.KVTokens = p.MaxKVTokens
	}
	return nil
}
