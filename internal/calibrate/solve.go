package calibrate

import (
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"moesim/internal/validate"
)

// A target is a figure that the fit matches. Misses well beyond its scale, in
// logarithms, lose their pull: they are mislabelled runs or cold starts.
type target struct {
	figure        string
	weight, scale float64
}

var targets = []target{
	{validate.TPOT, 1, 0.1},
	{validate.TTFT, 1, 0.2},
	{validate.Throughput, 0.3, 0.1},
	{validate.TPOTP99, 0.3, 0.15},
	{validate.TTFTP99, 0.3, 0.3},
}

const (
	reweightings = 12
	// speculativeWeight discounts runs whose acceptance of drafts is unknown.
	speculativeWeight = 0.3
	// denseWeight discounts dense runs, which use few of the terms as MoE runs do.
	denseWeight = 0.5
	// unmeasuredSpread widens the prior of a generation that has no kernel timings.
	unmeasuredSpread = 3
)

// spread returns the prior standard deviation of the logarithm of one factor
// of a term. Host times are known only roughly, and are the engine's; factors
// on measured kernels should stay near 1.
func (p *problem) spread(term string, factor profile) float64 {
	common, engine, generation, pair := 0.3, 0.12, 0.12, 0.08
	switch {
	case term == "benchmark_skew": // a property of the prompts
		common, engine, generation, pair = 0.4, 1e-4, 1e-4, 1e-4
	case strings.HasSuffix(term, "_us") || term == "kv_transfer":
		common, engine, generation, pair = 1, 0.7, 0.3, 0.3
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

// An observation is one measured figure of one run. To first order, the
// logarithm of predicted over measured is miss + slopes . offsets.
type observation struct {
	run, profile  int
	miss          float64
	slopes        []float64
	weight, scale float64
}

// observe records how far the predictions at a solution are from the measurements.
func (p *problem) observe(runs []int, predictions []validate.Prediction, at []float64) {
	// Runs of one group share their errors, so n of them count as the square root of n.
	sizes := map[string]float64{}
	for _, i := range runs {
		sizes[p.group(i)]++
	}
	p.observations = p.observations[:0]
	for _, i := range runs {
		c := &p.cases[i]
		own, weight := profileOf(&c.Config), 1/math.Sqrt(sizes[p.group(i)])
		if kind := c.Config.Kind(); kind.Speculative {
			weight *= speculativeWeight
		} else if !kind.MoE {
			weight *= denseWeight
		}
		offsets := p.offsets(at, own)
		for k, t := range targets {
			if ratio, ok := (validate.Outcome{Case: c, Predicted: predictions[i]}).Ratio(t.figure); ok {
				slopes := p.sensitivity[i][k]
				p.observations = append(p.observations, observation{
					i, slices.Index(p.profiles, own), math.Log(ratio) - floats.Dot(slopes, offsets), slopes, weight * t.weight, t.scale,
				})
			}
		}
	}
}

// solve minimises a Cauchy loss over the runs that use accepts, plus the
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
		if o.profile == index && use(o.run) {
			residual := o.miss + floats.Dot(o.slopes, offsets)
			weight := o.weight / (o.scale*o.scale + residual*residual)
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
