package sim

import (
	"slices"

	"moesim/input"
	"moesim/internal/gating"
	"moesim/sim/internal/cluster"
	"moesim/sim/internal/step"
	"moesim/sim/policy"
	"moesim/skew"
	"moesim/units"
	"moesim/workload"
)

// A deployment is a configuration that has been checked and laid out.
type deployment struct {
	*Config
	sides      []*side            // in the order of [Config.Sides]
	pool       *step.Pool         // nil for a dense model
	popularity *gating.Popularity // likewise
	lengths    workload.Lengths   // without requests that the model's context rules out
	goals      []policy.Goal      // for each side, if a metric decides its replicas
}

// A side is a role's layout, and the costs that its replicas share.
type side struct {
	*Side
	*Fitting
	role      Role
	timer     *step.Timer
	placement *skew.Placement // at the start; nil for a dense model
	passes    *step.Passes    // likewise, and if no other run can use them
}

func deploy(c *Config) (*deployment, error) {
	if err := c.Validate(); err != nil {
		return nil, err
	}
	if c.Model.CountsOnly() {
		return nil, input.Problemf("model", "parameter counts give a model's memory and not its kernels").
			Try("use place, or give layers, heads, expert_width and the other sizes")
	}
	if err := checkExperts(&c.Model); err != nil {
		return nil, err
	}
	resized, err := c.fitResized()
	if err != nil {
		return nil, err
	}
	*c = *c.grown()
	if c.Pools != nil {
		c.Workload.Drawn = &c.Pools.sessions
	}
	d := &deployment{Config: c}
	d.lengths, err = c.Workload.Lengths()
	if err != nil {
		return nil, err
	}
	d.lengths.Longest = min(d.lengths.Longest, c.Model.MaxContext)
	if c.Model.Experts > 0 {
		d.pool, err = c.Pools.pool(c)
		if err != nil {
			return nil, err
		}
		d.popularity = d.pool.Popularity()
	}
	for role, config := range c.Sides() {
		s, err := d.newSide(config, role, resized)
		if err != nil {
			return nil, c.onSide(config, err)
		}
		d.sides = append(d.sides, s)
	}
	return d, nil
}

// newSide lays out one side. resized, if not nil, is the fitting of the serving one.
func (d *deployment) newSide(config *Side, role Role, resized *Fitting) (_ *side, err error) {
	f := resized
	if f == nil || config != &d.Serve {
		if f, err = config.FitLaunched(&d.Model, role); err != nil {
			return nil, err
		}
	}
	s := &side{Side: config, Fitting: f, role: role, timer: step.NewTimer(f.Plan, &f.Profile, d.calibration())}
	if d.Workload.Prompts == workload.Random {
		s.takeRandomPrompts()
	}
	if d.popularity != nil {
		err = d.Pools.place(d, s, d.promptShare(role))
	}
	return s, err
}

// promptShare returns the share of a role's tokens that are prompts'.
func (d *deployment) promptShare(role Role) float64 {
	l := &d.lengths
	return map[Role]float64{Aggregated: l.MeanInput / (l.MeanInput + l.MeanOutput), Prefill: 1}[role]
}

// takeRandomPrompts slows tokenising, and lowers the acceptance of drafts unless that was given.
func (s *side) takeRandomPrompts() {
	terms := s.timer.Terms()
	terms.FrontToken *= units.Micros(terms.BenchmarkTokenising)
	if s.Engine.Acceptance != nil {
		return
	}
	for position, chance := range s.Profile.Acceptance {
		s.Profile.Acceptance[position] = terms.AfterRandomPrompt(chance)
	}
}

// serving returns the side on which requests end, which results describe first.
func (d *deployment) serving() *side { return d.sides[0] }

// entry returns the side at which requests arrive.
func (d *deployment) entry() *side { return d.sides[len(d.sides)-1] }

// newExperts returns a side's routing for one run, exact or rough if r says so, or nil for a dense model.
func (d *deployment) newExperts(s *side, r step.Routing) *step.Experts {
	if s.placement == nil {
		return nil
	}
	r.Pool, r.Placement, r.CapacityFactor, r.Passes = d.pool, s.placement, s.Balance.CapacityFactor, s.passes
	return step.NewExperts(s.timer, r)
}

// roles describes the sides to a cluster.
func (d *deployment) roles() (roles []cluster.RoleSpec) {
	for _, s := range d.sides {
		spec := cluster.RoleSpec{
			Name: string(s.role), Prefills: s.role != Decode, Finishes: s == d.serving(),
			Plan: s.Plan, Profile: &s.Profile, Budget: &s.Budget, Caching: d.caching(s), Timer: s.timer,
			Experts: d.newExperts(s, step.Routing{Exact: d.Fidelity == Exact}), EvenBatches: d.evenBatches, StepByStep: d.Fidelity == Exact || d.stepByStep,
			Router:     made(d.Policies.Router, d.router(s)),
			Order:      made(d.Policies.QueueOrder, queueOrder(&s.Profile)),
			Elasticity: d.elasticity(s),
		}
		if b := &s.Balance; b.EPLB == PeriodicEPLB {
			spec.Rebalancing = &cluster.Rebalancing{
				NewBalancer: func() policy.Balancer { return d.Policies.balancer(s) },
				First:       s.Profile.FirstRebalance(b.interval()),
				Interval:    b.interval(), Window: b.window(), Blocking: b.Blocking, Free: d.freeRebalancing,
			}
		}
		roles = append(roles, spec)
	}
	return roles
}

// fileNotes name what was ignored in the recordings and the map, once for each file.
func (d *deployment) fileNotes() []string {
	if d.popularity == nil {
		return nil
	}
	notes := slices.Clone(d.popularity.Notes())
	for _, s := range d.sides {
		notes = append(notes, s.placement.Notes...)
	}
	slices.Sort(notes)
	return slices.Compact(notes)
}

// outputSpread returns how many times the mean output the longest is, or more.
func (d *deployment) outputSpread() float64 {
	if d.Measure.Phase == PrefillOnly {
		return 1
	}
	return float64(min(d.lengths.LongestOutput, d.lengths.Longest)) / d.lengths.MeanOutput
}

// checkRoom returns a problem if the weights leave no room for any request, or
// the deployment is too large to simulate.
func (d *deployment) checkRoom() error {
	if err := d.checkCounters(); err != nil {
		return err
	}
	for _, s := range d.sides {
		if err := s.checkRoom(&d.Model, s.Fitting, d.lengths.Longest); err != nil {
			return d.onSide(s.Side, err)
		}
	}
	return d.checkTiers()
}
