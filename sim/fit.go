package sim

import (
	"cmp"
	"strings"

	"moesim/engine"
	"moesim/input"
	"moesim/internal/layout"
	"moesim/internal/memory"
	"moesim/model"
	"moesim/skew"
)

// A Fitting is a side laid out on its GPUs.
type Fitting struct {
	Plan    *layout.Plan
	Profile engine.Profile // with the engine's defaults filled in
	Budget  memory.Budget
	// Changes say which open settings [Side.FitLaunched] gave other values than the engine's defaults, and why.
	Changes []string

	given *skew.Placement // read from a file
}

// Fit lays a model out on a side. It fails if the layout is illegal, and not
// if memory is short.
func (s *Side) Fit(m *model.Model) (*Fitting, error) { return s.fitAs(m, Aggregated) }

// fitAs is [Side.Fit] for a role, by which an engine may choose its share of memory.
func (s *Side) fitAs(m *model.Model, role Role) (*Fitting, error) {
	f := &Fitting{}
	extras := layout.Extras{SpareSlots: s.Balance.RedundantExperts, Drafter: m.Drafter(s.Engine.DraftMethod, s.Engine.DraftTokens)}
	extras.EPLB, extras.GatheredMLPs = s.Balance.on(), s.Engine.Traits().GatheredMLPs
	var err error
	if s.Balance.Map != "" && s.Layout.EP > 1 {
		if s.Balance.ReadMap.Lacks(s.Balance.Map) {
			return nil, input.Unread("balance.map")
		}
		f.given, err = s.Balance.ReadMap.Place(s.Layout.EP)
		if err != nil {
			return nil, err
		}
		extras.SpareSlots = len(f.given.Slots[0]) - m.Experts
	}
	f.Plan, err = layout.New(s.Layout, *m, s.GPU, extras)
	if err != nil {
		return nil, err
	}
	if err := s.Balance.check(f.Plan); err != nil {
		return nil, err
	}
	e := s.Engine
	e.Dispatch, e.Waterfill = s.Balance.Dispatch, s.Balance.Waterfill
	if s.Balance.Elastic && e.Refusals([]string{"elastic", "front_ends=2"}) != nil {
		e.FrontEnds = cmp.Or(e.FrontEnds, 1)
	}
	f.Profile = withDoubledLimits(e, f.Plan).For(f.Plan).ForExperts(f.Plan)
	duty := memory.Duty{PrefillOnly: role == Prefill, DecodeOnly: role == Decode, GivenRequests: s.Engine.MaxRunningRequests}
	f.Budget = memory.NewBudget(f.Plan, &f.Profile, duty)
	if err := f.limitKV(); err != nil {
		return nil, err
	}
	return f, nil
}

// KVTokens returns the tokens that a DP rank can cache, in requests of the given length.
func (f *Fitting) KVTokens(length int) int {
	space := f.Budget.Space(&f.Profile)
	switch {
	case !f.Budget.Fits(0):
		return 0
	case space.Bounded == nil:
		return space.Blocks * space.BlockTokens
	}
	return int(float64(space.Blocks) * float64(length) / float64(space.BlocksFor(length, length)))
}

// maxSuggestedGPUs bounds the search for layouts that fit.
const maxSuggestedGPUs = 256

// fitting returns the layouts of the fewest GPUs that hold a request of the
// given length, among those that keep accepts.
func (s *Side) fitting(m *model.Model, tokens int, keep func(layout.Layout) bool) []layout.Layout {
	trial := Side{GPU: s.GPU, Engine: s.Engine}
	for n := 1; n <= maxSuggestedGPUs; n *= 2 {
		var found []layout.Layout
		for _, trial.Layout = range layout.Candidates(n) {
			trial.Layout.Offload = s.Layout.Offload
			if !keep(trial.Layout) {
				continue
			}
			if f, err := trial.Fit(m); err == nil && f.Budget.Fits(tokens) {
				found = append(found, trial.Layout)
			}
		}
		if found != nil {
			return found
		}
	}
	return nil
}

// SmallestTP returns the smallest legal TP that holds a request of the given
// length. Experts stay whole, or stages are added, only where TP alone cannot do.
func (s *Side) SmallestTP(m *model.Model, tokens int) (layout.Layout, bool) {
	for _, keep := range []func(layout.Layout) bool{
		func(l layout.Layout) bool { return l.DP == 1 && l.PP == 1 && (l.EP == 1 || l.EP == l.TP) },
		func(l layout.Layout) bool { return l.DP == 1 },
	} {
		if found := s.fitting(m, tokens, keep); found != nil {
			return found[0], true
		}
	}
	return layout.Layout{}, false
}

// alternatives names a few of the smallest layouts that fit.
func (s *Side) alternatives(m *model.Model, tokens int) []string {
	const most = 4
	names := []string{}
	plain := func(l layout.Layout) bool {
		return (l.EP == 1 && l.DP == 1 || l.EP == l.Ranks()) && (l.PP == 1 || l.TP >= s.GPU.GPUsPerNode)
	}
	for _, l := range s.fitting(m, tokens, plain) {
		names = append(names, l.String())
	}
	return names[:min(len(names), most)]
}

// checkRoom returns a problem if a side has no room for any request.
func (s *Side) checkRoom(m *model.Model, f *Fitting, longest int) error {
	b := &f.Budget
	switch {
	case b.Fits(1) && (b.KV >= b.RequestBytes(f.Profile.BlockTokens) || f.Profile.KVTokens > 0):
		return nil
	case b.Reserve > 0 && b.Fits(1):
		return input.Problemf("engine.reserve", "%v leaves no KV cache space after %v of runtime", b.Reserve, b.Runtime).Try("raise it")
	}
	p := input.Problemf("layout", "%s does not fit %s on %s: %s", m.Name, f.Plan.Layout, s.GPU.Name, b.Sum(longest))
	if names := s.alternatives(m, longest); len(names) > 0 {
		return p.Try("these layouts would: %s; so might a larger GPU, lower model.weights or layout.offload", strings.Join(names, ", "))
	}
	return p.Try("no layout of up to %d GPUs does; try a larger GPU, lower model.weights or shorter requests", maxSuggestedGPUs)
}

// Longest returns the longest request of the workload that the model accepts.
func (c *Config) Longest() (int, error) {
	lengths, err := c.Workload.Lengths()
	return min(lengths.Longest, cmp.Or(c.Model.MaxContext, lengths.Longest)), err
}
