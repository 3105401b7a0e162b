package serve

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"moesim/input"
	"moesim/scenarios"
	"moesim/sim"
	"moesim/workload"
)

// DefaultStart is the built-in scenario that the page opens with.
const DefaultStart = "skew-example"

// A form is all that the page's address holds: a built-in scenario, the value of each field,
// and what has been done to the keys that have no field. Only fields that have changed are applied.
type form struct {
	start           *scenarios.Resolved
	initial, values map[string]string

	sets   []assignment // the user's other settings
	unsets []string     // keys of the built-in's that the user has removed
	sizes  []assignment // the keys of a pasted model
	pin    string       // the query of the form whose result is pinned
}

func (f *form) changed(name string) bool { return f.values[name] != f.initial[name] }

// readForm lays a query over the built-in that it names, or else over the usual one.
// It leaves out what it cannot take, and returns that as problems beside the form.
func readForm(query url.Values, usual string) (*form, error) {
	start := cmp.Or(query.Get("start"), usual)
	problems := []error{fieldNamed("start").check(start)}
	if problems[0] != nil {
		start = usual
	}
	r, _ := builtin(start) // the field offers only those that resolve
	f := &form{start: r, initial: valuesOf(r), values: valuesOf(r)}
	f.values["start"] = start
	for _, name := range slices.Sorted(maps.Keys(query)) {
		if name != "start" && name != "set" {
			problems = append(problems, f.read(name, query[name]))
		}
	}
	problems = append(problems, f.read("set", query["set"])) // last, as it may change a field
	return f, errors.Join(problems...)
}

// read takes the values of one name in a query.
func (f *form) read(name string, values []string) error {
	if len(values) > maxSettings {
		return input.Problemf("", "the page takes up to %d other settings", maxSettings).Try(beyondLimits)
	}
	var problems []error
	for _, value := range values {
		value = strings.TrimSpace(value)
		switch field := fieldNamed(name); {
		case field != nil:
			problems = append(problems, f.fill(field, value))
		case name == "set":
			problems = append(problems, f.set(parseAssignment(value)))
		case name == "size":
			problems = append(problems, f.addSize(parseAssignment(value)))
		case name == "unset":
			f.unsets = append(f.unsets, value)
		case name == "pin":
			f.pin = value
		default:
			return input.Problemf("", "the page has no setting %.40q", name).At("Address", 0)
		}
	}
	return errors.Join(problems...)
}

func (f *form) fill(field *field, value string) error {
	err := field.check(value)
	if err == nil {
		f.values[field.Name] = value
	}
	return err
}

// unfielded returns the part of the form's query that no field holds.
func (f *form) unfielded() url.Values {
	query := url.Values{"unset": f.unsets}
	for name, all := range map[string][]assignment{"set": f.sets, "size": f.sizes} {
		for _, one := range all {
			query.Add(name, one.String())
		}
	}
	if f.pin != "" {
		query.Set("pin", f.pin)
	}
	return query
}

// Query returns the query that [readForm] reads as this form.
func (f *form) Query() string {
	query := f.unfielded()
	for _, field := range fields() {
		query.Set(field.Name, f.values[field.Name])
	}
	return query.Encode()
}

func (f *form) clone() *form {
	c := *f
	c.values, c.sets, c.unsets, c.sizes = maps.Clone(f.values), slices.Clone(f.sets), slices.Clone(f.unsets), slices.Clone(f.sizes)
	return &c
}

// with returns the form with another value in one field.
func (f *form) with(name, value string) *form {
	c := f.clone()
	c.values[name] = value
	return c
}

// valuesOf fills the form from a scenario. Of a comparison it takes the layouts
// and not the list of loads, so that a change is answered at once.
func valuesOf(r *scenarios.Resolved) map[string]string {
	c, w := &r.Config, &r.Config.Workload
	values := map[string]string{
		"model": c.Model.Name, "gpu": c.Serve.GPU.Name, "engine": c.Serve.Engine.Name,
		"layouts":  cmp.Or(strings.Join(r.Spec.Compare.Layouts, ", "), layoutName(r)),
		"sessions": w.Sessions.Preset, "arrivals": "rate",
		"input": lengthText(w.Input), "output": lengthText(w.Output), "strength": "1",
	}
	if w.Closed() {
		values["arrivals"], values["load"] = "concurrency", strconv.Itoa(w.Concurrency)
	} else if w.Rate > 0 {
		values["load"] = fmt.Sprint(w.Rate)
	}
	for _, one := range r.Scenario.Settings() {
		field, text := fieldFor(one.Key), fmt.Sprint(one.Value)
		if field != nil && slices.Contains([]string{"weights", "host", "requests", "experts", "eplb"}, field.Name) && text != "off" {
			values[field.Name] = strings.Trim(text, "[]")
		}
	}
	return values
}

// layoutName names the layout as it was given, without the replicas that an autoscaler starts with.
func layoutName(r *scenarios.Resolved) string {
	if r.Config.Prefill == nil {
		return r.Spec.Layout.String()
	}
	return r.Spec.Prefill.String() + sim.LayoutSeparator + r.Spec.Layout.String()
}

// lengthText writes a fixed or uniform length. Others have no short form.
func lengthText(l workload.Length) string {
	switch {
	case l.Value > 0:
		return strconv.Itoa(l.Value)
	case l.Max > 0 && l == workload.Uniform(l.Min, l.Max):
		return fmt.Sprintf("%d..%d", l.Min, l.Max)
	}
	return ""
}

// list returns the items of a field that takes several.
func (f *form) list(name string) []string {
	return strings.Fields(strings.NewReplacer(",", " ", ";", " ", " +", "+", "+ ", "+", " / ", "/").Replace(f.values[name]))
}
