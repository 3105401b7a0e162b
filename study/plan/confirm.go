package plan

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"

	"moesim/input"
	"moesim/internal/trials"
	"moesim/sim"
	"moesim/study"
)

const (
	// leastHeadroom is the extra load that a pick carries even with no margin, to allow for chance.
	leastHeadroom = 0.03
	// shortRunBias is about how much higher a rate short runs pass than long ones.
	shortRunBias = 1.03
	// resizeShare is the part of a side's replicas that is added or taken away at a time.
	resizeShare = 0.05
	// maxResizes bounds the long runs that are spent on one finalist's size or rate.
	maxResizes = 6
	// manyTokens of output, on one seed or several, leave so little to chance that further seeds would add little.
	manyTokens = 20e6
)

// confirm tests a design with long runs on several seeds. It returns nil if it fails.
func (p *planner) confirm(ctx context.Context, d design) (*Candidate, error) {
	if p.traffic.rate > 0 {
		return unlessProblem(p.confirmSize(ctx, d))
	}
	return unlessProblem(p.confirmLoad(ctx, d))
}

// unlessProblem drops a candidate that cannot run, as when a trace's longest request leaves it no room.
func unlessProblem(c *Candidate, err error) (*Candidate, error) {
	if input.IsProblem(err) {
		return nil, nil
	}
	return c, err
}

// stressed returns a design's long run under the SLO less its margin, and how many seeds to repeat it on.
func (p *planner) stressed(d *design) (sim.Config, int, error) {
	resolved, err := p.scenario(d)
	if err != nil {
		return sim.Config{}, 0, err
	}
	c := resolved.Config
	p.hold(&c, p.slo)
	c.SkipCapacity = c.Measure.From > 0 // the capacity of a large fleet takes longer to find than the run
	if c.Workload.Schedule != nil {
		return c, seeds, nil
	}
	tokens := p.traffic.requestsIn(&c.Workload) * p.traffic.output
	return c, int(min(max(manyTokens/tokens, 1), seeds)), nil
}

// confirmLoad finds a design's highest rate on each seed, and settles below them all.
func (p *planner) confirmLoad(ctx context.Context, d design) (*Candidate, error) {
	c, repeats, err := p.stressed(&d)
	if err != nil {
		return nil, err
	}
	s, rates, guess := rateSearch{planner: p, step: fineStep}, make([]float64, repeats), d.rate/shortRunBias
	for i := range rates {
		rates[i], err = s.highest(ctx, c, guess)
		if err != nil || rates[i] == 0 {
			return nil, err
		}
		c.Seed, guess = c.Seed+1, rates[i]
	}
	d.rate = slices.Min(rates)
	candidate, err := p.settle(ctx, d, s.capacity)
	if candidate != nil {
		candidate.Confirmed, candidate.Seeds, candidate.HighestRate = true, repeats, estimate(rates...)
		candidate.setBinding(cmp.Or(s.failed, candidate.Result))
		if s.atLimit {
			candidate.Binding = Overload
		}
	}
	return candidate, err
}

func estimate(rates ...float64) *study.Estimate {
	return trials.Of(rates, func(rate float64) *float64 { return &rate })
}

// settle returns a design at its rate less the headroom, or lower if it must be to meet the SLO.
func (p *planner) settle(ctx context.Context, d design, capacity float64) (*Candidate, error) {
	d.rate /= 1 + p.headroom
	for step := range maxResizes {
		d.rate = p.traffic.roundDown(d.rate / math.Pow(coarseStep, float64(step)))
		if step > 0 && step < maxResizes-1 && p.missesQuickly(ctx, &d) {
			continue
		}
		if c, err := p.candidate(ctx, d, capacity); err != nil {
			return nil, err
		} else if met(c.Result) {
			return c, nil
		}
	}
	return nil, nil
}

// missesQuickly reports whether a design's scenario misses its SLO in a run that is given up early, and shows nothing.
func (p *planner) missesQuickly(ctx context.Context, d *design) bool {
	resolved, err := p.scenario(d)
	if err != nil {
		return false // the full run reports it
	}
	resolved.Config.SkipCapacity = true
	r, err := p.try(ctx, resolved.Config, probeAbortShare)
	return err == nil && !met(r)
}

