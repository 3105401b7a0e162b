package serve

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"moesim/scenarios"
	"moesim/sim"
)

// maxSettings is more than a model has sizes, or a launch command flags.
const maxSettings = 100

// otherSettings is the origin of the keys that the user sets without a field.
const otherSettings = "Other settings"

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
