package calibrate

import (
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"moesim/internal/validate"
)

// A target is a figure that the fit matches, and what an error of 100% in it
// costs against the priors.
type target struct {
	figure string
	weight float64
}

var targets = []target{{validate.TPOT, 5}, {validate.TTFT, 5}, {validate.Throughput, 1.5}, {validate.TPOTP99, 1.5}, {validate.TTFTP99, 1.5}}

const (
	reweightings = 12
	// speculativeWeight discounts runs whose acceptance of drafts is unknown.
	speculativeWeight = 0.3
	// denseWeight discounts dense runs, which use few of the terms as MoE runs do.
	denseWeight = 0.2
	// ownClusterWeight reflects that repeats on one cluster agree far better than clusters do.
	ownClusterWeight = 4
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
	common, engine, generation, pair := 0.3, 0.05, 0.1, 0.03
	switch {
	case term == "benchmark_skew": // a property of the prompts
		common, engine, generation, pair = 0.4, 1e-4, 1e-4, 1e-4
	case strings.HasSuffix(term, "_us") || term == "kv_transfer" || term == "launch_exposed":
		common, engine, generation, pair = 1, 0.7, 0.4, 0.2
	case strings.HasPrefix(term, "yearly_"): // software for a new generation improves fastest
		common, engine, generation, pair = 0.2, 0.1, 0.2, 0.1
	case strings.HasPrefix(term, "small_"): // no table times these
		common, engine, generation, pair = 0.6, 0.1, 0.2, 0.06
	case strings.HasSuffix(term, "_memory"):
		common, engine, generation, pair = 0.1, 0.02, 0.04, 0.01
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
	run, profile int
	miss         float64
	slopes       []float64
	weight       float64
}

// observe records how far the predictions at a solution are from the measurements.
func (p *problem) observe(runs []int, predictions []validate.Prediction, at []float64) {
	// Runs of one group share their errors, so among many groups n of them count
	// as the square root of n. A few groups are a cluster whose errors are the point.
	sizes := map[string]float64{}
	for _, i := range runs {
		sizes[p.group(i)]++
	}
	p.observations = nil
	for _, i := range runs {
		c := &p.cases[i]
		own, weight := profileOf(&c.Config), 1/math.Sqrt(sizes[p.group(i)])
		if kind := c.Config.Kind(); len(sizes) < leastGroups {
			weight = ownClusterWeight
		} else if kind.Speculative {
			weight *= speculativeWeight
		} else if !kind.MoE {
			weight *= denseWeight
		}
		offsets := p.offsets(at, own)
		for k, t := range targets {
			if ratio, ok := (validate.Outcome{Case: c, Predicted: predictions[i]}).Ratio(t.figure); ok {
				slopes := p.sensitivity[i][k]
				p.observations = append(p.observations, observation{
					i, slices.Index(p.profiles, own), math.Log(ratio) - floats.Dot(slopes, offsets), slopes, weight * t.weight,
				})
			}
		}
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
		if o.profile == index && use(o.run) {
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
