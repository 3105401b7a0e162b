package metrics

import (
	"math"
	"math/bits"
	"sort"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// Horizon is the longest latency, and the longest run, that can be recorded.
const Horizon = time.Duration(1 << 60)

const (
	finestBin = 256 // nanoseconds
	digits    = 3
	binBits   = 11 // the leading bits of a latency that pick its bin, to give those digits
	// packedAdds are made to a packed histogram, which is slower to add to, but has no 340 kB to clear and read.
	packedAdds = 4096
)

// A Histogram records latencies to three significant digits, with their exact
// mean and extremes.
type Histogram struct {
	first       *hdrhistogram.PackedHistogram
	rest        *hdrhistogram.Histogram // nil until first has taken packedAdds
	adds, count int64
	sum         float64
	min, max    time.Duration
}

// NewHistogram returns an empty histogram.
func NewHistogram() *Histogram {
	return &Histogram{first: hdrhistogram.NewPacked(finestBin, int64(Horizon), digits), min: Horizon}
}

// Add records count samples of one latency, which must lie within [Horizon].
func (h *Histogram) Add(latency time.Duration, count int) {
	if h.adds == packedAdds {
		h.rest = hdrhistogram.New(finestBin, int64(Horizon), digits)
	}
	var err error
	if h.rest == nil {
		err = h.first.RecordValues(int64(latency), int64(count))
	} else {
		err = h.rest.RecordValues(int64(latency), int64(count))
	}
	if err != nil {
		panic(err)
	}
	h.adds, h.count = h.adds+1, h.count+int64(count)
	h.sum += float64(latency) * float64(count)
	h.min, h.max = min(h.min, latency), max(h.max, latency)
}

// Count returns the samples so far.
func (h *Histogram) Count() int64 { return h.count }

// A Distribution is a summary of latencies in milliseconds. Its statistics are
// nil if it has no samples.
type Distribution struct {
	Mean  *float64 `json:"mean"`
	P50   *float64 `json:"p50"`
	P90   *float64 `json:"p90"`
	P99   *float64 `json:"p99"`
	P999  *float64 `json:"p999"`
	Max   *float64 `json:"max"`
	Count int64    `json:"count"`

	// Bins are the occupied bins, in rising order.
	Bins []Bin `json:"-"`
}

// A Bin is the samples that lie within 0.1% of one latency.
type Bin struct {
	MS         float64
	Count      int64
	Cumulative int64 // samples in this bin and those before it
}

// Milliseconds returns a time in the unit that results use for latency.
func Milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// Distribution summarises the samples so far.
func (h *Histogram) Distribution() Distribution {
	var d Distribution
	if h.count == 0 {
		return d
	}
	occupied := h.first.Clone()
	if h.rest != nil {
		occupied.MergeFrom(h.rest) // which would list every empty bin too
	}
	d.Bins = make([]Bin, 0, occupied.Populated())
	for from, count := range occupied.ForEachBucket {
		d.Count += count
		width := max(finestBin, int64(1)<<bits.Len64(uint64(from))>>binBits)
		middle := min(max(time.Duration(from+(width-1)/2), h.min), h.max)
		d.Bins = append(d.Bins, Bin{Milliseconds(middle), count, d.Count})
	}
	d.Mean, d.Max = new(h.sum/float64(d.Count)/float64(time.Millisecond)), new(Milliseconds(h.max))
	d.P50, d.P90, d.P99, d.P999 = new(d.Percentile(50)), new(d.Percentile(90)), new(d.Percentile(99)), new(d.Percentile(99.9))
	return d
}

// Percentile interpolates between the samples around index (n-1)p/100, as
// vllm bench serve does. The distribution must have samples.
func (d *Distribution) Percentile(p float64) float64 {
	index, fraction := math.Modf(float64(d.Count-1) * p / 100)
	below, above := d.sample(int64(index)), d.sample(min(int64(index)+1, d.Count-1))
	return below + fraction*(above-below)
}

func (d *Distribution) sample(index int64) float64 {
	return d.Bins[sort.Search(len(d.Bins), func(i int) bool { return d.Bins[i].Cumulative > index })].MS
}

// StdDev returns the population standard deviation. The distribution must have samples.
func (d *Distribution) StdDev() float64 {
	var sum float64
	for _, bin := range d.Bins {
		sum += float64(bin.Count) * (bin.MS - *d.Mean) * (bin.MS - *d.Mean)
	}
	return math.Sqrt(sum / float64(d.Count))
}
