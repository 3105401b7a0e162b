package engine

import (
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// MaxLowLatencyTokens is the highest [Profile.LowLatencyTokens] that SGLang takes, in its layers/moe/token_dispatcher/deepep.py.
const MaxLowLatencyTokens = 1024

// A Refusal is something in a deployment that its engine does not allow.
type Refusal struct {
	// Reason is a clause, such as "its load balancer needs attention DP".
	Reason string `toml:"reason"`
	// Starts says that the engine runs all the same, but not quite as simulated.
	Starts bool `toml:"starts"`

	engine string // with its version
}

// String returns a sentence that names the engine, without a full stop.
func (r Refusal) String() string {
	if r.Starts {
		return r.engine + " differs from the simulation: " + r.Reason
	}
	return r.engine + " would not start this deployment: " + r.Reason
}

// A rule is a row of the table of refusals.
type rule struct {
	span
	When   []string `toml:"when"`   // it applies if the deployment has all of these,
	Unless []string `toml:"unless"` // and none of these
	// Lacks, in place of a reason, are keys of [engine] that the engine has no flag for. Each applies if it is changed.
	Lacks []string `toml:"lacks"`
	Refusal
}

// Refusals returns what the engine, in the profile's version, has against a deployment with some features.
// A feature is a word such as "overlap", or a pair such as "backend=deepep-ll" or "ep=16".
func (p Profile) Refusals(features []string) (refusals []Refusal) {
	has := func(pattern string) bool { return matchesAny(pattern, features) }
	lacks := func(pattern string) bool { return !has(pattern) }
	r, _ := p.release() // CheckVersion reports it
	for _, rule := range r.Rules {
		if slices.ContainsFunc(rule.When, lacks) || slices.ContainsFunc(rule.Unless, has) {
			continue
		}
		if rule.Lacks == nil {
			refusals = append(refusals, rule.Refusal)
		}
		for _, key := range rule.Lacks {
			if value := p.field(key); !value.Equal(r.field(key)) && value.String() != "auto" {
				refusals = append(refusals, Refusal{Reason: "it has no flag for engine." + key, Starts: true})
			}
		}
	}
	for i := range refusals {
		refusals[i].engine = r.Title + " " + r.Version
	}
	return refusals
}

var fieldIndexes = sync.OnceValue(func() map[string][]int {
	indexes := map[string][]int{}
	for f := range reflect.TypeFor[Profile]().Fields() {
		indexes[f.Tag.Get("toml")] = f.Index
	}
	return indexes
})

func (p *Profile) field(key string) reflect.Value {
	return reflect.ValueOf(p).Elem().FieldByIndex(fieldIndexes()[key])
}

// matchesAny reports whether a feature is the pattern itself, begins as "backend=deepep*" does, or is above "ep>160".
func matchesAny(pattern string, features []string) bool {
	if stem, open := strings.CutSuffix(pattern, "*"); open {
		return slices.ContainsFunc(features, func(feature string) bool { return strings.HasPrefix(feature, stem) })
	}
	key, bound, numeric := strings.Cut(pattern, ">")
	if !numeric {
		return slices.Contains(features, pattern)
	}
	limit, _ := strconv.Atoi(bound)
	return slices.ContainsFunc(features, func(feature string) bool {
		value, named := strings.CutPrefix(feature, key+"=")
		if !named {
			return false
		}
		n, _ := strconv.Atoi(value)
		return n > limit
	})
}
