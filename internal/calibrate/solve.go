package calibrate

import (
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

const (
	reweightings = 12
	// unmeasuredSpread widens the prior of a generation that has no kernel timings.
	unmeasuredSpread = 3
)

// lossWeight returns the least-squares weight that makes a residual, the
// logarithm of predicted over measured, count as its absolute percentage
// error. That is rounded off near 0, and held still where a run is so far
// overpredicted that it must be mislabelled.
func lossWeight(residual float64) float64 {
	const rounding, farthest = 0.05, 1.2
	r := min(residual, farthest)
	if r == 0 {
		return 1 / rounding
	}
	return math.Exp(r) * math.Expm1(r) / r / math.Hypot(math.Expm1(r), rounding) * r / residual
}

// spread returns the prior standard deviation of the logarithm of one factor
// of a term. Host times are known only roughly, and are the engine's. Factors
// on measured kernels should stay near 1, and those on reading weights nearest.
func (p *problem) spread(term string, factor profile) float64 {
	common, engine, generation, pair := 0.18, 0.025, 0.05, 0.015
	switch {
	case term == "front_token_us": // Hugging Face's tokenizers take about 2 us for a token of text
		common, engine, generation, pair = 0.1, 0.05, 0.03, 0.01
	case term == "benchmark_skew" || term == "benchmark_acceptance": // properties of the prompts
		common, engine, generation, pair = 0.5, 1e-4, 1e-4, 1e-4
	case term == "verify_us": // one engine's loop in Python, whatever the GPU
		common, engine, generation, pair = 0.15, 1e-4, 1e-4, 1e-4
	case term == "gather_calls": // counted in vLLM's source
		common, engine, generation, pair = 0.1, 0.3, 0.05, 0.03
	case strings.HasSuffix(term, "_us") || term == "kv_transfer" || term == "launch_exposed" || term == "benchmark_tokenising":
		common, engine, generation, pair = 1, 0.5, 0.3, 0.15
	case strings.HasSuffix(term, "_compute") || term == "prefill_attention": // power limits and tuning both act on arithmetic
		common, engine, generation, pair = 0.3, 0.1, 0.1, 0.03
	case strings.HasPrefix(term, "yearly_"):
		common, engine, generation, pair = 0.12, 0.025, 0.035, 0.01
	case strings.HasPrefix(term, "small_"): // no table times these
		common, engine, generation, pair = 0.35, 0.05, 0.1, 0.03
	case strings.HasSuffix(term, "_memory"):
		common, engine, generation, pair = 0.06, 0.01, 0.02, 0.005
	}
	switch {
	case factor == profile{}:
		return common
	case factor.generation == "":
		return engine
	case factor.engine != "":
		return pair
	case !p.base.Kernels.Covers(factor.generation):
		return unmeasuredSpread * generation
	default:
		return generation
	}
}

// solve minimises the percentage error of the runs that use accepts, plus the
// priors, by reweighted least squares.
func (p *problem) solve(start []float64, use func(run int) bool) []float64 {
	n := len(p.terms)
	solution := mat.NewVecDense(p.size(), slices.Clone(start))
	for range reweightings {
		normal, right := mat.NewSymDense(p.size(), nil), mat.NewVecDense(p.size(), nil)
		for f, factor := range p.factors {
			for t, term := range p.terms {
				normal.SetSym(f*n+t, f*n+t, math.Pow(p.spread(term, factor), -2))
			}
		}
		for index := range p.profiles {
			p.addProfile(normal, right, index, solution.RawVector().Data, use)
		}
		var cholesky mat.Cholesky
		if !cholesky.Factorize(normal) {
			panic("calibrate: the priors make the normal equations positive definite")
		}
		_ = cholesky.SolveVecTo(solution, right) // the error only warns of the fixed factors' condition number
	}
	return solution.RawVector().Data
}

// addProfile adds one profile's runs to the normal equations. They see only
// the sum of the factors that cover it, so one block serves for every pair of those.
func (p *problem) addProfile(normal *mat.SymDense, right *mat.VecDense, index int, solution []float64, use func(int) bool) {
	n, offsets := len(p.terms), p.offsets(solution, p.profiles[index])
	block, pull := mat.NewSymDense(n, nil), make([]float64, n)
	for _, o := range p.observations {
		if o.profile == index && use(o.run) && use(o.rival) {
			residual := o.miss + floats.Dot(o.slopes, offsets)
			weight := o.weight * lossWeight(residual)
			block.SymRankOne(block, weight, mat.NewVecDense(n, o.slopes))
			floats.AddScaled(pull, -weight*o.miss, o.slopes)
		}
	}
	var unknowns []int
	for f, factor := range p.factors {
		for t := 0; t < n && factor.covers(p.profiles[index]); t++ {
			unknowns = append(unknowns, f*n+t)
		}
	}
	for a, i := range unknowns {
		right.SetVec(i, right.AtVec(i)+pull[i%n])
		for _, j := range unknowns[a:] {
			normal.SetSym(i, j, normal.At(i, j)+block.At(i%n, j%n))
		}
	}
}
