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
	// hopeless is the share of its ceiling below which a replica is given up.
	hopeless = 0.02
	// rampLifetimes is how many request lifetimes a short run leaves unmeasured.
	rampLifetimes = 2
	// busyRequests is the requests in flight at which a replica gains little from sharing a queue.
	busyRequests = 512
	// Alone, the two sides of a disaggregated deployment each get a share of the TTFT limits.
	prefillShare, decodeShare = 0.85, 0.5
	// contention is how much dearer than the best a design can look in short runs, and still win in long ones.
	contention = 1.15
	// probesAhead is how many unsettled designs of each contest are probed at once.
	probesAhead = 2
)

// An entry is a shape in one search, with what is known of the highest rate
// at which one replica meets the SLO.
type entry struct {
	*shape
	load      load    // at its ceiling
	ceiling   float64 // likewise
	low, high float64 // it met the SLO at low, and cannot above high
	probes    int
}

func proven(e *entry) float64   { return e.low }
func possible(e *entry) float64 { return e.high }

// A contest asks for the cheapest few of some designs.
type contest struct {
	places int
	admits func(*design) bool
}

func anyDesign(places int) contest { return contest{places, func(*design) bool { return true }} }

// A search narrows the entries' rates until the winners of its contests are
// known. It is best-first: an entry is simulated only while, at the highest
// rate that it could still have, it would be part of a winner.
type search struct {
	*planner
	slo      sim.SLO
	demand   float64
	entries  []*entry
	contests []contest
}

// newSearch enters each layout with each choice of batch limits. Of its backends
// and tunings it takes the one with the highest ceiling, since those change only
// the time of a step, which the ceiling has measured.
func (p *planner) newSearch(slo sim.SLO, contests []contest) *search {
	type class struct {
		*market
		role   sim.Role
		name   string
		limits int
	}
	s, index := &search{planner: p, slo: slo, demand: p.traffic.rate, contests: contests}, map[class]int{}
	for _, shape := range p.shapes {
		e := newEntry(shape, slo)
		key := class{e.market, e.role, e.name(), e.limits}
		if i, known := index[key]; !known {
			index[key], s.entries = len(s.entries), append(s.entries, e)
		} else if e.ceiling > noticeable*s.entries[i].ceiling {
			s.entries[i] = e
		}
	}
	return s
}

// tighter returns a search for the one cheapest design under a lower limit on
// TPOT. What failed before still fails, and prefill sides are as they were.
func (s *search) tighter(slo sim.SLO) *search {
	next := s.newSearch(slo, []contest{anyDesign(1)})
	next.demand = s.demand
	for i, e := range next.entries { // both searches enter the same classes in the same order
		if old := s.entries[i]; e.role == sim.Prefill {
			*e = *old
		} else if old.probes > 0 {
			e.high = min(e.high, old.high)
		}
	}
	return next
}

func newEntry(s *shape, slo sim.SLO) *entry {
	ceiling := s.ceiling(slo)
	return &entry{shape: s, load: s.best(slo), ceiling: ceiling, high: ceiling}
}

// A probe is a short run of an entry, at a rate for each replica.
type probe struct {
	*entry
	rate float64
	met  bool
}

// run probes until the contests are settled or the budget of runs is spent, which it reports.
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
	switch p.probes++; {
	case p.met:
		p.low = p.rate
	case p.low == 0 && p.rate < hopeless*p.ceiling:
		p.high = 0
	default:
		p.high = max(p.rate/1.001, p.low)
	}
}

// leaders returns the designs that take a contest's places, one for each layout.
func (c contest) leaders(designs []design, places int) (leaders []design) {
	for _, d := range designs {
		if len(leaders) == places {
			break
		}
		if c.admits(&d) && !slices.ContainsFunc(leaders, d.sameLayout) {
			leaders = append(leaders, d)
		}
	}
	return leaders
}

func (d *design) sameLayout(other design) bool {
	return d.serve.market == other.serve.market && d.serve.name() == other.serve.name() && d.prefill.entry == other.prefill.entry
}

func (s *search) nextProbes() (probes []probe) {
	designs := composer{s.demand, s.MaxGPUs, possible}.designs(s.entries)
	for _, c := range s.contests {
		unsettled := 0
		for place, d := range c.leaders(designs, c.places+probesAhead-1) {
			if unsettled == probesAhead || place >= c.places && unsettled == 0 {
				break
			}
			wanted := s.probesOf(&d)
			for _, p := range wanted {
				if !slices.ContainsFunc(probes, func(other probe) bool { return other.entry == p.entry }) {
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
		rate := g.high * math.Pow(0.88, float64(int(1)<<min(g.probes, 3)))
		if g.low > 0 {
			rate = math.Sqrt(g.low * g.high)
		}
		if rate > need || rate*resolution > need && s.demand > 0 {
			rate = need
		}
		probes = append(probes, probe{entry: g.entry, rate: rate})
	}
	return probes
}

// finalists returns the winners of all contests, at the rates that they have shown.
func (s *search) finalists() (finalists []design) {
	designs := composer{s.demand, s.MaxGPUs, proven}.designs(s.entries)
	for _, c := range s.contests {
		for _, d := range c.leaders(designs, c.places) {
			if d.outsider = d.cost() > contention*designs[0].cost(); !slices.Contains(finalists, d) {
				finalists = append(finalists, d)
			}
		}
	}
	return finalists
}

// lifetime returns the seconds that a request spends in an entry at its ceiling.
func (e *entry) lifetime() float64 { return e.load.latency * e.tokens }

// probeConfig simulates one replica, or a few that share a queue where that matters.
func (s *search) probeConfig(p *probe) sim.Config {
	copies := min(math.Ceil(busyRequests/p.load.requests), pooledReplicas, float64(s.MaxGPUs/p.gpus()))
	if s.demand > 0 {
		copies = min(copies, math.Ceil(s.demand/p.rate))
	}
	c, rate := p.base.Config, copies*p.rate
	c.Serve, c.SLO, c.SkipCapacity = p.side, s.slo, true
	c.Serve.Layout.Replicas = int(copies)
	requests := shortRun.requests(p.entry, rate)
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
