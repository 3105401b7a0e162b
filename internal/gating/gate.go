package gating

import (
	"math"
	"slices"

	"moesim/input"
	"moesim/internal/spelling"
)

const (
	gateSoftmax     = "softmax"
	gateSigmoid     = "sigmoid"
	gateSigmoidBias = "sigmoid-bias"
)

// A gate is a model's rule for turning a token's scores into its experts.
// It is not safe for concurrent use.
type gate struct {
	shape  Shape
	scores []float64 // of the token in hand, by expert
	groups []float64 // each group's rating; nil without a group limit
	kept   []int32
}

// newGate returns the gate of a model.
func newGate(s Shape) (*gate, error) {
	if err := s.validate(); err != nil {
		return nil, err
	}
	if gates := []string{gateSoftmax, gateSigmoid, gateSigmoidBias}; s.Gate != "" && !slices.Contains(gates, s.Gate) {
		return nil, input.Problemf("model", "unknown value %q", s.Gate).Try("%s", spelling.Suggest(s.Gate, gates))
	}
	g := &gate{shape: s, scores: make([]float64, s.Experts)}
	if s.GroupsPerToken > 0 && s.GroupsPerToken < s.Groups {
		if s.Experts%s.Groups != 0 || s.Experts/s.Groups*s.GroupsPerToken < s.TopK {
			return nil, input.Problemf("model", "a token cannot pick %d of %d experts from %d of %d equal groups",
				s.TopK, s.Experts, s.GroupsPerToken, s.Groups)
		}
		g.groups = make([]float64, s.Groups)
	}
	return g, nil
}

// pickSynthetic appends the experts of a token whose logits are the logarithms
// of the given odds plus logistic noise. Without a group limit this is Pareto
// sampling (Rosén, 1997), in which each expert is picked at close to its odds.
func (g *gate) pickSynthetic(rng *stream, odds []float64, out []int32) []int32 {
	softmax := g.shape.Gate == "" || g.shape.Gate == gateSoftmax
	for e, o := range odds {
		u := rng.uniform() // exp(logit) = o * u / (1-u)
		if softmax {
			g.scores[e] = o * u / (1 - u)
		} else {
			g.scores[e] = o * u / (1 - u + o*u)
		}
	}
	return g.pick(out)
}

// pick appends the experts with the best scores.
func (g *gate) pick(out []int32) []int32 {
	if g.groups != nil {
		g.limitGroups()
	}
	return appendBest(out, g.scores, g.shape.TopK)
}

// limitGroups rules out the experts outside the best groups. A biased gate rates
// a group by its two best experts, as DeepSeek-V3 does, and others by the best.
func (g *gate) limitGroups() {
	size := g.shape.Experts / g.shape.Groups
	raters := 1
	if g.shape.Gate == gateSigmoidBias {
		raters = min(2, size)
	}
	for group := range g.groups {
		members := g.scores[group*size:][:size]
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
				g.scores[group*size+e] = math.Inf(-1)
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
