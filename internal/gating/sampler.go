package gating

import (
	"math"
	"slices"
)

// A design is one layer's inclusion probabilities: k times each share.
type design struct {
	certain []int32   // experts that every token picks
	experts []int32   // experts that some tokens pick
	chance  []float64 // of each of those; they sum to picks
	picks   int       // k less the certain experts
}

func newDesign(shares []float64, topK int) design {
	const nearlyOne = 1 - 1e-9 // allows for rounding in the shares
	d := design{experts: make([]int32, 0, len(shares)), chance: make([]float64, 0, len(shares))}
	for e, share := range shares {
		switch chance := share * float64(topK); {
		case chance > nearlyOne:
			d.certain = append(d.certain, int32(e))
		case chance > 0:
			d.experts, d.chance = append(d.experts, int32(e)), append(d.chance, chance)
		}
	}
	d.picks = topK - len(d.certain)
	if d.picks == 0 {
		d.experts, d.chance = nil, nil
	}
	if d.picks < 0 || d.picks > len(d.experts) {
		panic("gating: shares must sum to 1, with none above 1/k")
	}
	return d
}

// A sampler picks one token's experts by Sampford's method (Biometrika 54,
// 1967), whose inclusion probabilities are exact and whose pairs are close to
// independent. Under equal shares every set of k experts is equally likely.
//
// The method takes one expert in proportion to its chance p, and a set of the
// rest in proportion to the product of their odds p/(1-p). It starts again if
// the set holds the first expert.
type sampler struct {
	design
	first guideTable
	// rest[j] weighs the sets of j+1 experts by their lowest member, so a set is
	// drawn in ascending order, with one look-up a member and no rejection.
	rest []guideTable
}

func newSampler(d design) *sampler {
	s := &sampler{design: d}
	if d.picks == 0 {
		return s
	}
	s.first = newGuideTable(d.chance)
	weights := make([]float64, len(d.chance))
	for j := range d.picks - 1 {
		for i, p := range d.chance {
			weights[i] = p / (1 - p)
			if j > 0 {
				weights[i] *= s.rest[j-1].tail[i+1]
			}
		}
		s.rest = append(s.rest, newGuideTable(weights))
	}
	return s
}

// pick appends one token's experts to out.
func (s *sampler) pick(rng *stream, out []int32) []int32 {
	out = append(out, s.certain...)
	if s.picks == 0 {
		return out
	}
	out = slices.Grow(out, s.picks)
	set := out[len(out) : len(out)+s.picks]
again:
	for {
		first, from := s.first.find(rng.uniform()), 0
		for j := len(s.rest); j > 0; j-- {
			l := &s.rest[j-1]
			i := l.find(rng.uniform() * l.tail[from])
			if i == first {
				continue again
			}
			set[j], from = s.experts[i], i+1
		}
		set[0] = s.experts[first]
		return out[:len(out)+s.picks]
	}
}

// A guideTable draws an index by weight, from all indices or from those past a point.
type guideTable struct {
	tail  []float64 // the share of the weight at each index and after it; ends in 0
	guide []uint16  // where to start looking, by how far a level lies below 1
}

// The guide is indexed by a level's leading bits, so its steps are geometric,
// as the tails of products of weights roughly are.
const (
	guideBits    = 6           // 64 steps to an octave
	guideOctaves = 12          // lower levels, one draw in 4096, share the last step
	oneBits      = 0x3ff << 52 // of the float64 1.0
)

func guideStep(level float64) uint64 { return (oneBits - math.Float64bits(level)) >> (52 - guideBits) }

func newGuideTable(weights []float64) guideTable {
	l := guideTable{tail: make([]float64, len(weights)+1), guide: make([]uint16, guideOctaves<<guideBits)}
	for i, w := range slices.Backward(weights) {
		l.tail[i] = l.tail[i+1] + w
	}
	total := l.tail[0]
	for i := range l.tail {
		l.tail[i] /= total
	}
	i := 0
	for step := range l.guide {
		for guideStep(l.tail[i+1]) < uint64(step) {
			i++
		}
		l.guide[step] = uint16(i)
	}
	return l
}

// find returns the index i with tail[i] > level >= tail[i+1], for a level in [0, 1).
func (l *guideTable) find(level float64) int {
	i := int(l.guide[min(guideStep(level), guideOctaves<<guideBits-1)])
	for l.tail[i+1] > level {
		i++
	}
	return i
}
