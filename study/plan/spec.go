package plan

import (
	"context"
	"slices"

	"moesim/input"
	"moesim/internal/layout"
	"moesim/internal/trials"
	"moesim/sim"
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
		return one.allows(&side, one.fit, one.role)
	}
	return prefill.prefillsFor(s.platform) && balances(s, prefill) && balances(prefill, s)
}

// balanced reports whether the search has given it EPLB.
func (s *replicaSpec) balanced() bool {
	return s.balance.EPLB == sim.PeriodicEPLB && !s.fixes(balanceKeys...)
}

// efficiency returns its ceiling for each GPU.
func (s *replicaSpec) efficiency(slo sim.SLO) float64 { return s.ceiling(slo) / float64(s.gpus) }

// A trial asks for a spec in each of some roles, from the first of some choices that gives one.
type trial struct {
	choices []choice
	roles   []sim.Role
	// further asks for the batch limits that follow the first that fits, in place of that one.
	further bool
}

// trialsOf returns a trial of each layout, with all its choices.
func (pf *platform) trialsOf(layouts []layout.Layout, roles ...sim.Role) (trials []trial) {
	for _, l := range layouts {
		trials = append(trials, trial{choices: pf.choices(l), roles: roles})
	}
	return trials
}

// addRole adds a role to the trial of one choice, and that trial if it is new.
func addRole(trials []trial, c choice, role sim.Role, further bool) []trial {
	i := slices.IndexFunc(trials, func(known trial) bool { return known.choices[0] == c })
	if i < 0 {
		i, trials = len(trials), append(trials, trial{choices: []choice{c}, further: further})
	}
	if !slices.Contains(trials[i].roles, role) {
		trials[i].roles = append(trials[i].roles, role)
	}
	return trials
}

// An attempt is one choice in one role, with its first batch limits or the further ones.
type attempt struct {
	choice
	role    sim.Role
	further bool
}

// A bounding is what has come of a trial so far.
type bounding struct {
	*planner
	timer    *stepTimer // of the choice in hand, which its roles share
	found    []attempt
	made     map[attempt][]*replicaSpec // those that the planner did not have
	tooLarge bool
}

func (b *bounding) try(t *trial) error {
	open := slices.Clone(t.roles)
	for _, c := range t.choices {
		for i, role := range slices.Backward(open) {
			a := attempt{c, role, t.further}
			specs, known := b.bounded[a]
			if !known {
				var err error
				specs, err = b.bound(a)
				if err != nil {
					return err
				}
			}
			if specs == nil {
				continue
			}
			b.found, open = append(b.found, a), slices.Delete(open, i, i+1)
			if !known {
				b.made[a] = specs
			}
		}
		b.timer = nil
	}
	return nil
}

// bound times an attempt's steps, if the engine would start it with room for the longest request.
func (b *bounding) bound(a attempt) (specs []*replicaSpec, _ error) {
	m, side := &a.base.Config.Model, a.sideFor(a.role)
	if !b.serves(a.choice, a.role) || !a.allows(&side, nil, a.role) {
		return nil, nil
	}
	open, err := side.FitLaunched(m, a.role)
	if input.IsProblem(err) { // the layout is illegal
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if open.Plan.Fullest().Loaded-a.layout.Offload > a.gpu().HBM { // no batch limits would help
		b.tooLarge = true
		return nil, nil
	}
	first := true
	for _, one := range b.batchLimits(a.choice, a.role, open) {
		f, err := one.FitLaunched(m, a.role)
		switch {
		case err != nil || one.Engine.Validate() != nil:
			continue
		case !f.Budget.Fits(b.traffic.longest):
			b.tooLarge = true
			continue
		case a.further && first:
			first = false
			continue
		case !a.allows(&one.Side, f, a.role):
			return specs, nil
		}
		if b.timer == nil {
			b.timer, err = b.newStepTimer(a.platform, one.Side)
			if err != nil {
				return nil, err
			}
		}
		specs = append(specs, &replicaSpec{
			choice: a.choice, role: a.role, side: one.Side, fit: f, limits: one.limits,
			name: a.layout.String(), gpus: a.layout.GPUs(), bound: b.timer.bound(f, a.role, b.slo),
		})
		if !a.further {
			break
		}
	}
	return specs, nil
}

// boundAll returns the specs of some trials, and adds those that are new to the planner's.
func (p *planner) boundAll(ctx context.Context, all []trial) (specs []*replicaSpec, err error) {
	results := make([]bounding, len(all))
	err = trials.Each(ctx, len(all), func(_ context.Context, i int) error {
		results[i] = bounding{planner: p, made: map[attempt][]*replicaSpec{}}
		return results[i].try(&all[i])
	})
	for i, b := range results {
		for _, a := range b.found {
			if p.bounded[a] == nil {
				p.bounded[a], p.specs = b.made[a], append(p.specs, b.made[a]...)
			}
			specs = append(specs, p.bounded[a]...)
		}
		if b.tooLarge && b.found == nil {
			all[i].choices[0].tooLarge++
		}
	}
	return specs, err
}
