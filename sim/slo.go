package sim

import (
	"slices"
	"time"

	"moesim/internal/metrics"
	"moesim/units"
	"moesim/workload"
)

// SLO holds limits on latency. Zero means no limit.
type SLO = workload.SLO

// SLOOf returns the limits that a class of requests is held to.
func (c *Config) SLOOf(class int) *SLO {
	if classes := c.Workload.Classes; classes != nil && classes[class].SLO != (SLO{}) {
		return &classes[class].SLO
	}
	return &c.SLO
}

// JudgedByClass reports whether some class has an SLO of its own.
func (c *Config) JudgedByClass() bool {
	return slices.ContainsFunc(c.Workload.Classes, func(k workload.Class) bool { return k.SLO != SLO{} })
}

// keptWithin reports whether one request kept within the loosest limit on each latency.
func (r *Record) keptWithin(slo *SLO) bool {
	within := func(t time.Duration, limit units.Duration) bool { return limit == 0 || t <= limit.Std() }
	return within(r.TTFT, max(slo.TTFTP50, slo.TTFTP90, slo.TTFTP99)) &&
		within(r.TPOT, max(slo.TPOTP50, slo.TPOTP90, slo.TPOTP99)) && within(r.E2E, slo.E2EP99)
}

// addClasses adds each class's figures, and holds the run against its SLOs. Where
// classes have their own, each is judged apart, and the run meets its SLO if all do.
func (s *simulation) addClasses(r *Result) {
	m := s.meter
	for i := range m.classes {
		t := &m.classes[i]
		class := t.named(s.Workload.Classes[i].Name)
		class.ClassLoad = &ClassLoad{
			Priority: s.Workload.Classes[i].Priority, RequestsPerS: ratio(t.completed, s.servingSeconds(r.DurationS)),
			MeanQueueMS: ratio(t.queuedMS, t.completed), Preemptions: t.preemptions, Lost: t.ended - t.completed,
		}
		if slo := s.SLOOf(i); *slo != (SLO{}) && (t.ended > 0 || s.Workload.Trace == "") {
			class.SLO = s.attainment(t, r, float64(class.Lost)/float64(max(t.ended, 1)), slo, &class)
			// A class that goes first can keep its latency while the others' backlog grows.
			class.SLO.settle(r, t.ended, r.Overloaded && s.Serve.Engine.Rank(1) == 0)
		}
		r.Classes = append(r.Classes, class)
	}
	switch {
	case s.JudgedByClass():
		r.SLO = s.attainment(&m.classTally, r, r.Requests.Lost(), &SLO{}, &ClassResult{})
		for _, class := range r.Classes {
			if a := class.SLO; a != nil && a.Margin > r.SLO.Margin {
				r.SLO.Margin, r.SLO.Binding, r.SLO.Class = a.Margin, a.Binding, class.Name
			}
		}
	case s.SLO != SLO{}:
		r.SLO = s.attainment(&m.classTally, r, r.Requests.Lost(), &s.SLO, &ClassResult{TTFT: r.TTFT, TPOT: r.TPOT, E2E: r.E2E})
	default:
		return
	}
	r.SLO.settle(r, m.ended, r.Overloaded)
}

// attainment holds some requests' latencies against an SLO. Gaps between tokens are
// those of all requests, since a batch shares them. lost is the share that were rejected or failed.
func (s *simulation) attainment(t *classTally, r *Result, lost float64, slo *SLO, of *ClassResult) *Attainment {
	a := &Attainment{GoodputPerS: ratio(t.good, s.servingSeconds(r.DurationS)), GoodFraction: ratio(t.good, t.ended), lost: lost}
	figures := map[string]*float64{
		"ttft_p50": of.TTFT.P50, "ttft_p90": of.TTFT.P90, "ttft_p99": of.TTFT.P99,
		"tpot_p50": of.TPOT.P50, "tpot_p90": of.TPOT.P90, "tpot_p99": of.TPOT.P99,
		"itl_p99": r.ITL.P99, "e2e_p99": of.E2E.P99,
	}
	for _, limit := range slo.Limits() {
		figure := figures[limit.Key]
		if *limit.Value == 0 || figure == nil {
			continue
		}
		if margin := *figure / metrics.Milliseconds(limit.Value.Std()); margin > a.Margin {
			a.Margin, a.Binding = margin, limit.Key
		}
	}
	return a
}

// settle gives the verdict on so many requests.
func (a *Attainment) settle(r *Result, ended int64, overloaded bool) {
	a.Misses = []Miss{}
	miss := func(when bool, reason Miss) {
		if when {
			a.Misses = append(a.Misses, reason)
		}
	}
	miss(overloaded, MissedOverloaded)
	miss(a.lost > TailShare, MissedLost) // such a request has no latency, and misses every limit
	miss(a.Margin > 1, MissedLatency)
	miss(r.Window.Unsteady == TooFewRequests || ended == 0, MissedTooShort)
	a.Met = len(a.Misses) == 0
}
