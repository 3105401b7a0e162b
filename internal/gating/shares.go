package gating

import (
	"cmp"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mathext"

	"moesim/skew"
)

// Defaults: each family's median fit to the layers of the DeepSeek-V3 decode
// statistics that SGLang publishes.
const (
	defaultSigma    = 0.68
	defaultAlpha    = 2
	defaultExponent = 0.5
)

// negligible keeps a generated weight from underflowing to zero, which could
// leave fewer than k experts to choose from.
const negligible = 1e-30

// profile returns the weights of a generated skew, hottest first. They are the
// family's typical order statistics and not a sample, so the seed decides which
// experts are hot and never how hot they are.
func profile(c skew.Config, s Shape) []float64 {
	weights := make([]float64, s.Experts)
	for i := range weights {
		p := orderQuantile(i, s.Experts)
		switch c.Kind {
		case "uniform":
			weights[i] = 1
		case "zipf":
			weights[i] = math.Pow(float64(i+1), -cmp.Or(c.Exponent, defaultExponent))
		case "dirichlet":
			weights[i] = max(mathext.GammaIncRegInv(cmp.Or(c.Alpha, defaultAlpha), p), negligible)
		default:
			weights[i] = math.Exp(cmp.Or(c.Sigma, s.Sigma, defaultSigma) * mathext.NormalQuantile(p))
		}
	}
	return weights
}

// hashedProfile returns the weights, hottest first, of a layer in which a token's id picks
// its experts. Ids are taken to follow Zipf's law, which no recording has confirmed. Each of
// the commonest has k experts to itself, and the others are many enough to spread evenly.
func hashedProfile(s Shape) []float64 {
	harmonic := func(n int) float64 { return mathext.Digamma(float64(n + 1)) } // up to a constant
	common := (s.Experts + s.TopK - 1) / s.TopK
	rare := max(0, harmonic(s.Vocab)-harmonic(common)) * float64(s.TopK) / float64(s.Experts)
	weights := make([]float64, s.Experts)
	for i := range weights {
		weights[i] = 1/float64(1+i/s.TopK) + rare
	}
	return weights
}

// orderQuantile returns the quantile at which the i-th largest of n draws
// typically falls, counting from 0, by Blom's approximation.
func orderQuantile(i, n int) float64 { return (float64(n-i) - 0.375) / (float64(n) + 0.25) }

// toShares raises weights, sorted hottest first, to a power, and scales them in
// place to sum to 1. No share may exceed 1/k, since a token picks an expert at
// most once, so the excess goes to the others in proportion.
func toShares(weights []float64, strength float64, topK int) {
	hottest := weights[0]
	for i, w := range weights {
		if w > 0 {
			weights[i] = max(math.Pow(w/hottest, strength), negligible)
		}
	}
	limit := 1 / float64(topK)
	for capped := range topK {
		rest := weights[capped:]
		floats.Scale(float64(topK-capped)*limit/floats.Sum(rest), rest)
		if rest[0] <= limit {
			return
		}
		rest[0] = limit
	}
}

// MaxOverMean returns the largest load over the mean load: 1 when loads are
// balanced, and also when there are none.
func MaxOverMean[T int64 | float64](loads []T) float64 {
	var sum, most T
	for _, l := range loads {
		sum += l
		most = max(most, l)
	}
	if sum == 0 {
		return 1
	}
	return float64(most) * float64(len(loads)) / float64(sum)
}

// Capacity returns how many assignments an expert accepts from a batch under a
// GShard-style capacity factor: ceil(factor * tokens * k / experts), or all the
// tokens if that is fewer.
func Capacity(factor float64, tokens, topK, experts int) int64 {
	const slack = 1 - 1e-12 // 1.1 * 50 is a hair over 55 in floating point
	limit := factor * float64(tokens) * float64(topK) / float64(experts)
	return int64(min(math.Ceil(limit*slack), float64(tokens)))
}
