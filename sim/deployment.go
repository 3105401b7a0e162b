package sim

import (
	"slices"

	"moesim/engine"
	"moesim/input"
	"moesim/internal/gating"
	"moesim/sim/internal/step"
	"moesim/skew"
)

// A deployment is a configuration that has been checked and laid out.
type deployment struct {
	*Config
	pool       *step.Pool         // nil for a dense model
	popularity *gating.Popularity // likewise
	serve      *side
	prefill    *side // nil unless disaggregated

	meanInput, meanOutput  float64
	longest, longestOutput int
}

// A side is a set of identical replicas, and the costs that they share.
type side struct {
	*Side
	*Fitting
	role      Role
	timer     *step.Timer
	placement *skew.Placement // at the start; nil for a dense model
	passes    *step.Passes    // likewise, and if no other run can use them

	experts  *step.Experts // nil for a dense model
	replicas []*replica
	router   *router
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
	d := &deployment{Config: c}
	lengths, err := c.Workload.Lengths()
	if err != nil {
		return nil, err
	}
	d.meanInput, d.meanOutput = lengths.MeanInput, lengths.MeanOutput
	d.longest, d.longestOutput = min(lengths.Longest, c.Model.MaxContext), lengths.LongestOutput
	if c.Model.Experts > 0 {
		if d.pool, err = c.Pools.pool(c); err != nil {
			return nil, err
		}
		d.popularity = d.pool.Popularity()
	}
	role := Aggregated
	switch {
	case c.Prefill != nil || c.Measure.Phase == DecodeOnly:
		role = Decode
	case c.Measure.Phase == PrefillOnly:
		role = Prefill
	}
	if d.serve, err = d.newSide(&c.Serve, role); err != nil {
		return nil, err
	}
	if c.Prefill != nil {
		if d.prefill, err = d.newSide(c.Prefill, Prefill); err != nil {
			return nil, onPrefillSide(err)
		}
	}
	return d, nil
}

func (d *deployment) newSide(config *Side, role Role) (*side, error) {
	f, err := config.Fit(&d.Model)
	if err != nil {
		return nil, err
	}
	s := &side{Side: config, Fitting: f, role: role, timer: step.NewTimer(f.Plan, &f.Profile, d.calibration())}
	if d.popularity != nil {
		promptShare := map[Role]float64{Aggregated: d.meanInput / (d.meanInput + d.meanOutput), Prefill: 1}[role]
		err = d.Pools.place(d, s, promptShare)
	}
	return s, err
}

func (s *side) newExperts(d *deployment, exact bool) *step.Experts {
	return step.NewExperts(s.timer, step.Routing{
		Pool: d.pool, Placement: s.placement, CapacityFactor: s.Balance.CapacityFactor, Exact: exact, Passes: s.passes,
	})
}

// sides returns the sides in the order in which their GPUs are numbered.
func (d *deployment) sides() []*side {
	if d.prefill == nil {
		return []*side{d.serve}
	}
	return []*side{d.serve, d.prefill}
}

// fileNotes name what was ignored in the recordings and the map, once for each file.
func (d *deployment) fileNotes() []string {
	if d.popularity == nil {
		return nil
	}
	notes := slices.Clone(d.popularity.Notes())
	for _, s := range d.sides() {
		notes = append(notes, s.placement.Notes...)
	}
	slices.Sort(notes)
	return slices.Compact(notes)
}

func (d *deployment) routesByPrefix() bool { return d.Serve.Engine.RequestRouter == engine.PrefixAware }

// outputSpread returns how many times the mean output the longest is, or more.
func (d *deployment) outputSpread() float64 {
	if d.Measure.Phase == PrefillOnly {
		return 1
	}
	return float64(min(d.longestOutput, d.longest)) / d.meanOutput
}

// checkRoom returns a problem if the weights leave no room for any request, or
// the deployment is too large to simulate.
func (d *deployment) checkRoom() error {
	if err := d.checkCounters(); err != nil {
		return err
	}
	if err := d.serve.checkRoom(&d.Model, d.serve.Fitting, d.longest); err != nil || d.prefill == nil {
		return err
	}
	return onPrefillSide(d.prefill.checkRoom(&d.Model, d.prefill.Fitting, d.longest))
}
