package engine

import (
	"slices"
	"strings"
)

// A Refusal is a combination of features that an engine does not start with.
// A feature is a word such as "overlap", or a pair such as "backend=deepep-ll",
// and a pattern that ends in * stands for all that begin with it.
type Refusal struct {
	When   []string `toml:"when"`   // it applies if the deployment has all of these,
	Unless []string `toml:"unless"` // and none of these
	Reason string   `toml:"reason"`
}

// Refuses returns why an engine would not run a deployment that has some features.
func Refuses(engine string, features []string) (reasons []string) {
	has := func(pattern string) bool {
		stem, open := strings.CutSuffix(pattern, "*")
		return slices.ContainsFunc(features, func(f string) bool { return f == pattern || open && strings.HasPrefix(f, stem) })
	}
	lacks := func(pattern string) bool { return !has(pattern) }
	for _, r := range presets[engine].Refusals {
		if !slices.ContainsFunc(r.When, lacks) && !slices.ContainsFunc(r.Unless, has) {
			reasons = append(reasons, r.Reason)
		}
	}
	return reasons
}
