package kernelfit

import (
	"math"
	"math/rand/v2"
	"slices"

	"moesim/internal/collective"
	"moesim/internal/fitted"
	"moesim/internal/kernel"
	"moesim/units"
)

const (
	folds      = 3
	maxFitRows = 1200 // more rows move the coefficients by less than their error
	rareWeight = 0.2  // of a shape that a benchmark grid has but deployments do not
)

// A trial is the pair of tables under which a sample is predicted.
type trial struct {
	kernels     *kernel.Table
	collectives *collective.Table
}

// A sample is one measurement.
type sample struct {
	predict  func(trial) units.Micros
	rest     func(known *kernel.Table) units.Micros // what else was timed with the kernel, if anything
	shape    [4]int                                 // samples of one shape are held out together
	deployed bool                                   // whether people serve such a shape
	standby  bool                                   // an engine's fallback path, used only if the set has nothing else

	measuredUS, restUS float64
	fold               int
}

// logError returns the logarithm of predicted over measured time.
func (s *sample) logError(t trial) float64 {
	return math.Log((float64(s.predict(t)) + s.restUS) / s.measuredUS)
}

func (s *sample) weight() float64 {
	if s.deployed {
		return 1
	}
	return rareWeight
}

// A set is the samples that share coefficients, and their fit.
type set struct {
	key     fitted.Key
	samples []*sample

	shapes              int
	usual               bool
	values              fitted.Values
	fitErrors, cvErrors []float64 // predicted over measured, less one
}

// newTrial tries some values of a formula. Others that a kernel looks up come from known.
func newTrial(known *kernel.Table, f *fitted.Formula, v fitted.Values) trial {
	return trial{known.Trial(f, v), new(collective.Table).Trial(f, v)}
}

// fit finds the coefficients, and their error on shapes that they did not see.
func (s *set) fit(known *kernel.Table) {
	shuffle(s.samples)
	foldOf := map[[4]int]int{}
	for _, x := range s.samples {
		if _, ok := foldOf[x.shape]; !ok {
			foldOf[x.shape] = len(foldOf) % folds
		}
		x.fold = foldOf[x.shape]
		if x.rest != nil {
			x.restUS = float64(x.rest(known))
		}
	}
	s.shapes = len(foldOf)

	f := s.key.Formula
	parts := new(kernel.Table) // looked up once, as a search would take most of the fit's time
	for _, part := range partsOf[f] {
		parts = parts.Trial(part, known.Find(part, s.key.Generation, s.key.Engine, ""))
	}
	s.values = solve(parts, f, s.samples[:min(len(s.samples), maxFitRows)])
	s.fitErrors = relativeErrors(newTrial(parts, f, s.values), s.samples)
	if s.shapes == 1 {
		return
	}
	for fold := range min(folds, s.shapes) {
		train := slices.DeleteFunc(slices.Clone(s.samples), func(x *sample) bool { return x.fold == fold })
		test := slices.DeleteFunc(slices.Clone(s.samples), func(x *sample) bool { return x.fold != fold })
		values := solve(parts, f, train[:min(len(train), maxFitRows)])
		s.cvErrors = append(s.cvErrors, relativeErrors(newTrial(parts, f, values), test)...)
	}
}

// shuffle makes any prefix a fair subsample, the same on every run.
func shuffle(samples []*sample) {
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(samples), func(i, j int) { samples[i], samples[j] = samples[j], samples[i] })
}

func relativeErrors(t trial, samples []*sample) []float64 {
	errs := make([]float64, len(samples))
	for i, x := range samples {
		errs[i] = math.Expm1(x.logError(t))
	}
	return errs
}
