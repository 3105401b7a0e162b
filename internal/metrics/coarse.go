package metrics

import (
	"math"
	"slices"
	"time"
)

const (
	octaveBits    = 6
	binsPerOctave = 1 << octaveBits
)

// A coarseHistogram counts latencies in bins about 1% wide, over only the range
// that it has seen. Places on it are bin numbers, with fractions.
type coarseHistogram struct {
	first  int // the bin of counts[0]
	counts []int64
	total  int64
}

func (h *coarseHistogram) add(latency time.Duration) {
	const mantissaBits = 23 // a float's exponent and leading bits are nearly its logarithm
	bin := int(math.Float32bits(float32(max(latency, time.Microsecond))) >> (mantissaBits - octaveBits))
	if bin < h.first || bin >= h.first+len(h.counts) {
		h.cover(bin-binsPerOctave, bin+binsPerOctave)
	}
	h.counts[bin-h.first]++
	h.total++
}

// cover makes room for the bins from first up to end.
func (h *coarseHistogram) cover(first, end int) {
	if h.counts == nil {
		h.first = first
	}
	before, after := max(h.first-first, 0), max(end-h.first-len(h.counts), 0)
	if before+after > 0 {
		h.counts = slices.Concat(make([]int64, before), h.counts, make([]int64, after))
		h.first -= before
	}
}

func (h *coarseHistogram) merge(other *coarseHistogram) {
	if other.total == 0 {
		return
	}
	h.cover(other.first, other.first+len(other.counts))
	AddCounts(h.counts[other.first-h.first:], other.counts)
	h.total += other.total
}

// quantile returns the place below which a share of the samples lies.
func (h *coarseHistogram) quantile(share float64) float64 {
	left := share * float64(h.total)
	for i, n := range h.counts {
		if n > 0 && left <= float64(n) {
			return float64(h.first+i) + left/float64(n)
		}
		left -= float64(n)
	}
	return float64(h.first + len(h.counts))
}

// shareBelow is the inverse of quantile.
func (h *coarseHistogram) shareBelow(place float64) float64 {
	var below float64
	for i, n := range h.counts {
		below += float64(n) * min(max(place-float64(h.first+i), 0), 1)
	}
	return below / float64(max(h.total, 1))
}
