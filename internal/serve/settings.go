package serve

import (
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"moesim/input"
	"moesim/internal/schema"
	"moesim/scenarios"
	"moesim/sim"
)

// maxSettings is more than a model has sizes, or a launch command flags.
const maxSettings = 100

// otherSettings is the origin of the keys that the user sets without a field.
const otherSettings = "Other settings"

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

// set gives a key its value, in its field if it has one.
func (f *form) set(a assignment) error {
	if err := a.check(); err != nil {
		return err
	}
	switch field := fieldFor(a.Key); {
	case a == assignment{"balance.eplb", string(sim.NoEPLB)}:
		return f.fill(field, "")
	case field != nil:
		return f.fill(field, a.Value)
	case isLoad(a.Key):
		f.values["arrivals"] = strings.TrimPrefix(a.Key, "workload.")
		return f.fill(fieldNamed("load"), a.Value)
	}
	if i := slices.IndexFunc(f.sets, func(earlier assignment) bool { return earlier.Key == a.Key }); i >= 0 {
		f.sets[i] = a
	} else {
		f.sets = append(f.sets, a)
	}
	return nil
}

func isLoad(key string) bool { return key == "workload.concurrency" || key == "workload.rate" }

func (f *form) addSize(a assignment) error {
	a.Key = "model." + strings.TrimPrefix(a.Key, "model.")
	err := a.check()
	if err == nil {
		f.sizes = append(f.sizes, a)
	}
	return err
}

// without returns the form with no setting of a key, whoever made it.
func (f *form) without(key string) *form {
	c := f.clone()
	c.sets = slices.DeleteFunc(c.sets, func(a assignment) bool { return a.within(key) })
	if f.start.Scenario.Has(key) && !slices.Contains(f.unsets, key) {
		c.unsets = append(c.unsets, key)
	}
	if field := fieldFor(key); field != nil && field.check("") == nil && field.Name != "strength" {
		c.values[field.Name] = ""
	}
	return c
}

// others returns the settings that no field shows: those of the built-in that are still in force, and then the user's.
func (f *form) others() (all []assignment) {
	s, _ := f.scenario() // as far as it can be read
	for _, one := range s.Settings() {
		a := assignment{one.Key, fmt.Sprint(one.Value)}
		amended := one.Origin == otherSettings && f.start.Scenario.Has(a.Key) && !slices.Contains(f.unsets, a.Key) &&
			!slices.ContainsFunc(f.sets, func(own assignment) bool { return own.Key == a.Key }) // a list, one entry of which is the user's
		if (one.Origin == f.values["start"] || amended) && !f.shows(a) {
			all = append(all, a)
		}
	}
	return append(all, f.sets...)
}

const phaseKey = "measure.phase"

// phase returns the one that the form simulates, even if it cannot be resolved.
func (f *form) phase() sim.Phase {
	for _, a := range f.others() {
		if a.Key == phaseKey {
			return sim.Phase(strings.ToLower(a.Value))
		}
	}
	return sim.BothPhases
}

// shows reports whether a field's value says all that a setting does.
func (f *form) shows(a assignment) bool {
	field := fieldFor(a.Key)
	if field == nil {
		return layoutKey.MatchString(a.Key) || isLoad(a.Key)
	}
	typed := scenarios.Scenario{}.With("", assignment{a.Key, f.values[field.Name]}.setting())
	return slices.Contains(assignmentsOf(typed), a)
}

// A chip is a setting that no field shows.
type chip struct {
	assignment
	Help    string
	Unused  bool   // the layout has no use for it
	Removed string // the query without it
}

// settings are what the page shows of a form, apart from its fields.
type settings struct {
	Query   string
	Hidden  url.Values
	Refused []problem
	Chips   []chip
	// OnePhase warns that the figures are not those of whole requests.
	OnePhase *caution

	Dense  bool
	Pasted string // the name of the pasted model, if there is one
}

type caution struct {
	Text string
	Cure action
}

func (f *form) settings(refused error) settings {
	shown := settings{Query: f.Query(), Hidden: f.unfielded(), Refused: problemsOf(refused)}
	s, _ := f.scenario() // the answer says what is wrong with it
	if m, err := s.Model(); err == nil {
		shown.Dense = m.Experts == 0
	}
	for _, a := range f.sizes {
		if a.Key == "model.name" {
			shown.Pasted = a.Value
		}
	}
	for _, a := range f.others() {
		shown.Chips = append(shown.Chips, chip{a, a.schema().Help, !s.Has(a.Key), f.without(a.Key).Query()})
	}
	phase := f.phase()
	if absent := map[sim.Phase]string{sim.DecodeOnly: "prefill", sim.PrefillOnly: "decode"}[phase]; absent != "" {
		const text = "Only %s is simulated, as if other GPUs did the %s. If these do both, they serve less than is shown."
		shown.OnePhase = &caution{fmt.Sprintf(text, phase, absent), action{Label: "Simulate whole requests", Query: f.without(phaseKey).Query()}}
	}
	return shown
}

// serveSettings reads a query and simulates nothing, so that the form and the address follow a change at once.
func (p *Page) serveSettings(w http.ResponseWriter, r *http.Request) {
	f, refused := readForm(r.URL.Query(), p.start)
	p.render(w, http.StatusOK, "settings", f.settings(refused))
}
