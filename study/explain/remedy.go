package explain

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"

	"moesim/engine"
	"moesim/input"
	"moesim/scenarios"
	"moesim/sim"
)

// A Remedy is a change that the engine allows on the same GPUs. It is run just as
// moesim run would run it, so passing each of Set to --set repeats its figures.
type Remedy struct {
	Name string   `json:"name"`
	Set  []string `json:"set"`
	Ratios
	// Cost is what it takes that the ratios do not show.
	Cost string `json:"cost,omitempty"`

	Figures sim.Headline `json:"figures"`
	// KVRatio is its KV capacity over that of the run that is explained.
	KVRatio float64 `json:"kv_tokens_ratio"`
	// GPUHoursRatio is set only under autoscaling, where a change can alter what is paid for.
	GPUHoursRatio float64 `json:"gpu_hours_ratio,omitempty"`
	// Classes has the figures of each class of requests.
	Classes    []sim.ClassResult `json:"classes,omitempty"`
	Requests   sim.Requests      `json:"requests"`
	Overloaded bool              `json:"overloaded"`
	SLOMet     *bool             `json:"slo_met,omitempty"`
	Validated  bool              `json:"validated"`

	kind   string // remedies of one kind are alternatives
	config *sim.Config
	result *sim.Result // nil unless it ran
	brief  bool        // that was only the start of the run that is explained
	outrun bool        // and showed no need for more
	cures  int         // how many of lost requests, overload and a missed SLO it ends; negative if it brings any
}

// worthwhile is the least gain that is more than chance between two converged runs.
const worthwhile = 1.03

// job runs a remedy, unless the scenario, the memory or the engine rules it out.
func (r *Remedy) job(base *scenarios.Resolved, before *sim.Result, brief bool) job {
	return func(ctx context.Context) error {
		changed, err := r.apply(base)
		if changed != nil {
			r.config, r.brief = &changed.Config, brief
			r.config.Pools = base.Config.Pools
			if brief {
				*r.config, _ = r.config.Briefly(before)
			}
			r.result, err = sim.Run(ctx, *r.config)
		}
		if input.IsProblem(err) {
			return nil
		}
		return err
	}
}

// judge sets a remedy's run beside one without it.
func (r *Remedy) judge(base *scenarios.Resolved, before *sim.Result) {
	after := r.result
	if after == nil {
		return
	}
	r.Ratios, r.Figures, r.cures = ratiosOf(after, before), after.Headline(), cures(before, after)
	r.Requests, r.Overloaded, r.Validated = after.Requests, after.Overloaded, after.Trust.Validated
	r.KVRatio = kvTokens(r.config, after) / max(kvTokens(&base.Config, before), 1)
	r.Classes = after.Classes
	if before.Scaling != nil && before.GPUHours > 0 {
		r.GPUHoursRatio = after.GPUHours / before.GPUHours
	}
	if after.SLO != nil {
		r.SLOMet = &after.SLO.Met
	}
}

// apply returns the changed scenario, or nil if the change makes the engine refuse it.
func (r *Remedy) apply(base *scenarios.Resolved) (_ *scenarios.Resolved, err error) {
	s := base.Scenario
	for _, assignment := range r.Set {
		s, err = s.Set(assignment)
		if err != nil {
			return nil, err
		}
	}
	changed, err := s.Resolve()
	if err != nil {
		return nil, err
	}
	already := base.Config.Refusals()
	fresh := slices.ContainsFunc(changed.Config.Refusals(), func(r engine.Refusal) bool { return !slices.Contains(already, r) })
	if fresh || changed.Config.GPUs() != base.Config.GPUs() {
		return nil, nil
	}
	return changed, nil
}

func kvTokens(c *sim.Config, r *sim.Result) float64 {
	return float64(r.Sides[0].KVTokensPerDPRank) * float64(c.Serve.Layout.DP*c.Serve.Layout.Replicas)
}

func cures(before, after *sim.Result) (n int) {
	missed := func(r *sim.Result) bool { return r.SLO != nil && !r.SLO.Met }
	for _, ill := range [][2]bool{
		{before.Requests.LosesMoreThan(after.Requests), after.Requests.LosesMoreThan(before.Requests)},
		{before.Overloaded, after.Overloaded},
		{missed(before), missed(after)},
	} {
		switch was, is := ill[0], ill[1]; {
		case is && !was:
			return -1
		case was && !is:
			n++
		}
	}
	return n
}

func (r *Remedy) helps() bool {
	return !r.outrun && (r.cures > 0 || r.cures == 0 && r.Gain >= worthwhile)
}

func bestFirst(a, b *Remedy) int {
	lostPercent := func(r *Remedy) float64 { return math.Ceil(100 * r.Requests.Lost()) }
	return cmp.Or(cmp.Compare(b.cures, a.cures), cmp.Compare(lostPercent(a), lostPercent(b)), cmp.Compare(b.Gain, a.Gain))
}

// choose returns the best of each kind that helps, and names the rest of those that ran.
func choose(all []*Remedy) (chosen []*Remedy, rest []string) {
	chosen, rest = []*Remedy{}, []string{}
	for _, r := range slices.SortedStableFunc(slices.Values(all), bestFirst) {
		beaten := slices.ContainsFunc(chosen, func(better *Remedy) bool { return better.kind == r.kind })
		switch {
		case r.result == nil:
		case r.helps() && !beaten && (r.kind != combinedKind || len(chosen) == 0):
			chosen = append(chosen, r)
		case r.kind != combinedKind:
			rest = append(rest, r.Name)
		}
	}
	return chosen, rest
}

// combine returns the best few remedies as one, or nil. Another layout is left
// out, as the others were chosen for this one.
func combine(all []*Remedy) *Remedy {
	const most = 3
	chosen, _ := choose(all)
	chosen = slices.DeleteFunc(chosen, func(r *Remedy) bool { return r.kind == layoutKind })
	if len(chosen) < 2 {
		return nil
	}
	var names, costs []string
	both := &Remedy{kind: combinedKind}
	for _, r := range chosen[:min(len(chosen), most)] {
		names, both.Set = append(names, r.Name), append(both.Set, r.Set...)
		if r.Cost != "" {
			costs = append(costs, r.Cost)
		}
	}
	both.Name, both.Cost = strings.Join(names, " + "), strings.Join(costs, "; ")
	return both
}
