package kernelfit

import (
	"bytes"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/BurntSushi/toml"
	"gonum.org/v1/gonum/stat"

	"moesim/input"
	"moesim/internal/collective"
	"moesim/internal/fitted"
	"moesim/internal/kernel"
	"moesim/internal/outdir"
)

// A Result holds the sets that were fitted, and no others.
type Result struct {
	Kernels     *kernel.Table
	Collectives *collective.Table

	Rows     int        // measurements read, in scope or not
	Sets     []Accuracy // one for each set, by name
	Formulas []Accuracy // one for each formula, over all its sets
}

// Accuracy says how well a set or a formula matches its measurements.
type Accuracy struct {
	Name    string  `json:"name"`
	Rows    int     `json:"rows"`
	Usual   bool    `json:"usual,omitempty"` // a MoE family that also stands as the engine's usual kernel
	Fitted  Errors  `json:"fitted"`
	HeldOut *Errors `json:"held_out"` // on shapes left out of the fit; nil if there is only one shape
}

// Errors summarises predicted over measured time, less one, in percent.
type Errors struct {
	MedianPct float64 `json:"median_pct"` // of the absolute error
	P90Pct    float64 `json:"p90_pct"`    // of the absolute error
	BiasPct   float64 `json:"bias_pct"`   // the median signed error
}

func summarize(errs []float64) *Errors {
	if len(errs) == 0 {
		return nil
	}
	errs = slices.Clone(errs)
	slices.Sort(errs)
	percent := func(q float64) float64 { return 100 * stat.Quantile(q, stat.Empirical, errs, nil) }
	bias := percent(0.5)
	for i, e := range errs {
		errs[i] = math.Abs(e)
	}
	slices.Sort(errs)
	return &Errors{MedianPct: percent(0.5), P90Pct: percent(0.9), BiasPct: bias}
}

func accuracy(name string, sets ...*set) Accuracy {
	var fit, heldOut []float64
	for _, s := range sets {
		fit, heldOut = append(fit, s.fitErrors...), append(heldOut, s.cvErrors...)
	}
	return Accuracy{Name: name, Rows: len(fit), Fitted: *summarize(fit), HeldOut: summarize(heldOut)}
}

// report fills in the accuracies from sets, which are sorted by name.
func (r *Result) report(sets []*set) {
	first := 0
	for i, s := range sets {
		a := accuracy(s.key.String(), s)
		a.Usual = s.usual
		r.Sets = append(r.Sets, a)
		if i+1 == len(sets) || sets[i+1].key.Formula != s.key.Formula {
			r.Formulas = append(r.Formulas, accuracy(s.key.Formula.Name, sets[first:i+1]...))
			first = i + 1
		}
	}
}

func (r *Result) put(key fitted.Key, v fitted.Values) {
	if r.Kernels.Holds(key.Formula) {
		r.Kernels.Put(key, v)
	} else {
		r.Collectives.Put(key, v)
	}
}

const shippedHeader = `# Written by "moesim calibrate KERNEL_DIR --ship ."; do not edit.
# docs/kernels.md gives the formulas' errors and the measurements' sources.

`

// WriteShipped replaces the built-in coefficients in a checkout of this project.
// Sets that the tables did not cover stay as they are.
func (r *Result) WriteShipped(repoRoot string) error {
	kernels := filepath.Join(repoRoot, "internal", "kernel", "shipped.toml")
	collectives := filepath.Join(repoRoot, "internal", "collective", "shipped.toml")
	if _, err := os.Stat(kernels); err != nil {
		return input.Problemf("", "is not a checkout of moesim").At(repoRoot, 0).Try("name the folder that holds go.mod")
	}
	if len(r.Kernels.Sets) == 0 || len(r.Collectives.Sets) == 0 {
		return input.Problemf("", "the built-in coefficients need both kernel and collective tables").Try("fit the whole folder")
	}
	return errors.Join(
		writeTable(kernels, kernel.Shipped().With(r.Kernels)),
		writeTable(collectives, collective.Shipped().With(r.Collectives)))
}

func writeTable(path string, table any) error {
	text := bytes.NewBufferString(shippedHeader)
	encoder := toml.NewEncoder(text)
	encoder.Indent = ""
	if err := encoder.Encode(table); err != nil {
		return err
	}
	return outdir.Replace(path, text.Bytes())
}
