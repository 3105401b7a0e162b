package engine

import (
	"cmp"
	"slices"
	"strings"

	"moesim/internal/block"
	"moesim/internal/collective"
	"moesim/internal/layout"
)

// OverlapOrder is how two micro-batches take turns to compute and to communicate.
type OverlapOrder string

// The orders of overlap.
const (
	Staged      OverlapOrder = "staged"      // low-latency transfers all run beside the other half's attention
	Alternating OverlapOrder = "alternating" // one transfer at a time, beside whatever the other half does next
)

// Dispatch is how an expert's tokens are divided among its copies.
type Dispatch string

// The ways of dispatching.
const (
	Evenly    Dispatch = "even"    // to each in turn
	ToNearest Dispatch = "nearest" // to that on the sender's GPU, or else in its scale-up domain
	ByHash    Dispatch = "hash"    // to any, with the same chance
	ByLP      Dispatch = "lp"      // so that the busiest rank has the fewest
)

// expertRules is how a release runs its MoE layers.
type expertRules struct {
	// Backends are the all-to-alls that it tries, in order, when it is given none.
	Backends      []collective.Backend `toml:"all_to_alls"`
	UsualDispatch Dispatch             `toml:"dispatch"`
	Fusions       []fusion             `toml:"shared_fusions"`
	// EPLBStopsSharedOverlap says that shared experts run alone when EPLB and an all-to-all are both on.
	EPLBStopsSharedOverlap bool `toml:"eplb_stops_shared_overlap"`
	// FirstShare is the share of EPLB's interval that passes before it first acts.
	FirstShare float64 `toml:"first_rebalance"`
	// CapFollowsBudget says that a low-latency DeepEP call has room for a whole step's tokens.
	CapFollowsBudget bool `toml:"cap_follows_budget"`
}

// A fusion is a kind of deployment in which an engine fuses a shared expert unless it is told not to.
type fusion struct {
	Generation string `toml:"generation"` // or how its name begins
	Experts    int    `toml:"experts"`    // in a model with latent attention
	WithEP     bool   `toml:"with_ep"`
}

// AllToAlls returns the backends that the engine tries, in order, when it is given none. All-gather comes after them.
func (p Profile) AllToAlls() []collective.Backend {
	r, _ := p.release() // Validate reports it
	return slices.Clone(r.Backends)
}

// FirstRebalance returns how many steps the engine serves from its first placement, under periodic EPLB.
func (p Profile) FirstRebalance(interval int64) int64 {
	r, _ := p.release() // Validate reports it
	return max(int64(r.FirstShare*float64(interval)), 1)
}

// ForExperts returns a profile whose limits are filled in, with what follows for a plan's MoE layers.
func (p Profile) ForExperts(plan *layout.Plan) Profile {
	r, _ := p.release() // Validate reports it
	if r.EPLBStopsSharedOverlap && plan.EPLB && plan.AllToAll != collective.AllGather && plan.Model.SharedExperts > 0 {
		p.OverlapSharedExperts = false
	}
	p.Dispatch = cmp.Or(p.Dispatch, r.UsualDispatch)
	if plan.FFN > 0 && p.Dispatch == ToNearest { // no copy is on the sender's GPU
		p.Dispatch = Evenly
	}
	if r.CapFollowsBudget && plan.AllToAll == collective.DeepEPLL {
		p.LowLatencyTokens = p.MaxBatchedTokens
	}
	return p
}

// FusesShared reports whether a plan's shared expert runs as one more routed expert, which every token chooses.
// It must be just like the others, and no all-to-all may stand between them unless it is sent to light ranks.
func (p Profile) FusesShared(plan *layout.Plan) bool {
	moe, ok := plan.Routed.(block.MoE)
	switch {
	case p.Waterfill:
		return true
	case !ok || !moe.Fusable() || plan.AllToAll != collective.AllGather || p.FuseSharedExperts == "off":
		return false
	case p.FuseSharedExperts == "on":
		return true
	}
	r, _ := p.release() // Validate reports it
	return plan.Model.Latent() && slices.ContainsFunc(r.Fusions, func(f fusion) bool {
		return strings.HasPrefix(plan.GPU.Generation, f.Generation) && f.Experts == moe.Experts && (f.WithEP || plan.EP == 1)
	})
}
