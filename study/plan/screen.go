package plan

import (
	"context"
	"math"
	"slices"
	"time"

	"moesim/internal/trials"
	"moesim/sim"
	"moesim/units"
)

const (
	// resolution is how closely short runs bracket a replica's highest rate.
	resolution = 1.03
	// giveUpShare is the share of its ceiling below which a replica is given up.
	giveUpShare = 0.02
	// rampLifetimes is how many request lifetimes a short run leaves unmeasured.
	rampLifetimes = 2
	// busyRequests is the requests in flight at which a replica gains little from sharing a queue.
	busyRequests = 512
	// Alone, the two sides of a disaggregated deployment each get a share of the TTFT limits.
	prefillShare, decodeShare = 0.85, 0.5
	// withinReach is how much dearer than the best a design can look in short runs, and still win in long ones.
	withinReach = 1.15
	// firstDrop is the share of its ceiling that a replica is first tried at. Ceilings ignore queueing, so few are reached.
	firstDrop = 0.88
	// justBelow keeps a rate that failed from being tried again.
	justBelow = 1.001
	// probesAhead is how many unsettled designs of each category are probed at once.
	probesAhead = 2
)

// A bracket is a replica spec in one search, with what is known of the highest rate
// at which one replica meets the SLO.
type bracket struct {
	*replicaSpec
	load      load    // at its ceiling
	ceiling   float64 // likewise
	low, high float64 // it met the SLO at low, and cannot above high
	probes    int
}

func proven(e *bracket) float64   { return e.low }
func possible(e *bracket) float64 { return e.high }

// A category asks for the cheapest few of some designs.
type category struct {
	top    int
	admits func(*design) bool
}

func anyDesign(top int) category { return category{top, func(*design) bool { return true }} }

// A search narrows the brackets' rates until the winners of its categories are
// known. It is best-first: a bracket is simulated only while, at the highest
// rate that it could still have, it would be part of a winner.
type search struct {
	*planner
	slo        sim.SLO
	demand     float64
	brackets   []*bracket
	categories []category
}

// newSearch enters each layout with each choice of batch limits. Of its backends
// and tunings it takes the one with the highest ceiling, since those change only
// the time of a step, which the ceiling has measured.
func (p *planner) newSearch(slo sim.SLO, categories []category) *search {
	type class struct {
		*gpuType
		role   sim.Role
		name   string
		limits int
	}
	s, index := &search{planner: p, slo: slo, demand: p.traffic.rate, categories: categories}, map[class]int{}
	for _, replicaSpec := range p.specs {
		e := newBracket(replicaSpec, slo)
		key := class{e.gpuType, e.role, e.name(), e.limits}
		if i, known := index[key]; !known {
			index[key], s.brackets = len(s.brackets), append(s.brackets, e)
		} else if e.ceiling > noticeable*s.brackets[i].ceiling {
			s.brackets[i] = e
		}
	}
	return s
}

// tighter returns a search for the one cheapest design under a lower limit on
// TPOT. What failed before still fails, and prefill sides are as they were.
func (s *search) tighter(slo sim.SLO) *search {
	next := s.newSearch(slo, []category{anyDesign(1)})
	next.demand = s.demand
	for i, e := range next.brackets { // both searches enter the same classes in the same order
		if old := s.brackets[i]; e.role == sim.Prefill {
			*e = *old
		} else if old.probes > 0 {
			e.high = min(e.high, old.high)
		}
	}
	return next
}

func newBracket(s *replicaSpec, slo sim.SLO) *bracket {
	ceiling := s.ceiling(slo)
	return &bracket{replicaSpec: s, load: s.best(slo), ceiling: ceiling, high: ceiling}
}

// A probe is a short run of a bracket, at a rate for each replica.
type probe struct {
	*bracket
	rate float64
	met  bool
}

// run probes until the categories are settled or the budget of runs is spent, which it reports.
func (s *search) run(ctx context.Context, budget int, done func()) (settled bool, err error) {
	for budget > 0 {
		probes := s.nextProbes()
		if len(probes) == 0 {
			return true, nil
		}
		err := trials.Each(ctx, len(probes), func(ctx context.Context, i int) error {
			defer done()
			r, err := s.try(ctx, s.probeConfig(&probes[i]))
			probes[i].met = met(r)
			return err
		})
		if err != nil {
			return false, err
		}
		for _, p := range probes {
			p.record()
		}
		budget -= len(probes)
	}
	return false, nil
}

func (p *probe) record() {
	p.probes++
	switch {
	case p.met:
		p.low = p.rate
	case p.low == 0 && p.rate < giveUpShare*p.ceiling:
		p.high = 0
	default:
		p.high = max(p.rate/justBelow, p.low)
	}
}

