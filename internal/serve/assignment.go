package serve

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"moesim/input"
	"moesim/internal/schema"
	"moesim/scenarios"
)

// An assignment is a key with its value, as typed after --set.
type assignment struct{ Key, Value string }

func parseAssignment(text string) assignment {
	key, value, _ := strings.Cut(strings.TrimPrefix(text, "--set "), "=")
	return assignment{schema.NormalKey(key), strings.TrimSpace(value)}
}

func assignmentsOf(s scenarios.Scenario) (all []assignment) {
	for _, one := range s.Settings() {
		all = append(all, assignment{one.Key, fmt.Sprint(one.Value)})
	}
	return all
}

func (a assignment) String() string { return a.Key + "=" + a.Value }

func (a assignment) setting() scenarios.Setting { return scenarios.Setting{Key: a.Key, Value: a.Value} }

// within reports whether it sets a key, or something inside that.
func (a assignment) within(key string) bool { return strings.HasPrefix(a.Key+".", key+".") }

var (
	// layoutKey matches the keys that a layout's name gives.
	layoutKey = regexp.MustCompile(`^(layout|prefill)(\.(tp|dp|ep|pp|dcp|pcp|dwdp|ffn|replicas))?$`)
	// entryNumber matches the part of a key that picks one of a list of tables.
	entryNumber = regexp.MustCompile(`\.\d+\b`)
)

func (a assignment) schema() *schema.Key {
	return scenarios.Schema().Lookup(entryNumber.ReplaceAllString(a.Key, ""))
}

// check refuses a key that is unknown, or that names a file or is a table which may hold such a one.
// Every key that a request chooses passes through here.
func (a assignment) check() error {
	var p *input.Problem
	switch k := a.schema(); {
	case len(a.String()) > maxListBytes:
		p = input.Problemf("", "it is longer than %d characters", maxListBytes)
	case a.Value == "":
		p = input.Problemf("", "%.60q has no value", a.Key).Try("write it like engine.max_batched_tokens=4096")
	case k == nil:
		p = input.Problemf("", "unknown key %.60q", a.Key)
		if better := input.Problems(scenarios.Schema().Assign(reflect.ValueOf(new(scenarios.Spec)).Elem(), a.Key, a.Value)); better != nil {
			p = better[0]
		}
	case k.Path:
		p = input.Problemf("", "%s names a file, and the page opens none", a.Key).Try("download the scenario and add it there")
	case slices.ContainsFunc(k.All(), func(k *schema.Key) bool { return k.Path }):
		p = input.Problemf("", "%s is a table", a.Key).Try("set its keys one at a time")
	case layoutKey.MatchString(a.Key) || a.within("compare"):
		p = input.Problemf("", "%s has a field of its own", a.Key).Try("use Layouts or Load")
	default:
		return nil
	}
	return p.At(otherSettings, 0)
}

// settableKeys returns the keys to suggest to one who sets any.
func settableKeys() []*schema.Key {
	return slices.DeleteFunc(scenarios.Schema().All(), func(k *schema.Key) bool {
		_, v := scenarios.Schema().Field(reflect.ValueOf(scenarios.Spec{}), k.Name) // a key in a list of tables needs an entry's number
		return v.Kind() == reflect.Slice && v.Type() != k.Type || k.Keys != nil || assignment{k.Name, "any"}.check() != nil
	})
}
