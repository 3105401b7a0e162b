package gating

import (
	"math"
	"math/rand/v2"
	"sync"
)

const (
	// A batch is routed token by token while the variances of its counts sum to
	// less than this, or to less than twice the number of experts. That is
	// cheap, and fixing the total of so few assignments would distort them.
	smallBatchVariance = 256
	maxSmallBatch      = 4096 // tokens; reached only when nearly every choice is certain

	// From this variance up, a skewed normal stands in for a binomial.
	normalVariance = 4
	// Rounding a normal, and then moving it to fix the total, add about this variance.
	roundingVariance = 0.2
)

// A Drawer draws one layer's expert counts for a batch, at a cost that does not
// grow with the batch. It is safe for concurrent use.
//
// Routed token by token, an expert's count is binomial and the counts have a
// fixed total. A Drawer draws the binomials independently, then shares out the
// difference from that total.
type Drawer struct {
	design   design
	experts  []drawnExpert
	variance float64 // of one token's counts, summed over experts
	sampler  func() *sampler
}

type drawnExpert struct {
	id      int32
	chance  float64 // that a token picks it
	spread  float64 // the variance a token to draw with, which fixing the total lowers to chance*(1-chance)
	odds    float64 // of the rarer outcome, picked or not
	logNone float64 // ln of the chance that a token does not have the rarer outcome
}

// NewDrawer prepares to draw from shares that sum to 1, with none above 1/topK.
func NewDrawer(shares []float64, topK int) *Drawer {
	d := &Drawer{design: newDesign(shares, topK)}
	d.sampler = sync.OnceValue(func() *sampler { return newSampler(d.design) })
	d.experts = make([]drawnExpert, len(d.design.experts))
	for i, p := range d.design.chance {
		rare := min(p, 1-p)
		d.experts[i] = drawnExpert{
			id: d.design.experts[i], chance: p, spread: p * (1 - p),
			odds: rare / (1 - rare), logNone: math.Log1p(-rare),
		}
		d.variance += p * (1 - p)
	}
	d.widen()
	// Neighbours in this list offset each other's rounding. In id order they would
	// share a rank, whose load would then vary too little.
	source := newStream(uint64(len(shares)))
	rand.New(&source).Shuffle(len(d.experts), func(i, j int) { d.experts[i], d.experts[j] = d.experts[j], d.experts[i] })
	return d
}

// widen solves v*(1 - v/V) = p*(1-p) for each spread v, where V is their sum:
// the left side is the variance that remains once the total is fixed.
func (d *Drawer) widen() {
	total := d.variance
	const maxRounds, tolerance = 100, 1e-4 // finer than any batch could show; the limit only ensures an end
	for range maxRounds {
		previous := total
		total = 0
		for i := range d.experts {
			e := &d.experts[i]
			e.spread = e.chance*(1-e.chance) + e.spread*e.spread/previous
			total += e.spread
		}
		if total-previous <= tolerance*total {
			return
		}
	}
}

// Draw overwrites counts with the assignments that each expert gets from a
// batch. They sum to tokens * k, and none exceeds tokens.
func (d *Drawer) Draw(rng *rand.Rand, tokens int64, counts []int64) {
	clear(counts)
	source := stream(rng.Uint64())
	if d.routes(tokens) {
		d.route(&source, tokens, counts)
		return
	}
	for _, e := range d.design.certain {
		counts[e] = tokens
	}
	missing := tokens*int64(d.design.picks) - d.drawApart(&source, tokens, counts)
	for missing != 0 {
		missing -= d.shareOut(&source, tokens, missing, counts)
	}
}

// routes reports whether a batch is routed token by token.
func (d *Drawer) routes(tokens int64) bool {
	return tokens <= maxSmallBatch && float64(tokens)*d.variance <= float64(max(smallBatchVariance, 2*len(d.experts)))
}

func (d *Drawer) route(rng *stream, tokens int64, counts []int64) {
	s := d.sampler()
	var picked [MaxTopK]int32
	for range tokens {
		for _, e := range s.pick(rng, picked[:0]) {
			counts[e]++
		}
	}
}

// drawApart draws every count independently, and returns their sum.
func (d *Drawer) drawApart(rng *stream, tokens int64, counts []int64) (sum int64) {
	n, normal := float64(tokens), normalQuantiles()
	for i := range d.experts {
		e := &d.experts[i]
		var count int64
		if variance := n * e.spread; variance < normalVariance {
			count = e.binomial(rng.uniform(), tokens)
		} else {
			bin := rng.Uint64() % normalBins
			z := float64(normal[bin])
			if bin == 0 || bin == normalBins-1 {
				z = rng.normalTail(z)
			}
			// The Cornish-Fisher term gives the binomial's third moment.
			skew := (1 - 2*e.chance) * (1.0 / 6)
			x := n*e.chance + math.Sqrt(variance-roundingVariance)*z + skew*(z*z-1)
			count = min(max(int64(x+0.5), 0), tokens)
		}
		counts[e.id] = count
		sum += count
	}
	return sum
}

// reciprocals holds 1/(i+1). A binomial with a mean of a few has no weight to
// speak of beyond its end.
var reciprocals = func() (r [64]float64) {
	for i := range r {
		r[i] = 1 / float64(i+1)
	}
	return r
}()

// binomial inverts the distribution of the rarer outcome at u.
func (e *drawnExpert) binomial(u float64, tokens int64) int64 {
	// The first steps are taken whatever u is: leaving the loop at a random step
	// would cost more, in mispredicted branches, than they do.
	const alwaysTaken = 6
	left := float64(tokens)
	mass, rare := math.Exp(left*e.logNone), int64(0)
	for step := range &reciprocals {
		u -= mass
		rare += 1 - int64(math.Float64bits(u)>>63) // one more unless u has gone negative
		if step >= alwaysTaken && u < 0 {
			break
		}
		mass *= e.odds * left * reciprocals[step]
		left--
	}
	rare = min(rare, tokens)
	if e.chance > 0.5 {
		return tokens - rare
	}
	return rare
}

// shareOut adds the missing assignments, or removes them if missing is negative,
// by systematic rounding of each expert's part. It returns the change, which
// falls short if an expert runs into a bound.
func (d *Drawer) shareOut(rng *stream, tokens, missing int64, counts []int64) (change int64) {
	// Of the tokens that could change their mind about an expert, there are
	// base + sign*count: those that picked it when removing, or else the others.
	base, sign, step := tokens, int64(-1), int64(1)
	if missing < 0 {
		base, sign, step = 0, 1, -1
	}
	n := float64(tokens)
	part := func(e *drawnExpert, room int64) float64 {
		switch variance := n * e.spread; {
		case variance >= normalVariance && room > 0:
			return variance
		case missing < 0:
			return float64(room) * (1 - e.chance)
		}
		return float64(room) * e.chance
	}
	total := 0.0
	for i := range d.experts {
		e := &d.experts[i]
		total += part(e, base+sign*counts[e.id])
	}
	scale := float64(missing*step) / total
	due, dealt := rng.uniform(), int64(0)
	for i := range d.experts {
		e := &d.experts[i]
		room := base + sign*counts[e.id]
		due += scale * part(e, room)
		moved := step * min(int64(due)-dealt, room)
		dealt = int64(due)
		counts[e.id] += moved
		change += moved
	}
	return change
}
