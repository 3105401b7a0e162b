package serve

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"moesim/internal/layout"
	"moesim/internal/report"
	"moesim/scenarios"
	"moesim/sim"
	"moesim/units"
)

// scenario returns the form's settings. With an error, they are those that could be read.
func (f *form) scenario() (scenarios.Scenario, error) {
	s := f.start.Scenario.Without("description", "compare").Without(f.unsets...)
	s = f.withSkew(f.withKeys(f.withModel(s)))
	for _, a := range f.sets {
		s = s.With(otherSettings, a.setting())
	}
	s, err := f.withLoads(s)
	if err != nil {
		return s, err
	}
	return f.withLayouts(s)
}

// withModel applies the model and its weights.
func (f *form) withModel(s scenarios.Scenario) scenarios.Scenario {
	model, weights := fieldNamed("model"), fieldNamed("weights")
	if f.values["model"] != pastedModel {
		return f.withKey(f.withKey(s, model), weights)
	}
	describing := func(sizes []assignment) scenarios.Scenario {
		var settings []scenarios.Setting
		for _, a := range sizes {
			settings = append(settings, a.setting())
		}
		return s.Without("model").With(model.Label, settings...)
	}
	described, precision := describing(f.sizes), f.values["weights"]
	m, err := described.Model()
	switch {
	case precision == "" || err != nil:
		return described
	case described.Has("model.layers"): // its sizes state each part's precision, which the key alone would leave
		return describing(sizesOf(m.Quantize(units.Precision(precision))))
	}
	return described.With(weights.Label, scenarios.Setting{Key: weights.key, Value: precision})
}

// withKeys applies the other fields that are one key each.
func (f *form) withKeys(s scenarios.Scenario) scenarios.Scenario {
	if f.values["eplb"] == "" && f.changed("eplb") {
		s = s.Without("balance.policy", "balance.counts", "balance.interval", "balance.window", "balance.blocking")
	}
	if f.values["sessions"] == "" && f.changed("sessions") {
		s = s.Without("workload.max_pause")
	}
	names := []string{"gpu", "engine", "host", "sessions", "requests", "experts", "skew", "eplb"}
	if f.values["sessions"] == "" { // sessions have lengths of their own
		names = append(names, "input", "output")
	}
	for _, name := range names {
		s = f.withKey(s, fieldNamed(name))
	}
	return s
}

// grouped matches a number whose thousands are set apart, like 1,500.
var grouped = regexp.MustCompile(`\b\d{1,3}(,\d{3})+\b`)

func withoutCommas(text string) string { return strings.ReplaceAll(text, ",", "") }

// withKey applies a field if it has changed. An empty one takes the key's default.
func (f *form) withKey(s scenarios.Scenario, field *field) scenarios.Scenario {
	value := f.values[field.Name]
	switch {
	case !f.changed(field.Name):
		return s
	case value == "":
		return s.Without(field.key)
	case field.Name == "experts": // as copied from a program's output or a spreadsheet
		value = strings.Join(strings.Fields(strings.Trim(value, "[]()")), " ")
	default:
		value = grouped.ReplaceAllStringFunc(value, withoutCommas)
	}
	return s.With(field.Label, scenarios.Setting{Key: field.key, Value: value})
}

func (f *form) withSkew(s scenarios.Scenario) scenarios.Scenario {
	m, err := s.Model()
	if err == nil && m.Experts == 0 { // the page disables these fields
		return s.Without("skew", "balance")
	}
	if err == nil && s.Has("skew.loads") && !f.changed("experts") && m.Experts != f.start.Config.Model.Experts {
		s = s.Without("skew.loads").WithNotes(f.values["start"] + "'s loads are for another number of experts, so they are left out")
	}
	field := fieldNamed("strength")
	switch strength, err := strconv.ParseFloat(f.values[field.Name], 64); {
	case err == nil && strength == 0: // to the key, 0 means unset
		return s.Without("skew").With(field.Label, scenarios.Setting{Key: "skew.kind", Value: "uniform"})
	case err == nil && strength == 1:
		return s
	}
	return s.With(field.Label, scenarios.Setting{Key: field.key, Value: f.values[field.Name]})
}

