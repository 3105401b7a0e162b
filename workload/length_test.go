package workload

import (
	"math"
	"testing"

	"gonum.org/v1/gonum/stat"

	"moesim/input"
)

var shortLengths = map[string]Length{
	"1024": Fixed(1024), " 1K ": Fixed(1024), "1.5k": Fixed(1536), "64 tokens": Fixed(64),
	"819..1024": Uniform(819, 1024), "819 - 1k": Uniform(819, 1024), "1..4k": Uniform(1, 4096),
	// Refused:
	"": {}, "0": {}, "-5": {}, "1.5": {}, "1,024": {}, "9..3": {}, "1-4k": {}, "0..8": {}, "99999k": {}, "NaN": {},
}

func TestShortLengths(t *testing.T) {
	for text, want := range shortLengths {
		var got Length
		if err := got.UnmarshalText([]byte(text)); got != want || input.IsProblem(err) != (want == Length{}) {
			t.Errorf("%q: got %+v, %v; want %+v", text, got, err, want)
		}
	}
}

func FuzzLength(f *testing.F) {
	for text := range shortLengths {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var l Length
		if l.UnmarshalText([]byte(text)) != nil {
			return
		}
		if err := (Config{Requests: 1, Concurrency: 1, Input: l, Output: l}).Validate(); err != nil {
			t.Fatal(err)
		}
	})
}

func TestLengthsMatchClosedForms(t *testing.T) {
	for _, c := range []struct {
		length       Length
		mean, stdDev float64
		greatest     int
	}{
		{Length{Value: 7}, 7, 0, 7},
		{Length{Min: 1, Max: 6}, 3.5, math.Sqrt(35.0 / 12), 6},
		{Length{Dist: normal, Mean: 1000, Sigma: 100}, 1000, 100, 1372},
		{Length{Dist: exponential, Mean: 500}, 500, 500, 4605},
		{Length{Dist: lognormal, Mean: 2000, Sigma: 0.5}, 2000, 2000 * math.Sqrt(math.Expm1(0.25)), 11332},
		{Length{Dist: lognormal, Median: 100, Sigma: 0.5}, 100 * math.Exp(0.125), 60.4, 642},
		{Length{Dist: exponential, Mean: 500, Max: 500}, 500 * (1 - 1/math.E), 500 * math.Sqrt(1-2/math.E-math.Exp(-2)), 500},
	} {
		var draws []float64
		for _, r := range collect(t, Config{Requests: 50_000, Concurrency: 1, Input: c.length, Output: Fixed(1)}) {
			draws = append(draws, float64(r.Input))
		}
		mean, stdDev := stat.MeanStdDev(draws, nil)
		if !near(mean, c.mean, 0.02) || !near(stdDev, c.stdDev, 0.03) {
			t.Errorf("%+v: drew %.1f ± %.1f, want %.1f ± %.1f", c.length, mean, stdDev, c.mean, c.stdDev)
		}
		if !near(c.length.Average(), c.mean, 1e-3) || c.length.Greatest() != c.greatest {
			t.Errorf("%+v: average %v and greatest %d", c.length, c.length.Average(), c.length.Greatest())
		}
	}
}
