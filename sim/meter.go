package sim

import (
	"math"
	"time"

	"moesim/internal/metrics"
	"moesim/sim/internal/scheduler"
)

// A meter measures a run as a benchmark client would. It starts by measuring
// everything; a window that opens later discards what came before.
type meter struct {
	config   *Config
	requests Requests // of the whole run, like all before the window
	series   *metrics.Series

	lastArrival, longestQueue time.Duration
	completedByLastArrival    int64

	// The window. Tokens count if they come within its times. A steady window
	// takes the requests from firstID up to endID, whenever they end; any other
	// takes those that end within it.
	from, until    time.Duration
	firstID, endID int64
	tally
}

// A tally is what was measured within the window.
type tally struct {
	classTally // of all requests
	classes    []classTally
	itl        *metrics.Histogram

	input, cached, output int64
}

// A classTally is what became of the requests of one class, or of all.
type classTally struct {
	latencies
	ended, completed, good, preemptions int64
	queuedMS                            float64 // summed over requests
	caches                              cacheTally
}

func (t *classTally) count(r *Record, slo *SLO) {
	t.ended++
	if r.Fate != Completed {
		return
	}
	t.completed++
	t.preemptions += int64(r.Preemptions)
	t.queuedMS += metrics.Milliseconds(r.Queue)
	t.add(r)
	if r.keptWithin(slo) {
		t.good++
	}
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

func (l *latencies) named(name string) ClassResult {
	return ClassResult{Name: name, TTFT: l.ttft.Distribution(), TPOT: l.tpot.Distribution(), E2E: l.e2e.Distribution()}
}

func newMeter(c *Config) *meter {
	m := &meter{config: c, until: horizon, endID: math.MaxInt64, series: metrics.NewSeries()}
	m.restart(c.Measure.From.Std())
	if c.Measure.Until > 0 {
		m.until = c.Measure.Until.Std()
	}
	return m
}

// restart forgets what was measured, and measures from a time and from the next request.
func (m *meter) restart(from time.Duration) {
	m.from, m.firstID = from, m.requests.Offered
	m.tally = tally{classTally: classTally{latencies: newLatencies()}, itl: metrics.NewHistogram()}
	for range m.config.Workload.Classes {
		m.classes = append(m.classes, classTally{latencies: newLatencies()})
	}
}

func (m *meter) covers(now time.Duration) bool { return now > m.from && now <= m.until }

// takes reports whether a request that ends now is measured.
func (m *meter) takes(now time.Duration, r *Record) bool {
	if m.config.Measure.timed() {
		return m.covers(now)
	}
	return r.ID >= m.firstID && r.ID < m.endID
}

// offered counts a request that is sent.
func (m *meter) offered(now time.Duration) {
	m.requests.Offered++
	m.series.Sample(metrics.Arrivals, now, 1, 1)
	m.lastArrival, m.completedByLastArrival = now, m.requests.Completed
}

// emitted counts the tokens of steps that ended evenly from one time to another, on one side of the window's bounds.
func (m *meter) emitted(first, last time.Duration, out *scheduler.Outcome) {
	m.series.Spread(metrics.Tokens, first-1, last-1, float64(out.Tokens), 1)
	inside := m.covers(last)
	if inside {
		m.output += out.Tokens
	}
	for _, gap := range out.Gaps {
		m.series.Spread(metrics.ITL, first-1, last-1, metrics.Milliseconds(gap.Length), float64(gap.Count))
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

// record counts a request that has ended.
func (m *meter) record(now time.Duration, r *Record) {
	switch r.Fate {
	case Rejected:
		m.requests.Rejected++
		if r.Input+r.Output > m.config.Model.MaxContext {
			m.requests.TooLong++
		}
	case Failed:
		m.requests.Failed++
	case Completed:
		m.requests.Completed++
		m.longestQueue = max(m.longestQueue, r.Queue)
		m.series.Sample(metrics.TTFT, r.Arrival+r.TTFT, metrics.Milliseconds(r.TTFT), 1)
	}
	if !m.takes(now, r) {
		return
	}
	slo := m.config.SLOOf(r.Class)
	m.count(r, slo)
	if m.classes != nil {
		m.classes[r.Class].count(r, slo)
	}
	if r.Fate == Completed {
		m.caches.add(r)
		m.input, m.cached = m.input+int64(r.Input), m.cached+int64(r.Cached)
	}
}
