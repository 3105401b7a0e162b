// Package fitted stores the coefficients of cost formulas, and finds the set
// that suits a GPU and an engine best. Packages kernel and collective each
// keep one [Table].
package fitted

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"moesim/input"
	"moesim/internal/spelling"
)

// A Formula names a cost formula and its coefficients.
type Formula struct {
	Name     string
	Terms    []Term
	Variants []string // what else selects a set, such as "fp8 triton"; "" if nothing does
}

// A Term is one coefficient of a formula.
type Term struct {
	Name     string
	Typical  float64 // where a fit starts, and stays if the measurements are silent
	Min, Max float64 // the physically possible range
}

// Efficiency returns a term that is a share of a data-sheet rate.
func Efficiency(name string, typical float64) Term { return Term{name, typical, 0.01, 1} }

// Cost returns a term that adds time, and may be absent.
func Cost(name string, typical float64) Term { return Term{name, typical, 0, 1000 * typical} }

// MaxTerms is the most terms that a formula has.
const MaxTerms = 8

// Values are a formula's coefficients, in the order of its terms.
type Values [MaxTerms]float64

// Typical returns the typical value of each term.
func (f *Formula) Typical() Values {
	var v Values
	for i, term := range f.Terms {
		v[i] = term.Typical
	}
	return v
}

// format writes values as "floor=3.3 memory=0.91". Three digits are finer than
// any fit's error.
func (f *Formula) format(v Values) string {
	fields := make([]string, len(f.Terms))
	for i, term := range f.Terms {
		fields[i] = fmt.Sprintf("%s=%.3g", term.Name, v[i])
	}
	return strings.Join(fields, " ")
}

// parse reads what format writes, with the terms in any order.
func (f *Formula) parse(text string) (Values, error) {
	var v Values
	var seen [MaxTerms]bool
	for field := range strings.FieldsSeq(text) {
		name, number, _ := strings.Cut(field, "=")
		i := slices.IndexFunc(f.Terms, func(t Term) bool { return t.Name == name })
		if i < 0 || seen[i] {
			return v, fmt.Errorf("unknown or repeated term %q", name)
		}
		x, err := strconv.ParseFloat(number, 64)
		if term := f.Terms[i]; err != nil || !(x >= term.Min && x <= term.Max) {
			return v, fmt.Errorf("%s must be a number from %g to %g, not %q", name, term.Min, term.Max, number)
		}
		v[i], seen[i] = x, true
	}
	if i := slices.Index(seen[:len(f.Terms)], false); i >= 0 {
		return v, fmt.Errorf("%s is missing", f.Terms[i].Name)
	}
	return v, nil
}

// unknown describes a word of a set's key that is not among the known ones.
func unknown(key, what, word string, known []string) error {
	return input.Problemf("", "coefficient set %q: unknown %s %q", key, what, word).Try("%s", spelling.Suggest(word, known))
}
