package metrics

import (
	"math"
	"time"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"
)

// MinBatches is the fewest batches that give an interval. At twice as many, neighbours merge.
const MinBatches = 10

// Batches estimates how precise a run's figures are, by the method of batch
// means: stretches that are long beside a request's life are nearly independent,
// though successive requests are not.
type Batches struct {
	size    int64 // requests in a batch
	done    []*batch
	current *batch
}

type batch struct {
	requests, tokens int64
	from, until      time.Duration
	ttft, tpot       coarseHistogram
}

// NewBatches starts at a time, with batches of the given number of requests.
func NewBatches(now time.Duration, requests int64) *Batches {
	return &Batches{size: requests, current: &batch{from: now}}
}

// Add records a request that has ended, and reports whether that completed a
// batch. tpot is 0 for a request that has none.
func (b *Batches) Add(now, ttft, tpot time.Duration, tokens int) bool {
	c := b.current
	c.requests++
	c.tokens += int64(tokens)
	c.ttft.add(ttft)
	if tpot > 0 {
		c.tpot.add(tpot)
	}
	if c.requests < b.size {
		return false
	}
	c.until = now
	b.done, b.current = append(b.done, c), &batch{from: now}
	if len(b.done) == 2*MinBatches {
		for i := range MinBatches {
			b.done[2*i].merge(b.done[2*i+1])
			b.done[i] = b.done[2*i]
		}
		b.done, b.size = b.done[:MinBatches], 2*b.size
	}
	return true
}

func (b *batch) merge(next *batch) {
	b.requests, b.tokens, b.until = b.requests+next.requests, b.tokens+next.tokens, next.until
	b.ttft.merge(&next.ttft)
	b.tpot.merge(&next.tpot)
}

// Precision holds half-widths of 95% intervals, as fractions of their figures.
type Precision struct {
	Throughput float64 `json:"throughput"`
	TPOTP50    float64 `json:"tpot_p50"`
	TPOTP99    float64 `json:"tpot_p99"`
	TTFTP99    float64 `json:"ttft_p99"`
}

// Within reports whether each half-width is at most that of a goal.
func (p *Precision) Within(goal Precision) bool {
	return p != nil && p.Throughput <= goal.Throughput && p.TPOTP50 <= goal.TPOTP50 &&
		p.TPOTP99 <= goal.TPOTP99 && p.TTFTP99 <= goal.TTFTP99
}

// Precision returns nil until there are [MinBatches].
func (b *Batches) Precision() *Precision {
	if len(b.done) < MinBatches {
		return nil
	}
	var secondsPerToken []float64
	var ttft, tpot []*coarseHistogram
	for _, one := range b.done {
		secondsPerToken = append(secondsPerToken, (one.until-one.from).Seconds()/float64(one.tokens))
		ttft, tpot = append(ttft, &one.ttft), append(tpot, &one.tpot)
	}
	mean, half := Interval(secondsPerToken)
	return &Precision{
		Throughput: half / max(mean, math.SmallestNonzeroFloat64),
		TPOTP50:    quantilePrecision(tpot, 0.5), TPOTP99: quantilePrecision(tpot, 0.99), TTFTP99: quantilePrecision(ttft, 0.99),
	}
}

// Confidence is the level of every interval.
const Confidence = 0.95

// Interval returns the mean of independent samples, and the half-width of
// Student's interval for it. One sample has none.
func Interval(samples []float64) (mean, half float64) {
	n := float64(len(samples))
	if n == 1 {
		return samples[0], 0
	}
	mean, deviation := stat.MeanStdDev(samples, nil)
	t := distuv.StudentsT{Sigma: 1, Nu: n - 1}.Quantile((1 + Confidence) / 2)
	return mean, t * stat.StdErr(deviation, n)
}

// quantilePrecision uses Woodruff's interval (JASA 47, 1952): an interval for
// the share of samples below the quantile, mapped back through the distribution.
func quantilePrecision(batches []*coarseHistogram, p float64) float64 {
	var all coarseHistogram
	for _, h := range batches {
		all.merge(h)
	}
	if all.total == 0 {
		return 0
	}
	at := all.quantile(p)
	shares := make([]float64, len(batches))
	for i, h := range batches {
		shares[i] = h.shareBelow(at)
	}
	_, half := Interval(shares)
	octaves := (all.quantile(min(p+half, 1)) - all.quantile(max(p-half, 0))) / binsPerOctave
	return math.Exp2(octaves/2) - 1
}
