package plan

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"moesim/input"
	"moesim/internal/trials"
	"moesim/sim"
)

const (
	// Headroom is the extra load under which a finalist must still meet the SLO, on every seed.
	Headroom = 0.03
	// A long run lasts this many request lifetimes, within limits on its requests.
	longLifetimes              = 15
	longRequests, mostRequests = 2000, 1_000_000
	// Rates are tried on one ladder, so that a result does not depend on where its search began.
	rung = 1.01
	// maxRungs is how far a search for the highest rate strays from its guess: about 160 times.
	maxRungs = 512
	// resizeShare is the part of a side's replicas that is added or taken away at a time.
	resizeShare = 0.05
	maxResizes  = 6
)

// simulate runs a configuration, and counts the run.
func (p *planner) simulate(ctx context.Context, c sim.Config) (*sim.Result, error) {
	p.runs.Add(1)
	c.Pools = p.pools
	return sim.Run(ctx, c)
}

// met reports whether a run measured something and kept within its SLO, if it has one.
func met(r *sim.Result) bool {
	return r.E2E.Count > 0 && !r.Overloaded && (r.SLO == nil || r.SLO.Met)
}

// meets reports whether a configuration meets its SLO. One that cannot run does not.
func (p *planner) meets(ctx context.Context, c sim.Config) (bool, error) {
	r, err := p.simulate(ctx, c)
	if input.IsProblem(err) {
		return false, nil
	}
	return err == nil && met(r), err
}

// highest returns the highest rate at which a configuration meets its SLO, or 0,
// and the run that failed just above it. It strides away from a guess, and then bisects.
func (p *planner) highest(ctx context.Context, c sim.Config, guess float64, stride int) (rate float64, failed *sim.Result, err error) {
	start := int(math.Round(math.Log(guess) / math.Log(rung)))
	low, high := math.MinInt32, math.MaxInt32
	for at := start; high-low > 1 && at >= start-maxRungs && at <= start+maxRungs; stride *= 2 {
		c.Workload.Rate = math.Pow(rung, float64(at))
		r, err := p.simulate(ctx, c)
		switch {
		case err != nil:
			return 0, nil, err
		case met(r):
			low, rate = at, c.Workload.Rate
		default:
			high, failed = at, r
		}
		switch {
		case high == math.MaxInt32:
			at += stride
		case low == math.MinInt32:
			at -= stride
		default:
			at = low + (high-low)/2
		}
	}
	return rate, failed, nil
}

// confirm tests a design with long runs on several seeds. It returns nil if it fails.
func (p *planner) confirm(ctx context.Context, d design, slo sim.SLO, seeds int) (*Candidate, error) {
	confirm := p.confirmLoad
	if p.traffic.rate > 0 {
		confirm = p.confirmSize
	}
	c, err := confirm(ctx, d, slo, seeds)
	if input.IsProblem(err) { // such as a trace's longest request leaving no room
		return nil, nil
	}
	return c, err
}

// confirmLoad finds a design's highest rate on each seed, and settles below them all.
func (p *planner) confirmLoad(ctx context.Context, d design, slo sim.SLO, seeds int) (*Candidate, error) {
	resolved, err := p.scenario(&d)
	if err != nil {
		return nil, err
	}
	c, rates := resolved.Config, make([]float64, seeds)
	c.SLO = slo
	var beyond *sim.Result
	for i, stride := 0, 2; i < seeds; i, stride = i+1, 1 {
		var failed *sim.Result
		if rates[i], failed, err = p.highest(ctx, c, d.rate, stride); err != nil || rates[i] == 0 {
			return nil, err
		}
		if c.Seed, d.rate = c.Seed+1, rates[i]; i == 0 {
			beyond = failed
		}
	}
	if d.rate = slices.Min(rates); seeds > 1 { // where seeds differ much, the next may be worse than these
		mean, deviation := stat.MeanStdDev(rates, nil)
		d.rate = max(min(d.rate, mean-2*deviation), d.rate/2)
	}
	for range maxResizes {
		d.rate = roundDown(d.rate / (1 + Headroom))
		candidate, err := p.candidate(ctx, d)
		if err != nil || candidate.Result != nil && met(candidate.Result) {
			candidate.setLimits(rates, beyond)
			return candidate, err
		}
	}
	return nil, nil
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
func (p *planner) confirmSize(ctx context.Context, d design, slo sim.SLO, seeds int) (*Candidate, error) {
	d.rate = p.traffic.rate
	failed, err := p.strain(ctx, d, slo, seeds)
	grown := failed != nil
	for step := 0; failed != nil && err == nil; step++ {
		short := &d.serve
		if failed.Limit.Side == sim.Prefill {
			short = &d.prefill
		}
		if short.replicas += resizeStep(short.replicas) << (step / 2); d.gpus() > p.MaxGPUs || step == maxResizes {
			return nil, nil
		}
		failed, err = p.strain(ctx, d, slo, seeds)
	}
	for _, g := range d.groups() {
		for step := 0; !grown && err == nil && g.replicas > 1 && step < maxResizes; step++ {
			before := g.replicas
			g.replicas -= resizeStep(before)
			if d.capacity(func(e *entry) float64 { return e.ceiling }) < d.rate {
				g.replicas = before
				break
			}
			if failed, err = p.strain(ctx, d, slo, seeds); failed != nil {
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

// strain runs a design under the given load and its headroom, and returns the first run that misses the SLO.
func (p *planner) strain(ctx context.Context, d design, slo sim.SLO, seeds int) (failed *sim.Result, err error) {
	resolved, err := p.scenario(&d)
	if err != nil {
		return nil, err
	}
	c := resolved.Config
	w := &c.Workload
	c.SLO, w.Rate, w.Schedule = slo, w.Rate*(1+Headroom), slices.Clone(w.Schedule)
	for i := range w.Schedule {
		w.Schedule[i].Rate *= 1 + Headroom
	}
	if p.traffic.replayed {
		if w.Speedup == 0 {
			w.Speedup = 1
		}
		w.Speedup *= 1 + Headroom
	}
	for range seeds {
		if r, err := p.simulate(ctx, c); err != nil || !met(r) {
			return r, err
		}
		c.Seed++
	}
	return nil, nil
}

// setLimits records the highest rate on each seed, and the run that failed just above the first.
func (c *Candidate) setLimits(rates []float64, beyond *sim.Result) {
	c.Confirmed, c.HighestRate = true, trials.Of(rates, func(rate float64) *float64 { return &rate })
	if beyond != nil {
		c.setBinding(beyond)
	}
}
