package trials

import (
	"math"
	"math/rand/v2"
	"testing"

	"moesim/internal/metrics"
	"moesim/study"
)

func of(samples ...float64) *study.Estimate {
	return Of(samples, func(v float64) *float64 { return &v })
}

func TestIntervalsCoverTheMeanAsOftenAsTheySay(t *testing.T) {
	const repeats, mean = 4000, 100.0
	rng, covered := rand.New(rand.NewPCG(1, 2)), 0.0
	for range repeats {
		if e := of(mean+rng.NormFloat64(), mean+rng.NormFloat64(), mean+rng.NormFloat64()); e.Low < mean && mean < e.High {
			covered++
		}
	}
	if share := covered / repeats; math.Abs(share-metrics.Confidence) > 0.01 {
		t.Errorf("%v of the intervals hold the mean", share)
	}
}

func TestDiffer(t *testing.T) {
	for _, c := range []struct {
		name       string
		a, b       *study.Estimate
		modelError float64
		want       bool
	}{
		{"a steady gap shows through seeds that differ", of(10, 20, 40), of(12, 24, 48), 0.1, true},
		{"a gap within the model's error", of(10, 20, 40), of(12, 24, 48), 0.25, false},
		{"a gap within chance", of(10, 10, 10), of(9, 12, 16), 0, false},
		{"one seed", of(10), of(12), 0.1, true},
		{"zeros", of(0, 0), of(0, 0), 0, false},
	} {
		if got := Differ(c.a, c.b, c.modelError); got != c.want || Differ(c.b, c.a, c.modelError) != got {
			t.Errorf("%s: got %v", c.name, got)
		}
	}
}