// steady returns a design under Poisson arrivals at some rate.
func (p *planner) steady(d *design, l length, rate float64) sim.Config {
	c, requests := d.config(), l.requests(d.serve.bracket, rate)
	c.Workload, c.Measure = p.traffic.at(c.Workload, rate, requests), p.traffic.window(d.serve.bracket, rate, requests)
	return c
}

// roundDown keeps whole sessions, or else three significant digits.
func (t *traffic) roundDown(rate float64) float64 {
	if t.perSession > 0 {
		return max(math.Floor(rate/t.perSession), 1) * t.perSession
	}
	exponent := 2 - int(math.Floor(math.Log10(rate)))
	if exponent < 0 {
		return math.Floor(rate/math.Pow10(-exponent)) * math.Pow10(-exponent)
	}
	return math.Floor(rate*math.Pow10(exponent)) / math.Pow10(exponent)
}

// confirmSize adds replicas to a design until it carries the given load, or
// takes them away while it still does.
func (p *planner) confirmSize(ctx context.Context, d design) (*Candidate, error) {
	d.rate = p.traffic.rate
	promised := d.hourly()
	var passed stress
	d, ok, err := p.grow(d, func(d design) (failed *sim.Result, err error) {
		passed, err = p.stress(ctx, d)
		return passed.failed, err
	})
	if !ok {
		return nil, err
	}
	for step := 0; step < maxResizes && (step > 0 || d.hourly() == promised); step++ {
		smaller, ok := p.shrunk(d)
		if !ok {
			break
		}
		s, err := p.stress(ctx, smaller)
		if err != nil {
			return nil, err
		} else if s.failed != nil {
			break
		}
		d, passed = smaller, s
	}
	candidate, err := p.candidate(ctx, d, passed.capacity)
	if err != nil || !met(candidate.Result) {
		return nil, err
	}
	candidate.Confirmed, candidate.Seeds = true, passed.seeds
	return candidate, nil
}

// grow adds replicas to a design until a test returns no failed run. It reports whether that came about.
func (p *planner) grow(d design, test func(design) (*sim.Result, error)) (design, bool, error) {
	for step := 0; step <= maxResizes && p.affords(&d); step++ {
		failed, err := test(d)
		if failed == nil || err != nil {
			return d, err == nil, err
		}
		short := d.blamed(failed)
		short.replicas += resizeStep(short.replicas) << (step / 2)
		d.fill(ceilingOf)
	}
	return d, false, nil
}

// blamed returns the side that fell short in a run that failed.
func (d *design) blamed(failed *sim.Result) *group {
	lateStart := failed.SLO.Margin > 1 && strings.HasPrefix(failed.SLO.Binding, "ttft")
	hadRoom := failed.Limit.KVStalled+failed.Limit.SlotsStalled < negligible
	if d.prefill.bracket != nil && (failed.Limit.Side == sim.Prefill || lateStart && hadRoom) {
		return &d.prefill
	}
	return &d.serve
}

// shrunk returns the next cheaper size of a design, unless short runs or its ceilings have ruled that out.
func (p *planner) shrunk(d design) (design, bool) {
	for side := range d.groups() {
		smaller := d
		g := smaller.groups()[side]
		g.replicas -= resizeStep(g.replicas)
		for g.replicas > 0 && smaller.hourly() == d.hourly() {
			g.replicas--
		}
		if g.replicas > 0 && smaller.capacity(possible)*fair >= p.demand() && smaller.capacity(ceilingOf) >= p.demand() {
			smaller.fill(ceilingOf)
			return smaller, true
		}
	}
	return d, false
}

func resizeStep(replicas int) int { return max(int(resizeShare*float64(replicas)), 1) }

// glance gives one long run to a design that short runs have sized, and that is not to be the pick.
// It returns nil if it fails.
func (p *planner) glance(ctx context.Context, d design) (c *Candidate, err error) {
	d.glanced = true
	if p.traffic.rate == 0 {
		d.rate = min(d.capacity(expected)/shortRunBias, d.hourly()/p.provenCost(0)/strict) // or it would have won in long runs
		return unlessProblem(p.settle(ctx, d, 0))
	}
	d.rate = p.traffic.rate
	_, ok, err := p.grow(d, func(d design) (failed *sim.Result, err error) {
		c, err = p.candidate(ctx, d, 0)
		if err == nil && !met(c.Result) {
			failed = c.Result
		}
		return failed, err
	})
	if !ok {
		c = nil
	}
	return unlessProblem(c, err)
}
