package plan

import (
	"slices"

	"moesim/engine"
	"moesim/internal/trials"
	"moesim/scenarios"
	"moesim/scenarios/launch"
	"moesim/sim"
	"moesim/topology"
)

// A platform is one type of GPU, with the scenario on it under one engine and in one precision.
type platform struct {
	base    *scenarios.Resolved // on a layout that keeps every setting
	changes []scenarios.Setting // that options have made to the scenario
	price   float64             // of one GPU; 1 if candidates are ranked by their GPUs

	// For each role: a side as the scenario and its tuning leave it, and what the engine has against that.
	templates map[sim.Role]sim.Side
	refusals  map[sim.Role][]engine.Refusal
	setWait   func(e *engine.Profile, steps int)

	tooLarge int // legal layouts that do not fit in memory
}

// anyLayout has attention DP and whole experts, so that no setting is useless on it.
const anyLayout = "dp2+ep"

// newPlatform lays some changes over a scenario that has been through [planner.prepare].
func newPlatform(s scenarios.Scenario, changes ...scenarios.Setting) (*platform, error) {
	base, err := s.With(origin, changes...).Resolve()
	if err != nil {
		return nil, err
	}
	// Tuning would otherwise fit the batch limits to the clients of a closed loop.
	open := trials.AtLoad(base, scenarios.Setting{Key: trials.RateKey, Value: 1, Origin: origin})
	aggregated, err := open.Resolve()
	if err != nil {
		return nil, err
	}
	open, err = open.WithLayout(origin, anyLayout+sim.LayoutSeparator+anyLayout)
	if err != nil {
		return nil, err
	}
	split, err := open.Resolve()
	if err != nil {
		return nil, err
	}
	pf := &platform{base: base, changes: changes, refusals: map[sim.Role][]engine.Refusal{}}
	pf.templates = map[sim.Role]sim.Side{sim.Aggregated: aggregated.Config.Serve, sim.Decode: split.Config.Serve, sim.Prefill: *split.Config.Prefill}
	for role, side := range pf.templates {
		if side.Engine.RequestRouter == engine.Session && !pf.fixes("engine.request_router") { // the default, which few commands give
			side.Engine.RequestRouter = launch.SessionRouter(side.Engine.Name)
			pf.templates[role] = side
		}
		pf.refusals[role] = side.Refusals(&base.Config.Model, role)
	}
	pf.setWait = pf.waitSetter()
	return pf, nil
}

// with returns the platform under one more change.
func (pf *platform) with(change scenarios.Setting) (*platform, error) {
	changed, err := newPlatform(pf.base.Scenario, change)
	if err != nil {
		return nil, err
	}
	changed.changes, changed.price = append(slices.Clone(pf.changes), change), pf.price
	return changed, nil
}

func (pf *platform) gpu() *topology.GPU { return &pf.base.Config.Serve.GPU }

// fixes reports whether the scenario sets any of these keys, which the search then leaves alone.
func (pf *platform) fixes(keys ...string) bool {
	return slices.ContainsFunc(keys, pf.base.Scenario.Has)
}

// allows reports whether the written command would start a side in a role, and run it as it is simulated.
// What the scenario's own settings make the engine refuse is let through, and the plan warns of that.
// The side's batch limits count only if its fitting is given.
func (pf *platform) allows(side *sim.Side, f *sim.Fitting, role sim.Role) bool {
	return !slices.ContainsFunc(side.RefusalsOf(f, &pf.base.Config.Model, role), func(r engine.Refusal) bool {
		pluggedIn := r.Starts && side.Layout.FFN > 0 // no engine has the design itself, and it is tried only on request
		return !pluggedIn && !slices.Contains(pf.refusals[role], r)
	})
}

// prefillsFor reports whether the platform can be the prefill side of one that decodes. The two
// run the same engine and checkpoint on one maker's GPUs, and [prefill] can name only a preset.
func (pf *platform) prefillsFor(decode *platform) bool {
	if pf == decode {
		return true
	}
	preset, known := topology.Preset(pf.gpu().Name)
	preset.PricePerHour = pf.gpu().PricePerHour
	return known && preset.WithDefaults() == *pf.gpu() && pf.gpu().Name != decode.gpu().Name &&
		pf.gpu().AMD() == decode.gpu().AMD() && slices.Equal(pf.changes, decode.changes)
}
