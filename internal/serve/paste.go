package serve

import (
	"errors"
	"io"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"moesim/input"
	"moesim/internal/report"
	"moesim/model"
	"moesim/scenarios"
	"moesim/scenarios/launch"
	"moesim/units"
)

// maxPasteBytes has room for a config that lists every quantised module.
const maxPasteBytes = 8 * units.MiB

// pastedText names it in problems.
const pastedText = "Pasted text"

// codeFence matches the lines around text that is copied from Markdown.
var codeFence = regexp.MustCompile("(?m)^```\\w*\r?$")

// A reading is the form that pasted text gives. The text itself is not kept.
type reading struct {
	Query, Summary string
	Notes          []string
}

func (p *Page) paste(r *http.Request, f *form) (any, error) {
	body, err := io.ReadAll(io.LimitReader(r.Body, int64(maxPasteBytes)+1))
	if err != nil {
		return nil, err
	}
	var read reading
	text := strings.TrimSpace(codeFence.ReplaceAllString(strings.TrimPrefix(string(body), "\ufeff"), ""))
	switch {
	case len(body) > int(maxPasteBytes):
		err = input.Problemf("", "it is larger than %v", maxPasteBytes)
	case strings.HasPrefix(text, "{"):
		read, err = f.readConfig(text)
	default:
		read, err = f.readCommand(text)
	}
	for _, p := range input.Problems(err) {
		p.File = pastedText
	}
	return read, err
}

// readConfig makes a config.json the form's model: a preset that is just like it, or else its sizes.
func (f *form) readConfig(text string) (reading, error) {
	m, err := model.ParseConfig("pasted-model", []byte(text))
	if err != nil {
		return reading{}, err
	}
	next := f.withModelNamed(pastedModel)
	for _, name := range model.Presets() {
		if preset, _ := model.Preset(name); slices.Equal(shapeOf(preset), shapeOf(m)) {
			return reading{Query: f.withModelNamed(name).Query(), Summary: "The config is that of the preset " + name + "."}, nil
		}
	}
	next.sizes = sizesOf(m)
	read := reading{Query: next.Query(), Summary: "The config is now the model, with " + string(m.Weights) + " weights."}
	if m.Unverified != "" {
		read.Notes = []string{m.Unverified}
	}
	return read, nil
}

// withModelNamed returns the form with another model, as it is published.
func (f *form) withModelNamed(name string) *form {
	next := f.with("model", name).with("weights", "").withoutOthers("model")
	next.sizes = nil
	return next
}

// withoutOthers removes those of some tables' settings that no field shows.
func (f *form) withoutOthers(tables ...string) *form {
	for _, a := range slices.Concat(assignmentsOf(f.start.Scenario), f.sets) {
		if slices.ContainsFunc(tables, a.within) && !layoutKey.MatchString(a.Key) && fieldFor(a.Key) == nil {
			f = f.without(a.Key)
		}
	}
	return f
}

// sizesOf returns the keys that describe a model from scratch.
func sizesOf(m model.Model) (sizes []assignment) {
	spec := reflect.ValueOf(scenarios.Spec{Model: scenarios.ModelSpec{Model: m}})
	for _, k := range scenarios.Schema().Lookup("model").Keys {
		if _, v := scenarios.Schema().Field(spec, k.Name); !v.IsZero() {
			sizes = append(sizes, assignment{k.Name, k.Text(v)})
		}
	}
	return sizes
}

// shapeOf is sizesOf without the words that are for people.
func shapeOf(m model.Model) []assignment {
	m.Name, m.Aliases, m.Source, m.Checked, m.Unverified = "", nil, "", "", ""
	return sizesOf(m)
}

// readCommand makes a launch command the form's deployment. The GPU, the traffic and the skew stay.
func (f *form) readCommand(text string) (reading, error) {
	command, err := launch.ParseAlone(text)
	for _, p := range input.Problems(err) {
		p.Hint = strings.TrimPrefix(strings.TrimSuffix(p.Hint, ", in quotes")+"; a config.json must begin with its {", "; ")
	}
	if err != nil {
		return reading{}, err
	}
	next := f.withoutOthers("model", "layout", "prefill", "engine", "cache", "balance", "faults", "autoscale", "resizes")
	next = next.without("measure.phase").with("weights", "").with("host", "").with("eplb", "")
	base := scenarios.Scenario{}.With("", scenarios.Setting{Key: "cluster.gpu", Value: f.values["gpu"]})
	var notes []string
	if command.Model == "" || f.values["model"] == pastedModel && !knowsModel(command) {
		command.Model, notes = "", []string{"the command names no model that moesim knows, so the form's stays"}
		base = base.With("", modelSettings(next)...)
	} else if !knowsModel(command) {
		return reading{}, input.Problemf("", "the model %.80q is not a preset", command.Model).
			Try("paste its config.json first, or put a preset's name in the command")
	}
	s, err := command.Apply(base)
	if err != nil {
		return reading{}, err
	}
	r, err := s.Resolve()
	if err != nil {
		return reading{}, err
	}
	next.values["layouts"] = layoutName(r)
	err = next.adopt(s, base)
	return reading{next.Query(), "The command starts " + report.Deployment(&r.Config) + ".", append(notes, r.Notes...)}, err
}

// knowsModel reports whether a command's model is one that has a name here.
func knowsModel(command *launch.Pasted) bool {
	s, _ := command.Apply(scenarios.Scenario{}) // the model is named before any flag is read
	_, err := s.Model()
	return err == nil && s.Has("model.name")
}

func modelSettings(f *form) []scenarios.Setting {
	return slices.DeleteFunc(f.withModel(f.start.Scenario).Settings(), func(one scenarios.Setting) bool {
		return !assignment{Key: one.Key}.within("model") || slices.Contains(f.unsets, one.Key)
	})
}

// adopt takes the settings that a scenario adds to a base, apart from its layout.
func (f *form) adopt(s, base scenarios.Scenario) error {
	var problems []error
	before := assignmentsOf(base)
	for _, a := range assignmentsOf(s) {
		switch {
		case slices.Contains(before, a) || layoutKey.MatchString(a.Key):
		case a.Key == "model.name":
			m, _, _ := model.Lookup(a.Value) // the scenario has resolved
			f.values["model"], f.sizes = m.Name, nil
			if fieldNamed("model").check(m.Name) != nil { // a checkpoint in another precision than any preset's
				f.values["model"], f.sizes = pastedModel, []assignment{{a.Key, m.Name}}
			}
		default:
			problems = append(problems, f.set(a))
		}
	}
	return errors.Join(problems...)
}
