package workload

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"gonum.org/v1/gonum/stat/distuv"

	"moesim/units"
)

// percentiles are the 10th, 50th, 90th and 99th of a distribution, or 0 where they are not given.
type percentiles [4]float64

var (
	percentileNames = [4]string{"p10", "p50", "p90", "p99"}
	// percentileScores are those of the standard normal distribution.
	percentileScores = percentiles{-1.2815515655446004, 0, 1.2815515655446004, 2.3263478740408408}
)

// check records a fault unless the median is given, and the others rise through it.
func (q percentiles) check(p *problems, key string) {
	last := -1
	for i, value := range q {
		if value == 0 {
			continue
		}
		if last >= 0 && value < q[last] {
			p.add(fault(key, "%s is below %s", percentileNames[i], percentileNames[last]).Try("give percentiles that rise"))
		}
		last = i
	}
	if last >= 0 && q[1] == 0 {
		p.add(fault(key, "percentiles need p50 above 0"))
	}
}

// A measured distribution passes through its percentiles. Between two of them it
// is log-normal, and beyond the outer ones it goes on as it was. Measured traffic
// has tails that no single log-normal fits.
type measured struct {
	scores, logs []float64
	rng          *rand.Rand
}

func (q percentiles) shape(src rand.Source) measured {
	m := measured{rng: rand.New(src)}
	for i, value := range q {
		if value > 0 {
			m.scores, m.logs = append(m.scores, percentileScores[i]), append(m.logs, math.Log(value))
		}
	}
	return m
}

// along returns the value at x of the line through the points, whose xs do not fall.
func along(xs, ys []float64, x float64) float64 {
	if len(xs) == 1 {
		return ys[0]
	}
	i, _ := slices.BinarySearch(xs[1:len(xs)-1], x)
	return ys[i] + (ys[i+1]-ys[i])*(x-xs[i])/max(xs[i+1]-xs[i], 1e-12)
}

func (m measured) atScore(z float64) float64  { return math.Exp(along(m.scores, m.logs, z)) }
func (m measured) Rand() float64              { return m.atScore(m.rng.NormFloat64()) }
func (m measured) Quantile(p float64) float64 { return m.atScore(distuv.UnitNormal.Quantile(p)) }

func (m measured) Survival(x float64) float64 {
	if len(m.logs) == 1 {
		return float64(count(math.Log(x) < m.logs[0]))
	}
	return distuv.UnitNormal.Survival(along(m.logs, m.scores, math.Log(x)))
}

// A Pause is a distribution of times, given by its percentiles. With only P50 it is fixed, and the zero value is no pause.
type Pause struct {
	P10 units.Duration `toml:"p10" help:"10th percentile"`
	P50 units.Duration `toml:"p50" help:"Median, or alone the fixed time"`
	P90 units.Duration `toml:"p90" help:"90th percentile"`
	P99 units.Duration `toml:"p99" help:"99th percentile"`
}

// UnmarshalText reads a fixed time, such as "5s".
func (p *Pause) UnmarshalText(text []byte) error {
	*p = Pause{}
	return p.P50.UnmarshalText(text)
}

func (p Pause) percentiles() percentiles {
	return percentiles{float64(p.P10), float64(p.P50), float64(p.P90), float64(p.P99)}
}

// longestPause cuts off the far tail, so that sums of pauses stay within range.
const longestPause = 30 * 24 * time.Hour

// pause draws a time from a shape in nanoseconds.
func (m measured) pause() time.Duration {
	if m.logs == nil {
		return 0
	}
	return time.Duration(math.Round(min(m.Rand(), float64(longestPause))))
}
