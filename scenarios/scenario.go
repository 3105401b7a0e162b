package scenarios

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"moesim/input"
	"moesim/internal/layout"
	"moesim/internal/schema"
	"moesim/internal/spelling"
	"moesim/model"
	"moesim/sim"
)

// A Scenario is a list of settings, later ones overriding earlier ones. The
// zero value has only defaults. Methods return a new scenario and leave the old alone.
type Scenario struct {
	settings []setting
	notes    []string
	files    *fileCache
}

// A Setting gives a key its value. A string is read as if typed after --set;
// other values are taken as they are.
type Setting struct {
	Key   string
	Value any
	// Origin, if set, names this setting in errors in place of its group's origin.
	Origin string
}

// A setting remembers where it was made.
type setting struct {
	key    string
	value  any
	origin string // a file or a flag
	file   *place // nil for a flag
}

// With adds settings that were made together, such as by one command's flags.
// A choice of model, GPU, load or skew among them replaces an earlier choice.
// The origin names them in errors.
func (s Scenario) With(origin string, settings ...Setting) Scenario {
	var added []setting
	for _, given := range settings {
		one := setting{key: schema.NormalKey(given.Key), value: given.Value, origin: cmp.Or(given.Origin, origin)}
		if text, ok := given.Value.(string); ok {
			one.value = schema.Typed(text)
		}
		s = s.replacedBy(&one)
		added = append(added, one)
	}
	s.settings, s.files = slices.Concat(s.settings, added), cmp.Or(s.files, new(fileCache))
	return s
}

// WithNotes adds to what the resolved scenario tells the user.
func (s Scenario) WithNotes(notes ...string) Scenario {
	s.notes = slices.Concat(s.notes, notes)
	return s
}

// ModelSetting names a model by a preset's name, or by the path of its config.json or folder.
func ModelSetting(nameOrPath string) Setting {
	_, isPreset := model.Preset(nameOrPath)
	_, err := os.Stat(nameOrPath)
	_, inside := os.Stat(filepath.Join(nameOrPath, "config.json"))
	looksLikePath := strings.HasSuffix(strings.ToLower(nameOrPath), ".json") || strings.IndexAny(nameOrPath, `./\~`) == 0 || filepath.IsAbs(nameOrPath)
	if inside == nil || !isPreset && (err == nil || looksLikePath) {
		return Setting{Key: "model.config", Value: nameOrPath}
	}
	return Setting{Key: "model.name", Value: nameOrPath}
}

// Set adds one setting that is written key=value.
func (s Scenario) Set(assignment string) (Scenario, error) {
	origin := "--set " + assignment
	key, value, ok := strings.Cut(assignment, "=")
	if !ok {
		return s, input.Problemf("", "it has no value").Try("write it like --set layout.tp=8").At(origin, 0)
	}
	if table := schema.NormalKey(key); table == "layout" {
		return s.WithLayout(origin, value)
	} else if table == "prefill" || table == "prefill.layout" {
		return s.withSide(origin, "prefill", value)
	}
	return s.With(origin, Setting{Key: key, Value: value}), nil
}

// Without drops the settings of some keys, or of whole tables.
func (s Scenario) Without(keys ...string) Scenario {
	s.settings = slices.DeleteFunc(slices.Clone(s.settings), func(one setting) bool {
		return slices.ContainsFunc(keys, one.within)
	})
	return s
}

// Unset is [Scenario.Without] for keys that a user names: each must be set.
func (s Scenario) Unset(keys ...string) (Scenario, error) {
	for _, key := range keys {
		key = schema.NormalKey(key)
		if !s.Has(key) {
			problem := input.Problemf("", "the scenario does not set %q", key).At("--unset", 0)
			var set []string
			for _, one := range s.settings {
				table, _, _ := strings.Cut(one.key, ".")
				set = append(set, one.key, table)
			}
			return s, problem.Try("%s", spelling.Hint(key, set, ""))
		}
		s = s.Without(key)
	}
	return s, nil
}

// Has reports whether a key, or any key of a table, is set.
func (s Scenario) Has(key string) bool { return s.last(key) != nil }

func (s Scenario) last(key string) *setting {
	for i := range slices.Backward(s.settings) {
		if s.settings[i].within(key) {
			return &s.settings[i]
		}
	}
	return nil
}

func (one *setting) within(key string) bool {
	rest, ok := strings.CutPrefix(one.key, key)
	return ok && (rest == "" || rest[0] == '.')
}

// WithLayout sets the degrees of parallelism and the replicas from a layout's name, such
// as "dp8+ep", or those of both sides from "2xtp4/dp8+ep".
func (s Scenario) WithLayout(origin, name string) (Scenario, error) {
	if prefill, decode, both := strings.Cut(name, sim.LayoutSeparator); both {
		s, err := s.withSide(origin, "prefill", prefill)
		if err != nil {
			return s, err
		}
		return s.withSide(origin, "layout", decode)
	}
	return s.withSide(origin, "layout", name)
}

func (s Scenario) withSide(origin, table, name string) (Scenario, error) {
	l, err := layout.Parse(strings.Trim(name, `"'`))
	if p, ok := errors.AsType[*input.Problem](err); ok {
		return s, p.At(origin, 0)
	}
	return s.WithDegrees(origin, table, l), nil
}

// WithDegrees replaces the degrees of parallelism in the table "layout" or
// "prefill". The number of replicas stays if the layout leaves it at 0.
func (s Scenario) WithDegrees(origin, table string, l layout.Layout) Scenario {
	keys := degreeKeys(table)
	if l.Replicas == 0 {
		keys = keys[:len(keys)-1]
	}
	s = s.Without(keys...).Without(table + ".ffn")
	if l.FFN > 0 { // it decides ep, so that it can be changed alone
		s, l.EP = s.With(origin, Setting{Key: table + ".ffn", Value: l.FFN}), 0
	} else {
		s = s.Without(keysIn(table, "ffn_gpu", "micro_batches")...)
	}
	if l.Replicas == l.DWDP { // likewise
		l.Replicas = 0
	}
	for i, degree := range []int{l.TP, l.DP, l.EP, l.PP, l.DCP, l.PCP, l.DWDP, l.Replicas} {
		if degree > 1 || i == 0 {
			s = s.With(origin, Setting{Key: keys[i], Value: degree})
		}
	}
	return s
}

func degreeKeys(table string) []string {
	return keysIn(table, "tp", "dp", "ep", "pp", "dcp", "pcp", "dwdp", "replicas")
}

func keysIn(table string, names ...string) []string {
	for i := range names {
		names[i] = table + "." + names[i]
	}
	return names
}
