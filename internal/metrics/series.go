package metrics

import "time"

// maxBuckets bounds a series. When time passes the last bucket, neighbours
// merge and buckets become twice as wide.
const maxBuckets = 256

// A Signal is a quantity that a [Series] follows.
type Signal int

// The signals. The first three are levels, held for spans of time; the rest
// are samples.
const (
	Queued    Signal = iota // requests
	Running                 // requests
	KVUse                   // the fraction of all blocks that requests hold
	Imbalance               // a step's rank max/mean
	TTFT                    // ms
	ITL                     // ms
	Tokens                  // emitted
	Arrivals                // requests
	GPUHits                 // the share of a prompt that each tier served, and that an unlimited cache would have
	HostHits
	DiskHits
	IdealHits
	GPUFilled // the share of each tier that is not empty
	HostFilled
	DiskFilled
	signals
)

type bucket [signals]struct{ sum, weight float64 }

// A Series follows signals over a run of unknown length.
type Series struct {
	shift   uint // buckets are 2^shift nanoseconds wide
	buckets []bucket
}

// NewSeries returns an empty series.
func NewSeries() *Series { return &Series{shift: 20, buckets: make([]bucket, maxBuckets)} }

func (s *Series) at(t time.Duration) *bucket {
	for t>>s.shift >= maxBuckets {
		s.shift++
		merged := make([]bucket, maxBuckets)
		for i, b := range s.buckets {
			for signal, v := range b {
				merged[i/2][signal].sum += v.sum
				merged[i/2][signal].weight += v.weight
			}
		}
		s.buckets = merged
	}
	return &s.buckets[t>>s.shift]
}

// Sample records a value, with a weight.
func (s *Series) Sample(signal Signal, t time.Duration, value, weight float64) {
	v := &s.at(t)[signal]
	v.sum += value * weight
	v.weight += weight
}

// Spread records a value whose weight is spread evenly from one time to another.
func (s *Series) Spread(signal Signal, from, to time.Duration, value, weight float64) {
	if from>>s.shift == to>>s.shift {
		s.Sample(signal, to, value, weight)
		return
	}
	density := weight / float64(to-from)
	for s.at(to); from < to; {
		end := min(to, (from>>s.shift+1)<<s.shift)
		s.Sample(signal, from, value, density*float64(end-from))
		from = end
	}
}

// Hold records the levels that lasted from one time to another.
func (s *Series) Hold(from, to time.Duration, queued, running, kvUse float64) {
	for s.at(to); from < to; {
		end := min(to, (from>>s.shift+1)<<s.shift)
		b, weight := &s.buckets[from>>s.shift], float64(end-from)
		for signal, level := range [...]float64{Queued: queued, Running: running, KVUse: kvUse} {
			b[signal].sum += level * weight
			b[signal].weight += weight
		}
		from = end
	}
}

// A Point is the means over a stretch of a run. Those without samples are nil.
type Point struct {
	Seconds          float64     `json:"t_s"` // the middle of the stretch
	Queued           float64     `json:"queued"`
	Running          float64     `json:"running"`
	KVUse            float64     `json:"kv_use"`
	OutputTokensPerS float64     `json:"output_tokens_per_s"`
	ArrivalsPerS     float64     `json:"arrivals_per_s"`
	TTFT             *float64    `json:"ttft_ms"`
	ITL              *float64    `json:"itl_ms"`
	Imbalance        *float64    `json:"step_rank_max_over_mean"`
	Cache            *CachePoint `json:"cache,omitempty"`
}

// A CachePoint has the hit rates of the requests that started in a stretch, and how full each tier was.
type CachePoint struct {
	GPUHitRate   float64  `json:"gpu_hit_rate"`
	HostHitRate  float64  `json:"host_hit_rate"`
	DiskHitRate  float64  `json:"disk_hit_rate"`
	IdealHitRate float64  `json:"ideal_hit_rate"`
	GPUFilled    *float64 `json:"gpu_filled"`
	HostFilled   *float64 `json:"host_filled"`
	DiskFilled   *float64 `json:"disk_filled"`
}

// Points returns the series, in even stretches but for the last.
func (s *Series) Points() []Point {
	points := []Point{}
	for i := range s.buckets {
		b := &s.buckets[i]
		mean := func(signal Signal) *float64 {
			if b[signal].weight == 0 {
				return nil
			}
			return new(b[signal].sum / b[signal].weight)
		}
		length := time.Duration(b[Queued].weight)
		if length == 0 {
			break
		}
		points = append(points, Point{
			Seconds: (time.Duration(i)<<s.shift + length/2).Seconds(),
			Queued:  *mean(Queued), Running: *mean(Running), KVUse: *mean(KVUse),
			OutputTokensPerS: b[Tokens].sum / length.Seconds(),
			ArrivalsPerS:     b[Arrivals].sum / length.Seconds(),
			TTFT:             mean(TTFT), ITL: mean(ITL), Imbalance: mean(Imbalance),
		})
		if b[IdealHits].weight > 0 {
			points[i].Cache = &CachePoint{
				*mean(GPUHits), *mean(HostHits), *mean(DiskHits), *mean(IdealHits), mean(GPUFilled), mean(HostFilled), mean(DiskFilled),
			}
		}
	}
	return points
}
