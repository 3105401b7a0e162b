package kernelfit

import (
	"math"

	"gonum.org/v1/gonum/mat"

	"moesim/internal/fitted"
	"moesim/internal/kernel"
)

const (
	// outlierScale is the log error beyond which the loss grows only linearly.
	outlierScale = 0.1
	// priorWeight pulls each term toward its typical value, against a mean loss
	// near 0.01: enough to settle a term that the samples do not determine.
	priorWeight = 5e-5

	maxIterations = 60
	maxDamping    = 1e4
	tolerance     = 1e-5 // the relative gain at which the search stops
)

// A problem is a robust least-squares fit of log times. Its unknowns are the
// logits of the terms within their ranges, so every point is physically possible.
type problem struct {
	known   *kernel.Table
	formula *fitted.Formula
	samples []*sample
	weight  float64 // of all samples
	prior   *mat.VecDense
}

// solve minimises the loss by Levenberg-Marquardt, reweighting at each step.
// gonum/optimize has no least-squares method, and its general ones need ten
// times the evaluations.
func solve(known *kernel.Table, f *fitted.Formula, samples []*sample) fitted.Values {
	p := problem{known: known, formula: f, samples: samples, prior: mat.NewVecDense(len(f.Terms), nil)}
	for _, s := range samples {
		p.weight += s.weight()
	}
	for i, term := range f.Terms {
		p.prior.SetVec(i, math.Log((term.Typical-term.Min)/(term.Max-term.Typical)))
	}
	x, damping := mat.VecDenseCopyOf(p.prior), 1e-2
	residuals := p.residuals(x)
	loss := p.loss(x, residuals)
	for range maxIterations {
		hessian, gradient := p.linearize(x, residuals)
		before := loss
		for ; damping < maxDamping; damping *= 4 {
			next := dampedStep(x, hessian, gradient, damping)
			nextResiduals := p.residuals(next)
			if nextLoss := p.loss(next, nextResiduals); nextLoss < loss {
				x, residuals, loss, damping = next, nextResiduals, nextLoss, damping/4
				break
			}
		}
		if before-loss <= tolerance*before {
			break
		}
	}
	return p.values(x)
}

func (p *problem) values(x *mat.VecDense) fitted.Values {
	var v fitted.Values
	for i, term := range p.formula.Terms {
		v[i] = term.Min + (term.Max-term.Min)/(1+math.Exp(-x.AtVec(i)))
	}
	return v
}

func (p *problem) residuals(x *mat.VecDense) []float64 {
	t := newTrial(p.known, p.formula, p.values(x))
	r := make([]float64, len(p.samples))
	for i, s := range p.samples {
		r[i] = s.logError(t)
	}
	return r
}

// softness is 1 for a small residual and grows with an outlier's size.
func softness(residual float64) float64 { return math.Hypot(1, residual/outlierScale) }

// loss is the weighted mean of the soft-L1 loss, plus the prior.
func (p *problem) loss(x *mat.VecDense, residuals []float64) float64 {
	var sum float64
	for i, r := range residuals {
		sum += p.samples[i].weight() * 2 * outlierScale * outlierScale * (softness(r) - 1)
	}
	var drift mat.VecDense
	drift.SubVec(x, p.prior)
	return sum/p.weight + priorWeight*mat.Dot(&drift, &drift)
}

// linearize returns half the Gauss-Newton Hessian and half the gradient of the loss.
func (p *problem) linearize(x *mat.VecDense, residuals []float64) (*mat.SymDense, *mat.VecDense) {
	const h = 1e-5
	scales := make([]float64, len(residuals))
	scaled := mat.NewVecDense(len(residuals), nil)
	for i, r := range residuals {
		scales[i] = math.Sqrt(p.samples[i].weight() / p.weight / softness(r))
		scaled.SetVec(i, scales[i]*r)
	}
	slopes := mat.NewDense(x.Len(), len(residuals), nil)
	for j := range x.Len() {
		moved := mat.VecDenseCopyOf(x)
		moved.SetVec(j, x.AtVec(j)+h)
		for i, r := range p.residuals(moved) {
			slopes.Set(j, i, scales[i]*(r-residuals[i])/h)
		}
	}
	var hessian mat.SymDense
	var gradient, drift mat.VecDense
	hessian.SymOuterK(1, slopes)
	gradient.MulVec(slopes, scaled)
	drift.SubVec(x, p.prior)
	gradient.AddScaledVec(&gradient, priorWeight, &drift)
	return &hessian, &gradient
}

// dampedStep returns the next point, or x if the system is too ill-conditioned to solve.
func dampedStep(x *mat.VecDense, hessian *mat.SymDense, gradient *mat.VecDense, damping float64) *mat.VecDense {
	system := mat.DenseCopyOf(hessian)
	for i := range x.Len() {
		system.Set(i, i, system.At(i, i)+priorWeight+damping)
	}
	var step mat.VecDense
	if err := step.SolveVec(system, gradient); err != nil {
		return x
	}
	step.SubVec(x, &step)
	return &step
}
