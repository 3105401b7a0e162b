package sim

import (
	"math"
	"slices"

	"moesim/engine"
	"moesim/internal/calibration"
	"moesim/skew"
)

// Causes returns what can hold a deployment back, other than its GPUs' own speed.
// [Config.Without] takes each away.
func Causes() []Resource {
	return []Resource{Skew, DPImbalance, SlowRank, Links, KVSpace, PrefillInterference, Host, BatchLimit, TokenBudget, Rebalancing, Outage}
}

// Weight ranks a cause by the [Effect.Gain] of removing it. A fault or a stall for
// EPLB counts twice, because it can be removed in full, unlike the host or the links.
// With attention DP prompts count half, because much of their stall is unequal batches.
// They do not count if the run's load ever passes its capacity, as moving them adds none.
func (c *Config) Weight(cause Resource, gain float64, r *Result) float64 {
	switch {
	case cause == PrefillInterference && (r.Overloaded || r.CapacityPerS != nil && c.Workload.PeakRate() > *r.CapacityPerS):
		return 1
	case cause == Rebalancing || c.FaultyRanks(cause) != nil:
		return gain * gain
	case cause == PrefillInterference && c.Serve.Layout.DP > 1:
		return math.Sqrt(gain)
	}
	return gain
}

// negligible scales a cost down to nothing, without dividing anything by zero.
const negligible = 1e-6

// Without returns an ideal deployment that is free of one of the [Causes], and
// otherwise the same. It returns false if the cause cannot arise.
//
// Without prefill interference, prompts are computed elsewhere, so only TPOT means anything.
func (c Config) Without(cause Resource) (ideal Config, arises bool) {
	faults := slices.Clone(c.Faults)
	switch cause {
	case Skew:
		c.Skew = skew.Config{Kind: "uniform"}
		c.changeSides(func(s *Side) { s.Balance = c.balanced(s) })
		c.Policies.Balancer = nil
		arises = c.Model.Experts > 0
	case DPImbalance:
		c.evenBatches, arises = true, c.anySide(func(s *Side) bool { return s.Layout.DP > 1 })
	case SlowRank:
		for i := range faults {
			arises = arises || faults[i].Slowdown > 1
			faults[i].Slowdown = min(faults[i].Slowdown, 1)
		}
	case Links:
		c.changeTerms(func(t *calibration.Terms) {
			t.LinkLatency, t.LinkTransfer, t.NetworkTransfer, t.KVTransfer = negligible, negligible, negligible, negligible
		})
		c.changeSides(func(s *Side) { // for offloaded weights
			s.GPU.HostBandwidth = max(s.GPU.HostBandwidth, 100*s.GPU.HBMBandwidth)
		})
		arises = c.Prefill != nil || c.Serve.Layout.ReplicaGPUs() > 1 || c.Serve.Layout.Offload > 0 || c.Serve.Layout.DWDP > 1
	case Host:
		c.changeTerms((*calibration.Terms).RemoveHost)
		arises = true
	case PrefillInterference:
		for role := range c.Sides() {
			arises = role == Aggregated
		}
		c.Measure.Phase = DecodeOnly
	case Rebalancing:
		c.freeRebalancing, arises = true, c.anySide(func(s *Side) bool { return s.Balance.EPLB == PeriodicEPLB }) || c.Resizes != nil
	case Outage: // a slowdown by 1 keeps the fault's times, and so the run's window
		for i, f := range faults {
			if f.DownFor > 0 {
				faults[i], arises = Fault{Rank: f.Rank, At: f.At, For: f.DownFor, Slowdown: 1}, true
			}
		}
	default:
		c.changeSides(func(s *Side) { arises = s.lift(&c, cause) || arises })
	}
	c.Faults = faults
	return c, arises
}

// balanced returns the settings for uniform routing. Spare slots keep their
// memory, and copies must not unbalance the ranks.
func (c *Config) balanced(s *Side) Balance {
	b := Balance{CapacityFactor: s.Balance.CapacityFactor, RedundantExperts: s.Balance.RedundantExperts}
	b.Dispatch, b.Waterfill = s.Balance.Dispatch, s.Balance.Waterfill
	if s.Balance.Elastic {
		b.Elastic, b.Regroup, b.Blocking, b.EPLB, b.Policy = true, s.Balance.Regroup, s.Balance.Blocking, StaticEPLB, "global"
	}
	if f, err := s.Fit(&c.Model); err == nil && f.Plan.Slots > c.Model.Experts && f.Plan.CheckEvenSlots("") == nil {
		b.EPLB, b.Policy, b.RedundantExperts = StaticEPLB, "global", f.Plan.Slots-c.Model.Experts
	}
	return b
}

// lift raises one of the scheduler's limits out of the way, and keeps the others as they were.
func (s *Side) lift(c *Config, limit Resource) bool {
	f, err := c.FitSide(s)
	if err != nil {
		return false
	}
	longest, _ := c.Longest() // Run reports its error
	e, space := &s.Engine, f.Budget.Space(&f.Profile)
	*e = f.Profile
	e.KVTokens = space.Blocks * space.BlockTokens
	s.GPU.HBM *= 2 // for larger batches' activations; the cache is now fixed
	const ample = 64
	width := 1 + e.DraftTokens
	switch limit {
	case KVSpace:
		e.KVTokens = max(e.KVTokens, e.MaxRunningRequests*space.BlocksFor(longest+width, longest+width)*space.BlockTokens)
	case BatchLimit:
		most := e.MaxBatchedTokens / width / 2 // decodes must leave room for prompts
		e.MaxRunningRequests = max(min(ample*e.MaxRunningRequests, most), e.MaxRunningRequests)
	case TokenBudget:
		e.MaxBatchedTokens = min(max(e.MaxBatchedTokens, longest, usualBudget)+e.MaxRunningRequests*width, engine.MaxBatchTokens)
	default:
		return false
	}
	return true
}

// usualBudget is the token budget that the engines choose on an 80 GB GPU.
const usualBudget = 8192

// changeTerms changes the end-to-end terms of every side.
func (c *Config) changeTerms(change func(*calibration.Terms)) {
	var own calibration.Calibration
	for _, s := range c.Sides() {
		terms := c.calibration().Terms(s.Engine.Name, s.GPU.Generation)
		change(&terms)
		own.Profiles = append(own.Profiles, calibration.Profile{Engine: s.Engine.Name, Generation: s.GPU.Generation, Terms: terms})
	}
	c.Calibration = c.calibration().With(&own)
}
