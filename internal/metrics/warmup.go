package metrics

import "slices"

const (
	// MSER-5 starts from means of five observations. Beyond maxWarmupMeans,
	// neighbours merge, so that a long warm-up takes no more memory.
	warmupBatch    = 5
	minWarmupMeans = 12
	maxWarmupMeans = 128
	// flatEnough is the spread of logarithms, 1%, below which a trend is of no
	// concern. Without it a large, nearly noiseless system would never settle.
	flatEnough = 0.01
)

// A Warmup finds the end of a run's initial transient by the marginal standard
// error rule (MSER-5; White, Simulation 69(6), 1997). The rule cuts a series
// where the standard error of what remains is least, and the cut is believed
// once it lies in the first half. The zero value is ready.
type Warmup struct {
	means     []float64
	doublings int // of the batch size
	sum       float64
	count     int
	over      bool
}

// Add takes the logarithm of the next observation.
func (w *Warmup) Add(logValue float64) {
	w.sum += logValue
	w.count++
	if w.count < warmupBatch<<w.doublings {
		return
	}
	w.means = append(w.means, w.sum/float64(w.count))
	w.sum, w.count = 0, 0
	if len(w.means) == maxWarmupMeans {
		for i := range maxWarmupMeans / 2 {
			w.means[i] = (w.means[2*i] + w.means[2*i+1]) / 2
		}
		w.means = w.means[:maxWarmupMeans/2]
		w.doublings++
	}
	w.over = len(w.means) >= minWarmupMeans && 2*w.cut() < len(w.means)
}

// Over reports whether the transient lies in the first half of what was observed.
func (w *Warmup) Over() bool { return w.over }

// cut returns how many of the means to drop. A quarter always remain, since a
// few values can be alike by chance.
func (w *Warmup) cut() (best int) {
	var sum, squares, least float64
	for first, mean := range slices.Backward(w.means) {
		sum += mean
		squares += mean * mean
		n := float64(len(w.means) - first)
		if 4*n < float64(len(w.means)) {
			continue
		}
		variance := squares/n - sum*sum/(n*n)
		if squaredError := (variance + flatEnough*flatEnough) / n; least == 0 || squaredError <= least {
			best, least = first, squaredError
		}
	}
	return best
}
