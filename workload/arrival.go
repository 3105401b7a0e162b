package workload

import (
	"cmp"
	"math"
	"time"

	"gonum.org/v1/gonum/stat/distuv"
)

// A pacer draws arrival times. It sums gamma gaps of mean 1, and a rate curve
// turns the sum into a time, so bursts keep their shape as the rate varies.
type pacer struct {
	gaps  distuv.Gamma
	scale float64
	sum   float64
	rates rateCurve
}

func newPacer(c Config, seed uint64) *pacer {
	gaps := func() distuv.Gamma {
		shape := cmp.Or(c.Burstiness, 1)
		return distuv.Gamma{Alpha: shape, Beta: shape, Src: randomStream(seed, "arrivals")}
	}
	// Like vllm bench serve, scale the gaps so that the last of N requests
	// arrives at N/rate. Drawing them twice saves keeping them.
	rehearsal, total := gaps(), 0.0
	for range c.Requests {
		total += rehearsal.Rand()
	}
	p := &pacer{gaps: gaps(), scale: 1, rates: newRateCurve(c)}
	if total > 1e-290 { // else the count is unknown, or the gaps underflowed
		p.scale = float64(c.Requests) / total
	}
	return p
}

// next returns the next arrival, unless it is beyond maxSpan.
func (p *pacer) next() (time.Duration, bool) {
	p.sum += p.gaps.Rand()
	return toDuration(1e9 * p.rates.seconds(p.sum*p.scale))
}

// toDuration rounds a time that is within maxSpan.
func toDuration(nanoseconds float64) (time.Duration, bool) {
	return time.Duration(math.Round(nanoseconds)), nanoseconds <= float64(maxSpan)
}

// A rateCurve is a rate that is constant between steps.
type rateCurve struct {
	rate   float64    // in the current step
	start  float64    // its time in seconds
	before float64    // the requests expected before it
	later  []RateStep // the steps to come
}

func newRateCurve(c Config) rateCurve { return rateCurve{rate: c.Rate, later: c.Schedule} }

// seconds returns the time by which a number of requests is expected. The number must not fall between calls.
func (r *rateCurve) seconds(requests float64) float64 {
	for len(r.later) > 0 {
		end := r.later[0].At.Std().Seconds()
		expected := r.before + r.rate*(end-r.start)
		if r.rate > 0 && requests <= expected*(1+1e-12) { // rounding must not carry a request over a pause
			return min(end, r.start+(requests-r.before)/r.rate)
		}
		*r = rateCurve{r.later[0].Rate, end, expected, r.later[1:]}
	}
	return r.start + (requests-r.before)/r.rate
}