func (f *form) withLayouts(s scenarios.Scenario) (scenarios.Scenario, error) {
	field, names := fieldNamed("layouts"), f.list("layouts")
	if len(names) > maxLayouts {
		return s, field.problemf("the page compares up to %d layouts", maxLayouts).Try(beyondLimits)
	}
	for _, name := range names {
		if _, err := s.WithLayout(field.Label, name); err != nil {
			return s, err
		}
		gpus := 0
		for side := range strings.SplitSeq(name, sim.LayoutSeparator) {
			l, _ := layout.Parse(strings.Trim(side, `"'`)) // WithLayout has read it
			gpus += l.WithDefaults().GPUs()
		}
		if gpus > maxGPUs {
			return s, field.problemf("%s has more than the page's %s GPUs", name, report.Count(maxGPUs)).Try(beyondLimits)
		}
	}
	if len(names) == 0 {
		return s.Without("layout", "prefill"), nil
	}
	if len(names) > 1 {
		s = s.With(field.Label, scenarios.Setting{Key: "compare.layouts", Value: strings.Join(names, ",")})
	}
	if !f.changed("layouts") {
		return withOwnLayout(s, slices.Insert(names, 0, layoutName(f.start)))
	}
	// A name says how many replicas it has, and the built-in's must not stay unseen.
	return withOwnLayout(s.Without("layout.replicas", "prefill.replicas"), names)
}

// withOwnLayout gives a scenario the first of some layouts that has a use for the most of its settings, and drops the rest.
func withOwnLayout(s scenarios.Scenario, names []string) (scenarios.Scenario, error) {
	twoSided := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.Contains(name, sim.LayoutSeparator) })
	if len(twoSided) > 0 {
		names = twoSided
	} else {
		s = s.Without("prefill", "engine.first_token")
	}
	var best scenarios.Scenario
	var useless []string
	for i, name := range names {
		own, dropped, err := s.ForLayout(fieldNamed("layouts").Label, name)
		if err != nil {
			return s, err
		}
		if i == 0 || len(dropped) < len(useless) {
			best, useless = own, dropped
		}
	}
	if len(useless) > 0 {
		best = best.WithNotes("left out, as this layout has no use for them: " + strings.Join(useless, ", "))
	}
	return best, nil
}

// ambiguousLoad matches an item that may be one load or several, like 1,500, and a list with such a number as 1,024 in it.
var ambiguousLoad = regexp.MustCompile(`(^|[ ;])\d{1,3}(,\d{3})+($|[ ;]|, )|\d,0\d\d\b`)

// withLoads makes the heaviest load the scenario's own, so that it is the one that is checked.
func (f *form) withLoads(s scenarios.Scenario) (scenarios.Scenario, error) {
	field, texts := fieldNamed("load"), f.list("load")
	switch {
	case !f.changed("load") && !f.changed("arrivals"):
		return s, nil
	case len(texts) == 0 || len(texts) > maxLoads:
		return s, field.problemf("the page takes 1 to %d loads", maxLoads).Try("write them like 8, 64, 512")
	case ambiguousLoad.MatchString(f.values["load"]):
		return s, field.problemf("a comma in %s may set thousands apart, or one load from the next", f.values["load"]).
			Try("write a thousand as 1000, and put a space between loads")
	}
	var loads []float64
	for _, text := range texts {
		load, err := strconv.ParseFloat(text, 64)
		if err != nil || !(load > 0 && load <= maxRequests) {
			return s, field.problemf("%q is not a number above 0 and up to %s", text, report.Count(maxRequests))
		}
		loads = append(loads, load)
	}
	arrivals := f.values["arrivals"]
	if len(loads) > 1 {
		s = s.With(field.Label, scenarios.Setting{Key: "compare." + arrivals, Value: strings.Join(texts, ",")})
	}
	return s.With(field.Label, scenarios.Setting{Key: "workload." + arrivals, Value: texts[slices.Index(loads, slices.Max(loads))]}), nil
}
