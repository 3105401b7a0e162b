package sim

import (
	"errors"
	"maps"
	"slices"
	"time"

	"moesim/engine"
	"moesim/input"
	"moesim/sim/policy"
)

// Policies take the place of those that a scenario names. Each is a function that
// makes one, so that a policy may keep state while runs go side by side. Nil keeps the built-in one.
type Policies struct {
	Router     func() policy.Router     // called for each role
	QueueOrder func() policy.QueueOrder // likewise
	Balancer   func() policy.Balancer   // called for each replica; it needs balance.eplb
	Scaler     func() policy.Scaler     // without one, the replicas are those of the layout
	// Startup is how long a replica that the scaler adds takes to start.
	Startup time.Duration
}

// router returns a new one of the built-in router that a side's scenario names.
func (c *Config) router(s *side) policy.Router {
	switch s.Profile.RequestRouter {
	case engine.RoundRobin:
		return policy.LeastLoaded{By: policy.NoLoad}
	case engine.LeastTokens:
		return policy.LeastLoaded{By: policy.PromptTokens}
	case engine.PrefixAware:
		return policy.PrefixAware{}
	case engine.KVAware:
		return policy.KVAware{PrefillWeight: c.Cache.PrefillWeight}
	case engine.SessionHash:
		return policy.SessionHash{}
	case engine.Session:
		if s.role != Decode || c.Prefill != nil && c.Cache.DecodePrefixes { // or a turn has nothing to come back to
			return new(policy.SessionAffinity)
		}
	case engine.DPBalancer:
		if s.Plan.DP > 1 {
			return &policy.DPBalancer{APIServers: s.Profile.FrontEnds, CountsOwn: s.Profile.Traits().BalancerCountsOwn}
		}
	}
	return policy.LeastLoaded{By: policy.Requests}
}

// queueOrder returns the built-in order that an engine's settings name.
func queueOrder(p *engine.Profile) policy.QueueOrder {
	if p.SchedulingPolicy == engine.ByPriority {
		return policy.ByPriority{HighFirst: p.PriorityFirst == engine.HighFirst}
	}
	return policy.FirstComeFirstServed{}
}

// custom reports whether any policy is the caller's own, and so cannot be told from another by its value.
func (p *Policies) custom() bool {
	return p.Router != nil || p.QueueOrder != nil || p.Balancer != nil || p.Scaler != nil
}

func (p *Policies) validate(c *Config) error {
	var problems []error
	if p.Balancer != nil && !c.anySide(func(s *Side) bool { return s.Balance.on() }) {
		problems = append(problems, input.Problemf("balance.eplb", "a Balancer is never asked while this is off").Try(`set it to "periodic" or "static"`))
	}
	none := map[string]bool{
		"Router": makesNil(p.Router), "QueueOrder": makesNil(p.QueueOrder), "Balancer": makesNil(p.Balancer), "Scaler": makesNil(p.Scaler),
	}
	for _, name := range slices.Sorted(maps.Keys(none)) {
		if none[name] {
			problems = append(problems, input.Problemf("", "Policies.%s returns nil", name).Try("leave it unset for the built-in policy"))
		}
	}
	if p.Startup < 0 || p.Startup > horizon || p.Startup > 0 && p.Scaler == nil {
		problems = append(problems, input.Problemf("", "Policies.Startup needs a Scaler, and must lie between 0 and ten years"))
	}
	return errors.Join(problems...)
}

func makesNil[Policy any](own func() Policy) bool { return own != nil && any(own()) == nil }

// made returns the caller's policy if there is one, or else the built-in one.
func made[Policy any](own func() Policy, builtIn Policy) Policy {
	if own == nil {
		return builtIn
	}
	return own()
}

func (p *Policies) balancer(s *side) policy.Balancer {
	groups, nodes := s.Balance.hierarchy(s.Plan)
	return made[policy.Balancer](p.Balancer, policy.EPLB{Groups: groups, Nodes: nodes})
}
