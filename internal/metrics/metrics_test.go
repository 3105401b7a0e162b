package metrics_test

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"moesim/internal/metrics"
	"moesim/units"
)

func near(t *testing.T, what string, got, want, share float64) {
	t.Helper()
	if !(math.Abs(got-want) <= share*want) {
		t.Errorf("%s is %g, want %g", what, got, want)
	}
}

func TestPercentilesMatchASortedList(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for _, n := range []int{1, 2, 3, 10, 101, 5000} {
		h := metrics.NewHistogram()
		var sorted []float64
		var sum float64
		for range n {
			latency, count := time.Duration(3e5*math.Exp(18*rng.Float64())), 1+rng.IntN(3) // 0.3 ms to 5 hours
			h.Add(latency, count)
			ms := float64(latency) / 1e6
			sorted, sum = append(sorted, slices.Repeat([]float64{ms}, count)...), sum+ms*float64(count)
		}
		slices.Sort(sorted)
		d, last := h.Distribution(), len(sorted)-1
		for p, got := range map[float64]float64{0: d.Percentile(0), 50: *d.P50, 90: *d.P90, 99: *d.P99, 99.9: *d.P999, 100: d.Percentile(100)} {
			index, fraction := math.Modf(float64(last) * p / 100)
			near(t, fmt.Sprintf("p%g of %d", p, n), got, (1-fraction)*sorted[int(index)]+fraction*sorted[min(int(index)+1, last)], 0.001)
		}
		near(t, "the mean", *d.Mean, sum/float64(len(sorted)), 1e-12)
		near(t, "the greatest", *d.Max, sorted[last], 0)
		near(t, "the count", float64(d.Count), float64(len(sorted)), 0)
	}
}

func TestExtremeLatencies(t *testing.T) {
	h := metrics.NewHistogram()
	h.Add(0, 1)
	h.Add(metrics.Horizon, 1)
	d := h.Distribution()
	near(t, "the median", *d.P50, metrics.Milliseconds(metrics.Horizon)/2, 0.001)
}

func TestNoSamplesGiveNull(t *testing.T) {
	const want = `{"mean":null,"p50":null,"p90":null,"p99":null,"p999":null,"max":null,"count":0}`
	if got, err := json.Marshal(metrics.NewHistogram().Distribution()); string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestWhatARankDoesNotSpendIsWaitOrNoWork(t *testing.T) {
	spent := metrics.Accounts{metrics.Attention: 10, metrics.Experts: 20, metrics.Communication: 5, metrics.Padding: 3, metrics.Host: 2}
	want := metrics.Shares{Attention: 0.1, Experts: 0.2, Communication: 0.05, Padding: 0.03, Host: 0.02, Wait: 0.35, NoWork: 0.25}
	if got := spent.Shares(75, 0, 100); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	want = metrics.Shares{Attention: 0.05, Experts: 0.1, Communication: 0.025, Padding: 0.015, Host: 0.01, Wait: 0.175, NoWork: 0.125, Down: 0.5}
	if got := spent.Shares(75, 100, 200); got != want {
		t.Errorf("with an outage, got %+v, want %+v", got, want)
	}
	if got := (metrics.Accounts{}).Shares(0, 0, 0); got != (metrics.Shares{NoWork: 1}) {
		t.Errorf("an empty run gives %+v", got)
	}
}

// A level that rises with time has the middle of each stretch as its mean, however often buckets merge.
func TestSeriesKeepsMeansAndTotals(t *testing.T) {
	for _, tick := range []time.Duration{10 * time.Microsecond, time.Millisecond, time.Minute} {
		const ticks = 50_000
		s := metrics.NewSeries()
		for i := range time.Duration(ticks) {
			s.Hold(i*tick, (i+1)*tick, float64(i)+0.5, 7, 0.25)
			s.Sample(metrics.Tokens, i*tick, 3, 1)
			s.Sample(metrics.ITL, i*tick, 10, 1)
			s.Sample(metrics.ITL, i*tick, 20, 3)
		}
		points := s.Points()
		if len(points) < 128 || len(points) > 256 {
			t.Errorf("%d points", len(points))
		}
		var start, tokens float64
		for _, p := range points {
			near(t, "the rising level", p.Queued, p.Seconds/tick.Seconds(), 0.001)
			near(t, "the steady levels", p.Running*p.KVUse, 1.75, 1e-9)
			near(t, "the weighted mean", *p.ITL, 17.5, 1e-9)
			length := 2 * (p.Seconds - start)
			start, tokens = start+length, tokens+p.OutputTokensPerS*length
		}
		near(t, "the length in microseconds", 1e6*start, float64(units.ToMicros(ticks*tick)), 1e-6)
		near(t, "the tokens", tokens, 3*ticks, 1e-6)
	}
}
