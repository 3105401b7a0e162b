package trials

import (
	"math"

	"moesim/internal/calibration"
	"moesim/internal/metrics"
	"moesim/sim"
	"moesim/study"
)

// Of estimates a figure that cannot be negative. It returns nil if a run lacks the figure.
func Of[T any](runs []T, figure func(T) *float64) *study.Estimate {
	if len(runs) == 0 {
		return nil
	}
	e := &study.Estimate{}
	for _, run := range runs {
		value := figure(run)
		if value == nil {
			return nil
		}
		e.Samples = append(e.Samples, *value)
	}
	mean, half := metrics.Interval(e.Samples)
	e.Mean, e.Low, e.High = mean, max(mean-half, 0), mean+half
	return e
}

// Differ reports whether two estimates from the same seeds can be ordered.
// Each seed gave both the same requests, so the runs are compared in pairs.
// Chance and the model's relative error are independent, and add as squares.
func Differ(a, b *study.Estimate, modelError float64) bool {
	const tiny = 1e-12 // keeps the logarithm of a zero finite
	logRatios := make([]float64, min(len(a.Samples), len(b.Samples)))
	for i := range logRatios {
		logRatios[i] = math.Log((a.Samples[i] + tiny) / (b.Samples[i] + tiny))
	}
	gap, chance := metrics.Interval(logRatios)
	return math.Abs(gap) > math.Hypot(chance, math.Log1p(modelError))
}

// ModelError returns the lead in a figure below which the model cannot order two
// results: in 80% of such pairs of measured runs, the error in their ratio was smaller.
func ModelError(figure calibration.Figure, a, b *sim.Result) float64 {
	return a.Trust.Margin(figure, &b.Trust)
}
