package plan

import (
	"cmp"
	"context"
	"slices"

	"moesim/internal/collective"
	"moesim/internal/layout"
	"moesim/internal/trials"
	"moesim/sim"
)

const (
	// tunedLayouts is how many layouts of each size, role and kind also try EPLB and overlap,
	// if they have tunedShare of the highest ceiling for a GPU so far.
	tunedLayouts, tunedShare = 2, 0.5
	// Larger replicas are no longer tried in a role once staleSizes sizes in a row have had
	// less than keepShare of that ceiling, or have followed one that carries ampleLoads times the load.
	staleSizes, keepShare, ampleLoads = 3, 0.85, 4
)

// A replicaSpec is one replica with all its settings, in one role.
type replicaSpec struct {
	choice
	role   sim.Role
	side   sim.Side     // with its batch limits set only where they are the scenario's or the spec's own
	fit    *sim.Fitting // with all of them
	limits int          // which choice of batch limits it is
	name   string       // of its layout
	gpus   int
	bound
}

// pairsWith reports whether a decode side can have a prefill side. Both have one EPLB mode.
func (s *replicaSpec) pairsWith(prefill *replicaSpec) bool {
	balances := func(one, other *replicaSpec) bool {
		if one.layout.EP == 1 || one.balance.EPLB == other.balance.EPLB || !other.balanced() {
			return true
		}
		side := one.side
		side.Balance.EPLB = other.balance.EPLB
		return one.allows(&side, one.role)
	}
	return prefill.prefillsFor(s.platform) && balances(s, prefill) && balances(prefill, s)
}

// balanced reports whether the search has given it EPLB.
func (s *replicaSpec) balanced() bool {
	return s.balance.EPLB == sim.PeriodicEPLB && !s.fixes(balanceKeys...)
}

// merit is its ceiling, less the gain that a backend must show if no serving run was measured with it.
func (s *replicaSpec) merit(slo sim.SLO) float64 {
	const unmeasuredGain = 1.05
	if b := s.layout.AllToAll; b == collective.DeepEPV2 || b == collective.MegaMoE {
		return s.ceiling(slo) / unmeasuredGain
	}
	return s.ceiling(slo)
}

// efficiency returns its merit for each GPU.
func (s *replicaSpec) efficiency(slo sim.SLO) float64 { return s.merit(slo) / float64(s.gpus) }

// A trial is a choice, the roles to try it in, and what came of that.
type trial struct {
	choice
	roles []sim.Role
	// further asks for the batch limits that follow the first that fits, in place of that one.
	further bool

	timer    *stepTimer
	specs    []*replicaSpec
	tooLarge bool
}

// bound times a trial's steps in a role.
func (p *planner) bound(t *trial, role sim.Role) error {
	m, side := &t.base.Config.Model, t.sideFor(role)
	open, err := side.FitLaunched(m, role)
	if err != nil {
		return nil // the layout is illegal
	}
	first := true
	for _, one := range p.batchLimits(t.choice, role, open) {
		f, err := one.FitLaunched(m, role)
		switch {
		case err != nil || one.Engine.Validate() != nil:
			continue
		case !f.Budget.Fits(p.traffic.longest):
			t.tooLarge = t.tooLarge || t.allows(&one.Side, role)
			continue
		case t.further && first:
			first = false
			continue
		case !t.allows(&one.Side, role):
			return nil
		}
		if t.timer == nil {
			t.timer, err = p.newStepTimer(t.platform, one.Side)
			if err != nil {
				return err
			}
		}
		t.specs = append(t.specs, &replicaSpec{t.choice, role, one.Side, f, one.limits, t.layout.String(), t.layout.GPUs(), t.timer.bound(f, role, p.slo)})
		if !t.further {
			break
		}
	}
	return nil
}

// boundAll adds the specs of some trials, and returns them.
func (p *planner) boundAll(ctx context.Context, all []trial) (specs []*replicaSpec, err error) {
	err = trials.Each(ctx, len(all), func(_ context.Context, i int) (err error) {
		t := &all[i]
		for _, role := range t.roles {
			if err == nil && p.serves(t.choice, role) {
				err = p.bound(t, role)
			}
		}
		t.timer = nil // it is large
		return err
	})
	for _, t := range all {
		specs = append(specs, t.specs...)
		if t.tooLarge && t.specs == nil {
			t.platform.tooLarge++
		}
	}
	p.specs = append(p.specs, specs...)
	return specs, err
}

// A post is a role on a platform.
type post struct {
	*platform
	role sim.Role
}

// A record is how the replicas of a post have done so far, from the smallest up.
type record struct {
	efficiency float64 // the highest
	ample      bool    // one of them could carry the load several times over
	stale      int
}

