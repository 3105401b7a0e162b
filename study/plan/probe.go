package plan

import (
	"context"
	"math"
	"time"

	"moesim/sim"
	"moesim/units"
)

const (
	// busyRequests is the requests in flight at which a replica gains little from sharing a queue.
	busyRequests = 512
	// prefillRequests is the least that a short run of a prefill side has.
	prefillRequests = 4000
	// Alone, the two sides of a disaggregated deployment each get a share of the TTFT limits.
	prefillShare, decodeShare = 0.85, 0.5
)

// A probe is a short run of a bracket, at a rate for each replica.
type probe struct {
	*bracket
	rate float64
	// decode answers a prefill side's sessions, whose next turns wait for that. It is otherwise nil.
	decode *bracket
	met    bool
	margin float64 // the worst latency over its limit, or 0 if that did not decide
}

func (p *probe) record() {
	p.probes++
	switch {
	case p.met:
		p.low, p.lowMargin = p.rate, p.margin
	case p.low == 0 && p.rate < giveUpShare*p.ceiling:
		p.high = 0
	default:
		p.high, p.highMargin = max(p.rate/justBelow, p.low), p.margin
	}
}

// lifetime returns the seconds that a request spends in a bracket at its ceiling.
func (e *bracket) lifetime() float64 { return e.load.latency * e.tokens }

// runProbe finds whether a probe meets the SLO. Among few requests a queue may seem to grow
// by chance, so a run that keeps every limit and yet looks overloaded is repeated with more.
func (s *search) runProbe(ctx context.Context, p *probe) error {
	const longer = 3
	r, err := s.try(ctx, s.probeConfig(p, 1), probeAbortShare)
	if r != nil && r.Overloaded && r.SLO.Margin <= 1 && r.Requests.Offered < plentyRequests {
		r, err = s.try(ctx, s.probeConfig(p, longer), probeAbortShare)
	}
	p.met = met(r)
	if p.met || r != nil && !r.Overloaded && r.SLO.Margin > 1 {
		p.margin = r.SLO.Margin
	}
	return err
}

// probeConfig simulates one replica, or a few that share a queue where that matters, for some times the usual length.
func (s *search) probeConfig(p *probe, times int) sim.Config {
	copies := min(math.Ceil(busyRequests/p.load.requests), pooledReplicas, float64(s.MaxGPUs/p.gpus))
	if s.demand > 0 {
		copies = min(copies, math.Ceil(s.demand/p.rate/justBelow))
	}
	d, rate := design{serve: group{p.bracket, int(copies)}, caching: s.caching}, copies*p.rate
	if p.decode != nil {
		const ample = 1.25 // so that it is not the decode side that fails
		d.serve, d.prefill = group{p.decode, int(math.Ceil(ample * rate / p.decode.low))}, d.serve
	}
	c := d.config()
	c.SkipCapacity = true
	slo := s.slo
	requests := shortRun.requests(p.bracket, rate)
	switch p.role {
	case sim.Prefill: // its requests cost little, and its queue needs many to show its tail
		if p.decode == nil {
			requests = max(requests, prefillRequests)
		}
		slo = shareTTFT(sim.SLO{E2EP99: s.slo.E2EP99}, s.slo, prefillShare)
	case sim.Decode:
		slo = shareTTFT(s.slo, s.slo, decodeShare)
	}
	if p.decode != nil { // its TTFT is the whole of it
		slo = shareTTFT(slo, s.slo, 1)
	}
	s.hold(&c, slo)
	requests *= times
	c.Workload = s.traffic.at(c.Workload, rate, requests)
	if c.Workload.HasSessions() {
		c.Measure.Steady = true
	} else {
		window := s.traffic.timedWindow(p.bracket, rate, requests)
		c.Measure.From, c.Measure.Until = window.From, window.Until
	}
	return c
}

func seconds(s float64) units.Duration {
	return units.Duration(time.Duration(s * float64(time.Second)).Round(time.Microsecond))
}

// shareTTFT returns an SLO with a share of another's limits on TTFT.
func shareTTFT(slo, whole sim.SLO, share float64) sim.SLO {
	part := scaled(whole, share)
	slo.TTFTP50, slo.TTFTP90, slo.TTFTP99 = part.TTFTP50, part.TTFTP90, part.TTFTP99
	return slo
}
