package plan

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"moesim/input"
	"moesim/internal/trials"
	"moesim/sim"
	"moesim/study"
)

const (
	// headroom is the extra load under which a finalist must still meet the SLO, on every seed.
	headroom = 0.03
	// shortRunBias is about how much higher a rate short runs pass than long ones.
	shortRunBias = 1.03
	// resizeShare is the part of a side's replicas that is added or taken away at a time.
	resizeShare = 0.05
	// maxResizes bounds the long runs that are spent on one finalist's size or rate.
	maxResizes = 6
)

// confirm tests a design with long runs on several seeds. It returns nil if it fails.
func (p *planner) confirm(ctx context.Context, d design) (*Candidate, error) {
	confirm := p.confirmLoad
	if p.traffic.rate > 0 {
		confirm = p.confirmSize
	}
	c, err := confirm(ctx, d)
	if input.IsProblem(err) { // such as a trace's longest request leaving no room
		return nil, nil
	}
	return c, err
}

// confirmLoad finds a design's highest rate on each seed, and settles below them all.
func (p *planner) confirmLoad(ctx context.Context, d design) (*Candidate, error) {
	resolved, err := p.scenario(&d)
	if err != nil {
		return nil, err
	}
	c, rates := resolved.Config, make([]float64, seeds)
	s := rateSearch{planner: p, rateStep: fineStep}
	if d.farBehind {
		s.rateStep = coarseStep
	}
	guess := d.rate / shortRunBias
	for i := range rates {
		rates[i], err = s.highest(ctx, c, guess)
		if err != nil || rates[i] == 0 {
			return nil, err
		}
		c.Seed, guess = c.Seed+1, rates[i]
	}
	// Where seeds differ much, the next may be worse than these.
	mean, deviation := stat.MeanStdDev(rates, nil)
	d.rate = max(min(slices.Min(rates), mean-2*deviation), slices.Min(rates)/2)
	candidate, err := p.settle(ctx, d)
	if candidate != nil {
		candidate.Confirmed, candidate.HighestRate = true, estimate(rates...)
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
func (p *planner) settle(ctx context.Context, d design) (*Candidate, error) {
	for step := range maxResizes {
		d.rate = roundDown(d.rate / math.Pow(1+headroom, float64(1+step)))
		if c, err := p.candidate(ctx, d); err != nil {
			return nil, err
		} else if met(c.Result) {
			return c, nil
		}
	}
	return nil, nil
}

// steady returns a candidate under Poisson arrivals at the rate that short runs showed, and that rate.
func (p *planner) steady(c *Candidate, l length) (sim.Config, float64) {
	config, rate := c.Resolved.Config, c.design.capacity(proven)
	config.Workload = p.traffic.at(config.Workload, rate, l.requests(c.design.serve.bracket, rate))
	config.Measure = sim.Measure{Steady: config.Workload.Requests >= l.fewest}
	return config, rate
}

// roundDown keeps three significant digits.
func roundDown(rate float64) float64 {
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
	failed, err := p.runWithHeadroom(ctx, d)
	grown := failed != nil
	for step := 0; failed != nil && err == nil; step++ {
		short := &d.serve
		if failed.Limit.Side == sim.Prefill {
			short = &d.prefill
		}
		short.replicas += resizeStep(short.replicas) << (step / 2)
		if d.gpus() > p.MaxGPUs || step == maxResizes {
			return nil, nil
		}
		failed, err = p.runWithHeadroom(ctx, d)
	}
	for _, g := range d.groups() {
		for step := 0; !grown && err == nil && g.replicas > 1 && step < maxResizes; step++ {
			before := g.replicas
			g.replicas -= resizeStep(before)
			if d.capacity(func(e *bracket) float64 { return e.ceiling }) < d.rate {
				g.replicas = before
				break
			}
			failed, err = p.runWithHeadroom(ctx, d)
			if failed != nil {
				g.replicas = before
				break
			}
		}
	}
	if err != nil {
		return nil, err
	}
	candidate, err := p.candidate(ctx, d)
	if err != nil || !met(candidate.Result) {
		return nil, err
	}
	candidate.Confirmed = true
	return candidate, nil
}

func resizeStep(replicas int) int { return max(int(resizeShare*float64(replicas)), 1) }

// runWithHeadroom runs a design under the given load and its headroom, and returns the first run that misses the SLO.
func (p *planner) runWithHeadroom(ctx context.Context, d design) (failed *sim.Result, err error) {
	resolved, err := p.scenario(&d)
	if err != nil {
		return nil, err
	}
	c := resolved.Config
	w := &c.Workload
	w.Rate, w.Schedule = w.Rate*(1+headroom), slices.Clone(w.Schedule)
	for i := range w.Schedule {
		w.Schedule[i].Rate *= 1 + headroom
	}
	if p.traffic.replayed {
		if w.Speedup == 0 {
			w.Speedup = 1
		}
		w.Speedup *= 1 + headroom
	}
	for range seeds {
		if r, err := p.simulate(ctx, c); err != nil || !met(r) {
			return r, err
		}
		c.Seed++
	}
	return nil, nil
}