// explore bounds the layouts of each size in turn, while larger ones still promise to gain.
func (p *planner) explore(ctx context.Context) error {
	var all []int
	for _, pf := range p.platforms {
		all = append(all, sizes(pf.gpu(), p.MaxGPUs)...)
	}
	slices.Sort(all)
	all = slices.Compact(all)
	records, done := map[post]*record{}, p.counter(exploring, len(all))
	for _, n := range all {
		var trials []trial
		for _, pf := range p.platforms {
			open := slices.DeleteFunc(slices.Clone(roles), func(role sim.Role) bool {
				r := records[post{pf, role}]
				return r != nil && r.stale >= staleSizes
			})
			if len(open) > 0 && slices.Contains(sizes(pf.gpu(), n), n) {
				trials = append(trials, pf.trialsOf(p.layouts(pf, n), open)...)
			}
		}
		specs, err := p.boundAndTune(ctx, trials, records)
		if err != nil {
			return err
		}
		p.keepRecords(records, specs)
		done()
	}
	return nil
}

func (pf *platform) trialsOf(layouts []layout.Layout, roles []sim.Role) (trials []trial) {
	for _, l := range layouts {
		for _, c := range pf.choices(l) {
			trials = append(trials, trial{choice: c, roles: roles})
		}
	}
	return trials
}

// boundAndTune bounds some trials, then the best of them with EPLB and overlap, with other numbers of drafts, and with other batch limits.
func (p *planner) boundAndTune(ctx context.Context, trials []trial, records map[post]*record) ([]*replicaSpec, error) {
	specs, err := p.boundAll(ctx, trials)
	if err != nil {
		return nil, err
	}
	tuned, err := p.boundAll(ctx, p.promising(specs, records, tunedLayouts, p.expertTunings))
	if err != nil {
		return nil, err
	}
	specs = append(specs, tuned...)
	tuned, err = p.boundAll(ctx, p.promising(specs, records, 1, draftTunings))
	if err != nil {
		return nil, err
	}
	specs = append(specs, tuned...)
	tuned, err = p.boundAll(ctx, p.furtherLimits(specs))
	return append(specs, tuned...), err
}

// furtherLimits returns trials of the other batch limits, for the best choice of each layout and role.
// A prefill side takes the largest budget that fits.
func (p *planner) furtherLimits(specs []*replicaSpec) (trials []trial) {
	for _, e := range p.newSearch(specs, p.slo).brackets {
		if e.role != sim.Prefill {
			trials = addRole(trials, trial{choice: e.choice, further: true}, e.role)
		}
	}
	return trials
}

// addRole adds a role to the trial of a choice, and that trial if it is new.
func addRole(trials []trial, t trial, role sim.Role) []trial {
	i := slices.IndexFunc(trials, func(known trial) bool { return known.choice == t.choice })
	if i < 0 {
		i, trials = len(trials), append(trials, t)
	}
	if !slices.Contains(trials[i].roles, role) {
		trials[i].roles = append(trials[i].roles, role)
	}
	return trials
}

// keepRecords takes in the specs of one size.
func (p *planner) keepRecords(records map[post]*record, specs []*replicaSpec) {
	best := map[post]*replicaSpec{}
	for _, s := range specs {
		if at := (post{s.platform, s.role}); best[at] == nil || s.ceiling(p.slo) > best[at].ceiling(p.slo) {
			best[at] = s
		}
	}
	for at, s := range best {
		r := cmp.Or(records[at], &record{})
		r.stale++
		if !r.ample && s.efficiency(p.slo) >= keepShare*r.efficiency {
			r.stale = 0
		}
		r.efficiency = max(r.efficiency, s.efficiency(p.slo))
		r.ample = r.ample || p.traffic.rate > 0 && s.ceiling(p.slo) > ampleLoads*p.traffic.rate
		records[at] = r
	}
}

// promising returns the tunings of the choices that have the highest ceilings for their role and kind.
func (p *planner) promising(specs []*replicaSpec, records map[post]*record, each int, tunings func(choice) []choice) (trials []trial) {
	type class struct {
		post
		gpus      int
		kind      Kind
		pipelined bool
	}
	ranked := slices.Clone(specs)
	slices.SortStableFunc(ranked, func(a, b *replicaSpec) int {
		return cmp.Or(cmp.Compare(b.efficiency(p.slo), a.efficiency(p.slo)), cmp.Compare(a.floor, b.floor))
	})
	taken, best := map[class][]layout.Layout{}, map[post]float64{}
	for _, s := range ranked {
		at := post{s.platform, s.role}
		best[at] = max(best[at], s.efficiency(p.slo), cmp.Or(records[at], &record{}).efficiency)
		in := class{at, s.gpus, kindOf(s.layout), s.layout.PP > 1}
		if len(taken[in]) == each || slices.Contains(taken[in], s.layout) || s.efficiency(p.slo) < tunedShare*best[at] {
			continue
		}
		tuned := tunings(s.choice)
		if len(tuned) > 0 {
			taken[in] = append(taken[in], s.layout)
		}
		for _, c := range tuned {
			trials = addRole(trials, trial{choice: c}, s.role)
		}
	}
	return trials
}
