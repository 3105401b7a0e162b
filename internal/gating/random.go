package gating

import (
	"math"
	"sync"

	"gonum.org/v1/gonum/mathext"

	"moesim/internal/splitmix"
)

// A stream is a SplitMix64 generator. It inlines into the sampling loops, and
// costs nothing to derive from a key, so a request or an epoch can have random
// numbers of its own without anything being stored.
type stream uint64

func newStream(keys ...uint64) stream {
	var s stream
	for _, k := range keys {
		s ^= stream(k)
		s = stream(s.Uint64())
	}
	return s
}

// Uint64 returns the next 64 bits, which makes a stream a source for math/rand/v2.
func (s *stream) Uint64() uint64 { return splitmix.Next((*uint64)(s)) }

// uniform returns a number in [0, 1).
func (s *stream) uniform() float64 { return float64(int64(s.Uint64()>>11)) * 0x1p-53 }

// normalBins keeps the table at 16 KiB, within a core's first cache.
const normalBins = 1 << 12

// normalQuantiles holds the standard normal at the middle of equally likely bins.
var normalQuantiles = sync.OnceValue(func() *[normalBins]float32 {
	var z [normalBins]float32
	for i := range z {
		z[i] = float32(mathext.NormalQuantile((float64(i) + 0.5) / normalBins))
	}
	return &z
})

// normalTail draws from one of the two outermost bins, which are too wide for
// their middles to stand for them.
func (s *stream) normalTail(sign float64) float64 {
	return math.Copysign(mathext.NormalQuantile((1-s.uniform())/normalBins), sign)
}
