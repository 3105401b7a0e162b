package fitted

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"moesim/input"
	"moesim/topology"
)

// engines lists who a set can be measured under, in the order in which they
// stand in for each other. The last two are libraries called directly.
var engines = []string{"sglang", "vllm", "trtllm", "nccl", AITER}

// AITER is AMD's kernel library, which both vLLM and SGLang call. Its sets come from a tuner's best times.
const AITER = "aiter"

// Engines returns the engines that a set can belong to.
func Engines() []string { return slices.Clone(engines) }

// A Key says what a set of coefficients was measured on.
type Key struct {
	Formula    *Formula
	Generation string
	Engine     string
	Variant    string
}

// String returns the key as a table spells it: "experts hopper vllm fp8 triton".
func (k Key) String() string {
	return strings.TrimSpace(k.Formula.Name + " " + k.Generation + " " + k.Engine + " " + k.Variant)
}

// A Catalog lists the formulas that a kind of table holds.
type Catalog interface{ Formulas() []*Formula }

// A Table holds sets of coefficients. In TOML each set is one line:
//
//	[sets]
//	"gemm hopper vllm bf16" = "floor=3.3 memory=0.91 ..."
//
// A set is parsed only when it is looked up, so a table loads quickly. Call
// [Table.Validate] on one that a user wrote.
type Table[C Catalog] struct {
	Sets map[string]string `toml:"sets,omitempty"`

	trials []trial
}

// A trial answers every look-up of one formula.
type trial struct {
	formula *Formula
	values  Values
}

// MustParse reads a built-in table.
func MustParse[C Catalog](text string) *Table[C] {
	t := new(Table[C])
	if _, err := toml.Decode(text, t); err != nil {
		panic(fmt.Sprintf("built-in coefficients: %v", err))
	}
	return t
}

// Put adds or replaces a set.
func (t *Table[C]) Put(k Key, v Values) {
	if t.Sets == nil {
		t.Sets = map[string]string{}
	}
	t.Sets[k.String()] = k.Formula.format(v)
}

// With returns a table in which the sets of overrides, which may be nil, replace t's.
func (t *Table[C]) With(overrides *Table[C]) *Table[C] {
	if overrides == nil || len(overrides.Sets) == 0 {
		return t
	}
	merged := &Table[C]{Sets: map[string]string{}}
	maps.Copy(merged.Sets, t.Sets)
	maps.Copy(merged.Sets, overrides.Sets)
	return merged
}

// Trial returns a table that answers every look-up of f with v. It lets a fit
// try coefficients on the code that a simulation runs.
func (t *Table[C]) Trial(f *Formula, v Values) *Table[C] {
	return &Table[C]{Sets: t.Sets, trials: append(slices.Clip(t.trials), trial{f, v})}
}

// Find returns the best set for a generation and an engine, given the
// acceptable variants, best first. It gives up the engine first, then the
// variant, then the generation, and at last returns the typical values.
func (t *Table[C]) Find(f *Formula, generation, engine string, variants ...string) Values {
	for _, x := range slices.Backward(t.trials) {
		if x.formula == f {
			return x.values
		}
	}
	if len(t.Sets) == 0 {
		return f.Typical()
	}
	standIns := append([]string{engine}, engines...)
	for _, gen := range topology.NearestGenerations(generation) {
		for _, variant := range variants {
			for _, e := range standIns {
				key := Key{f, gen, e, variant}.String()
				text, ok := t.Sets[key]
				if !ok {
					continue
				}
				v, err := f.parse(text)
				if err != nil {
					panic(fmt.Sprintf("coefficient set %q was not validated: %v", key, err))
				}
				return v
			}
		}
	}
	return f.Typical()
}

// Has reports whether a look-up would find a set of this very generation and variant, under any engine.
func (t *Table[C]) Has(f *Formula, generation, variant string) bool {
	return slices.ContainsFunc(t.trials, func(x trial) bool { return x.formula == f }) ||
		slices.ContainsFunc(engines, func(e string) bool { return t.Sets[Key{f, generation, e, variant}.String()] != "" })
}

// Validate reports every set that is malformed or that no look-up could reach.
// A nil table is valid.
func (t *Table[C]) Validate() error {
	if t == nil {
		return nil
	}
	var catalog C
	var errs []error
	for _, key := range slices.Sorted(maps.Keys(t.Sets)) {
		errs = append(errs, validateSet(catalog.Formulas(), key, t.Sets[key]))
	}
	return errors.Join(errs...)
}

func validateSet(formulas []*Formula, key, text string) error {
	words := strings.Fields(key)
	if len(words) < 3 || strings.Join(words, " ") != key {
		return input.Problemf("", "coefficient set %q is misnamed", key).
			Try("write the formula, generation, engine and any variant, with single spaces between")
	}
	names := make([]string, len(formulas))
	for i, f := range formulas {
		names[i] = f.Name
	}
	i := slices.Index(names, words[0])
	if i < 0 {
		return unknown(key, "formula", words[0], names)
	}
	f := formulas[i]
	switch variant := strings.Join(words[3:], " "); {
	case !slices.Contains(topology.Generations(), words[1]):
		return unknown(key, "generation", words[1], topology.Generations())
	case !slices.Contains(engines, words[2]):
		return unknown(key, "engine", words[2], engines)
	case !slices.Contains(f.Variants, variant):
		return unknown(key, "variant", variant, f.Variants)
	}
	if _, err := f.parse(text); err != nil {
		return input.Problemf("", "coefficient set %q: %v", key, err).Try("a typical set is %q", f.format(f.Typical()))
	}
	return nil
}

// Holds reports whether f belongs in this kind of table.
func (t *Table[C]) Holds(f *Formula) bool {
	var catalog C
	return slices.Contains(catalog.Formulas(), f)
}

// Covers reports whether any set was measured on a generation, other than by [AITER]'s tuner.
func (t *Table[C]) Covers(generation string) bool {
	for key := range t.Sets {
		words := strings.Fields(key)
		if slices.Contains(words, generation) && !slices.Contains(words, AITER) {
			return true
		}
	}
	return false
}
