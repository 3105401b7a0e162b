package plan

import (
	"moesim/engine"
	"moesim/internal/collective"
	"moesim/internal/layout"
	"moesim/sim"
	"moesim/units"
)

const (
	// fullBatch is the max_running_requests that is tried where the engine's default is lower.
	fullBatch = 1024
	// waitShare is the part of the limit on TTFT that prompts may wait, so that DP ranks prefill together.
	waitShare = 0.25
)

var (
	// smallBudgets are the max_batched_tokens that an aggregated replica tries
	// beside the engine's own. They shorten the pauses that prompts cause.
	smallBudgets = []int{2048, 1024, 512}
	// prefillBudgets are what a prefill side falls back on, if its own leaves it no KV cache.
	prefillBudgets = []int{8192, 4096, 2048}
)

// A limited is a side with one choice of batch limits, which it numbers.
type limited struct {
	sim.Side
	limits int
}

// batchLimits returns a choice in a role with each choice of batch limits, largest budget first.
func (p *planner) batchLimits(c choice, role sim.Role, open *sim.Fitting) (sides []limited) {
	side, own := c.sideFor(role), open.Profile.MaxBatchedTokens
	budgets := map[sim.Role][]int{sim.Aggregated: smallBudgets, sim.Decode: smallBudgets[:1], sim.Prefill: prefillBudgets}[role]
	if c.fixes("engine.max_batched_tokens") || !open.Profile.ChunkedPrefill {
		budgets = nil
	}
	wait := p.prefillWait(c, role)
	for i, budget := range append([]int{own}, budgets...) {
		one := limited{side, 2 * i}
		if role != sim.Aggregated { // its ceiling tells which is best
			one.limits = 0
		}
		if i > 0 && budget >= own {
			continue
		} else if i > 0 {
			one.Engine.MaxBatchedTokens = budget
		}
		if role != sim.Prefill && !c.fixes("engine.max_running_requests") {
			one.Engine.MaxRunningRequests = mostRunning(&one.Side, open, budget)
		}
		if wait > 0 && (i == 0 || budget >= smallBudgets[1]) {
			waiting := limited{one.Side, one.limits + 1}
			c.setWait(&waiting.Engine, wait)
			sides = append(sides, waiting)
		}
		sides = append(sides, one)
	}
	return sides
}

// mostRunning returns the max_running_requests to ask for under a token budget, or 0 for the engine's default.
func mostRunning(side *sim.Side, open *sim.Fitting, budget int) int {
	e, l := &side.Engine, &side.Layout
	most := min(fullBatch, budget/(1+e.DraftTokens))
	lowLatency := l.AllToAll == collective.DeepEPLL || l.AllToAll == layout.DeepEP
	if lowLatency && e.Traits().FailsAboveCap { // a step's decodes must fit one call
		return min(most, e.LowLatencyTokens*l.TP/(1+e.DraftTokens))
	}
	if most > open.Profile.MaxRunningRequests {
		return most
	}
	return 0
}

// prefillWait returns the steps for which a choice's DP ranks may hold prompts back, so as to prefill together, or 0.
func (p *planner) prefillWait(c choice, role sim.Role) int {
	slo := &p.slo
	ttft := firstTokenLimit(*slo)
	tpot := tightest(slo.TPOTP50, slo.TPOTP90, slo.TPOTP99, units.Duration(defaultTPOT))
	steps := int(min(waitShare*ttft/tpot, engine.UsualPrefillWait))
	if role != sim.Aggregated || c.layout.DP == 1 || steps < 2 || c.setWait == nil {
		return 0
	}
	return steps
}

// waitSetter returns what makes DP ranks prefill together in a platform's engine, or nil if nothing may.
func (pf *platform) waitSetter() func(e *engine.Profile, steps int) {
	for _, set := range []func(*engine.Profile, int){
		func(e *engine.Profile, steps int) { e.DPPrefillWait = steps },
		func(e *engine.Profile, steps int) { e.AdmitInterval = steps },
	} {
		side := pf.templates[sim.Aggregated]
		set(&side.Engine, engine.UsualPrefillWait)
		if !pf.fixes("engine.dp_prefill_wait", "engine.admit_interval") && pf.allows(&side, nil, sim.Aggregated) {
			return set
		}
	}
	return nil
}
