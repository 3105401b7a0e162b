package gating

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"moesim/input"
	"moesim/internal/spelling"
)

const (
	gateSoftmax     = "softmax"
	gateSigmoid     = "sigmoid"
	gateSigmoidBias = "sigmoid-bias"
)

// A Gate is a model's rule for turning a token's logits into its experts and
// their weights. It is not safe for concurrent use.
type Gate struct {
	shape  Shape
	scores []float64 // what an expert's weight comes from
	rating []float64 // what it is chosen by
	groups []float64 // each group's rating; nil without a group limit
	kept   []int32
}

// NewGate returns the gate of a model.
func NewGate(s Shape) (*Gate, error) {
	if err := s.validate(); err != nil {
		return nil, err
	}
	if gates := []string{gateSoftmax, gateSigmoid, gateSigmoidBias}; s.Gate != "" && !slices.Contains(gates, s.Gate) {
		return nil, input.Problemf("model", "unknown value %q", s.Gate).Try("%s", spelling.Suggest(s.Gate, gates))
	}
	g := &Gate{shape: s, scores: make([]float64, s.Experts), rating: make([]float64, s.Experts)}
	if s.GroupsPerToken > 0 && s.GroupsPerToken < s.Groups {
		if s.Experts%s.Groups != 0 || s.Experts/s.Groups*s.GroupsPerToken < s.TopK {
			return nil, input.Problemf("model", "a token cannot pick %d of %d experts from %d of %d equal groups",
				s.TopK, s.Experts, s.GroupsPerToken, s.Groups)
		}
		g.groups = make([]float64, s.Groups)
	}
	return g, nil
}

// Choose returns a token's experts, best first, and their weights, which sum to 1.
// The bias, which may be nil, sways the choice and leaves the weights alone.
func (g *Gate) Choose(logits, bias []float64) (experts []int32, weights []float64) {
	largest := slices.Max(logits)
	for e, logit := range logits {
		if g.softmax() {
			g.scores[e] = math.Exp(logit - largest) // the divisor cancels in the weights
		} else {
			g.scores[e] = 1 / (1 + math.Exp(-logit))
		}
	}
	experts = g.pick(bias, nil)
	for _, e := range experts {
		weights = append(weights, g.scores[e])
	}
	floats.Scale(1/floats.Sum(weights), weights)
	return experts, weights
}

func (g *Gate) softmax() bool { return g.shape.Gate == "" || g.shape.Gate == gateSoftmax }

// pickSynthetic appends the experts of a token whose logits are the logarithms
// of the given odds plus logistic noise. Without a group limit this is Pareto
// sampling (Rosén, 1997), in which each expert is picked at close to its odds.
func (g *Gate) pickSynthetic(rng *stream, odds []float64, out []int32) []int32 {
	softmax := g.softmax()
	for e, o := range odds {
		u := rng.uniform() // exp(logit) = o * u / (1-u)
		if softmax {
			g.scores[e] = o * u / (1 - u)
		} else {
			g.scores[e] = o * u / (1 - u + o*u)
		}
	}
	return g.pick(nil, out)
}

func (g *Gate) pick(bias []float64, out []int32) []int32 {
	copy(g.rating, g.scores)
	if bias != nil {
		floats.Add(g.rating, bias)
	}
	if g.groups != nil {
		g.limitGroups()
	}
	return appendBest(out, g.rating, g.shape.TopK)
}

// limitGroups rules out the experts outside the best groups. A biased gate rates
// a group by its two best experts, as DeepSeek-V3 does, and others by the best.
func (g *Gate) limitGroups() {
	size := g.shape.Experts / g.shape.Groups
	raters := 1
	if g.shape.Gate == gateSigmoidBias {
		raters = min(2, size)
	}
	for group := range g.groups {
		members := g.rating[group*size:][:size]
		g.groups[group] = 0
		g.kept = appendBest(g.kept[:0], members, raters)
		for _, e := range g.kept {
			g.groups[group] += members[e]
		}
	}
	g.kept = appendBest(g.kept[:0], g.groups, g.shape.GroupsPerToken)
	for group := range g.groups {
		if !slices.Contains(g.kept, int32(group)) {
			for e := range size {
				g.rating[group*size+e] = math.Inf(-1)
			}
		}
	}
}

// appendBest appends the indices of the n largest values, largest first, ties in index order.
func appendBest(out []int32, values []float64, n int) []int32 {
	start := len(out)
	for i, v := range values {
		if len(out)-start < n {
			out = append(out, 0)
		} else if v <= values[out[len(out)-1]] {
			continue
		}
		at := len(out) - 1
		for ; at > start && values[out[at-1]] < v; at-- {
			out[at] = out[at-1]
		}
		out[at] = int32(i)
	}
	return out
}
