package sim

import (
	"time"

	"moesim/sim/engine"
	"moesim/sim/metrics"
	"moesim/workload"
)

// rampShare is the part of an open-loop workload that a steady window leaves out at the start.
const rampShare = 0.1

// A meter measures a run as a benchmark client would.
type meter struct {
	config      *Config
	from, until time.Duration // the window; a steady one finds its ends as the run goes

	requests    Requests
	lastArrival time.Duration

	all     latencies
	classes []latencies
	itl     *metrics.Histogram
	series  *metrics.Series

	// Within the window.
	completed, good       int64
	input, cached, output int64
	slo                   struct{ ttft, tpot, e2e time.Duration } // what one request may take
}

type latencies struct {
	ttft, tpot, e2e *metrics.Histogram
}

func newLatencies() latencies {
	return latencies{metrics.NewHistogram(), metrics.NewHistogram(), metrics.NewHistogram()}
}

func (l *latencies) add(r *Record) {
	l.ttft.Add(r.TTFT, 1)
	l.e2e.Add(r.E2E, 1)
	if r.Output > 1 {
		l.tpot.Add(r.TPOT, 1)
	}
}

func newMeter(c *Config) *meter {
	m := &meter{config: c, from: c.Measure.From.Std(), until: horizon, all: newLatencies(), itl: metrics.NewHistogram(), series: metrics.NewSeries()}
	if c.Measure.Until > 0 {
		m.until = c.Measure.Until.Std()
	}
	if c.Measure.Steady {
		m.from = horizon
	}
	for range c.Workload.Classes {
		m.classes = append(m.classes, newLatencies())
	}
	m.slo.ttft = max(c.SLO.TTFTP50, c.SLO.TTFTP90, c.SLO.TTFTP99).Std()
	m.slo.tpot = max(c.SLO.TPOTP50, c.SLO.TPOTP90, c.SLO.TPOTP99).Std()
	m.slo.e2e = c.SLO.E2EP99.Std()
	return m
}

func (m *meter) measures(now time.Duration) bool { return now > m.from && now <= m.until }

// offered counts a request. A steady window opens once a closed loop has
// replaced its first requests, or a tenth of an open loop's have arrived, and
// closes when the last is sent.
func (m *meter) offered(now time.Duration, stream *workload.Stream, more bool) {
	m.requests.Offered++
	m.lastArrival = now
	if !m.config.Measure.Steady {
		return
	}
	ramped := stream.Progress() >= rampShare
	if load := &m.config.Workload; load.Closed() {
		ramped = m.requests.Offered >= 2*int64(load.Concurrency)
	}
	if ramped {
		m.from = min(m.from, now)
	}
	if !more {
		m.until = now
	}
}

// emitted counts the tokens of a step.
func (m *meter) emitted(now time.Duration, out *engine.Outcome) {
	if out.Tokens == 0 {
		return
	}
	m.series.Sample(metrics.Tokens, now-1, float64(out.Tokens), 1)
	inside := m.measures(now)
	if inside {
		m.output += out.Tokens
	}
	for _, gap := range out.Gaps {
		m.series.Sample(metrics.ITL, now-1, metrics.Milliseconds(gap.Length), float64(gap.Count))
		if inside {
			m.itl.Add(gap.Length, gap.Count)
		}
	}
}

// lost takes back the tokens of a request that failed, as far as the window
// counted them. They are taken to have come evenly since the first.
func (m *meter) lost(tokens int, first, now time.Duration) {
	counted := max(0, min(now, m.until)-max(first-1, m.from))
	m.output = max(0, m.output-int64(float64(counted)/float64(now-first+1)*float64(tokens)))
}

func (m *meter) ended(now time.Duration, r *Record) {
	switch r.Fate {
	case Rejected:
		m.requests.Rejected++
		return
	case Failed:
		m.requests.Failed++
		return
	}
	m.requests.Completed++
	m.series.Sample(metrics.TTFT, r.Arrival+r.TTFT, metrics.Milliseconds(r.TTFT), 1)
	if !m.measures(now) {
		return
	}
	m.completed++
	m.input, m.cached = m.input+int64(r.Input), m.cached+int64(r.Cached)
	m.all.add(r)
	if m.classes != nil {
		m.classes[r.Class].add(r)
	}
	within := func(t, limit time.Duration) bool { return limit == 0 || t <= limit }
	if within(r.TTFT, m.slo.ttft) && within(r.TPOT, m.slo.tpot) && within(r.E2E, m.slo.e2e) {
		m.good++
	}
}