// leaders returns the designs that take a category's places, one for each layout.
func (c category) leaders(designs []design, top int) (leaders []design) {
	for _, d := range designs {
		if len(leaders) == top {
			break
		}
		if c.admits(&d) && !slices.ContainsFunc(leaders, d.sameLayout) {
			leaders = append(leaders, d)
		}
	}
	return leaders
}

func (d *design) sameLayout(other design) bool {
	return d.serve.gpuType == other.serve.gpuType && d.serve.name() == other.serve.name() && d.prefill.bracket == other.prefill.bracket
}

func (s *search) nextProbes() (probes []probe) {
	designs := sizer{s.demand, s.MaxGPUs, possible}.designs(s.brackets)
	for _, c := range s.categories {
		unsettled := 0
		for place, d := range c.leaders(designs, c.top+probesAhead-1) {
			if unsettled == probesAhead || place >= c.top && unsettled == 0 {
				break
			}
			wanted := s.probesOf(&d)
			for _, p := range wanted {
				if !slices.ContainsFunc(probes, func(other probe) bool { return other.bracket == p.bracket }) {
					probes = append(probes, p)
				}
			}
			unsettled += min(len(wanted), 1)
		}
	}
	return probes
}

// probesOf returns a probe for each side that has yet to show that it carries its part of a design's rate.
func (s *search) probesOf(d *design) (probes []probe) {
	for _, g := range d.groups() {
		need := d.rate / float64(g.replicas)
		if g.low >= need || s.demand == 0 && g.low*resolution >= need {
			continue
		}
		// Steps down from the ceiling lengthen until one meets the SLO, and then bisect.
		rate := g.high * math.Pow(firstDrop, float64(int(1)<<min(g.probes, 3)))
		if g.low > 0 {
			rate = math.Sqrt(g.low * g.high)
		}
		if rate > need || rate*resolution > need && s.demand > 0 {
			rate = need
		}
		probes = append(probes, probe{bracket: g.bracket, rate: rate})
	}
	return probes
}

// finalists returns the winners of all categories, at the rates that they have shown.
func (s *search) finalists() (finalists []design) {
	designs := sizer{s.demand, s.MaxGPUs, proven}.designs(s.brackets)
	for _, c := range s.categories {
		for _, d := range c.leaders(designs, c.top) {
			d.farBehind = d.cost() > withinReach*designs[0].cost()
			if !slices.Contains(finalists, d) {
				finalists = append(finalists, d)
			}
		}
	}
	return finalists
}

// lifetime returns the seconds that a request spends in a bracket at its ceiling.
func (e *bracket) lifetime() float64 { return e.load.latency * e.tokens }

// probeConfig simulates one replica, or a few that share a queue where that matters.
func (s *search) probeConfig(p *probe) sim.Config {
	copies := min(math.Ceil(busyRequests/p.load.requests), pooledReplicas, float64(s.MaxGPUs/p.gpus()))
	if s.demand > 0 {
		copies = min(copies, math.Ceil(s.demand/p.rate))
	}
	c, rate := p.base.Config, copies*p.rate
	c.Serve, c.SLO, c.SkipCapacity = p.side, s.slo, true
	c.Serve.Layout.Replicas = int(copies)
	requests := shortRun.requests(p.bracket, rate)
	if p.role == sim.Prefill { // a queue needs time to reach the limit
		requests = max(requests, int(shortRun.lifetimes*min(p.limit(s.slo)*rate, float64(shortRun.usual))))
	}
	c.Workload = s.traffic.at(c.Workload, rate, requests)
	span := float64(c.Workload.Requests) / rate
	c.Measure = sim.Measure{From: seconds(min(rampLifetimes*p.lifetime(), span/3))}
	if c.Workload.Requests == requests { // those of a shorter trace might all end after the last arrives
		c.Measure.Until = seconds(span)
	}
	switch p.role {
	case sim.Prefill:
		c.Measure.Phase, c.SLO = sim.PrefillOnly, shareTTFT(sim.SLO{E2EP99: s.slo.E2EP99}, s.slo, prefillShare)
		c.Serve.Engine.DraftTokens, c.Serve.Engine.Acceptance = 0, nil
	case sim.Decode:
		c.Measure.Phase, c.SLO = sim.DecodeOnly, shareTTFT(s.slo, s.slo, decodeShare)
	}
	return c
}

func seconds(s float64) units.Duration { return units.Duration(s * float64(time.Second)) }

// shareTTFT returns an SLO with a share of another's limits on TTFT.
func shareTTFT(slo, whole sim.SLO, share float64) sim.SLO {
	part := func(limit units.Duration) units.Duration { return units.Duration(share * float64(limit)) }
	slo.TTFTP50, slo.TTFTP90, slo.TTFTP99 = part(whole.TTFTP50), part(whole.TTFTP90), part(whole.TTFTP99)
	return slo
}
