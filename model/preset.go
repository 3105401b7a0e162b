package model

import (
	"embed"
	"fmt"
	"io/fs"
	"iter"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/BurntSushi/toml"
)

//go:embed presets/*.toml
var presetFiles embed.FS

// presetTexts maps each short name to its file. Files are parsed on demand, so
// that a look-up does not pay for every preset.
var presetTexts = sync.OnceValue(func() map[string]string {
	texts := map[string]string{}
	for _, name := range Presets() {
		text, _ := presetFiles.ReadFile("presets/" + name + ".toml") // listed, so present
		texts[name] = string(text)
	}
	return texts
})

// Presets returns the short names of the built-in models, sorted.
func Presets() []string {
	files, _ := fs.ReadDir(presetFiles, "presets") // embedded, so present
	names := make([]string, len(files))
	for i, f := range files {
		names[i] = strings.TrimSuffix(f.Name(), ".toml")
	}
	slices.Sort(names)
	return names
}

// Preset returns a built-in model by its short name or an alias, in any case.
// Hugging Face names are aliases, with or without their organisation.
func Preset(name string) (Model, bool) {
	name = strings.ToLower(strings.TrimSpace(name))
	if _, ok := presetTexts()[name]; ok {
		return loadPreset(name), true
	}
	for m := range presetsStating(name) {
		for _, alias := range m.Aliases {
			_, repository, _ := strings.Cut(alias, "/")
			if name != "" && (strings.EqualFold(name, alias) || strings.EqualFold(name, repository)) {
				return m, true
			}
		}
	}
	return Model{}, false
}

// presetsStating yields, in order of name, the presets whose own file has a
// string that ends in the lower-case suffix. The empty suffix yields them all.
func presetsStating(suffix string) iter.Seq[Model] {
	return func(yield func(Model) bool) {
		for _, p := range lowerTexts() {
			if strings.Contains(p.text, suffix+`"`) && !yield(loadPreset(p.name)) {
				return
			}
		}
	}
}

type presetText struct{ name, text string }

// lowerTexts are the presets' files in lower case, in order of name.
var lowerTexts = sync.OnceValue(func() (texts []presetText) {
	for _, name := range Presets() {
		texts = append(texts, presetText{name, strings.ToLower(presetTexts()[name])})
	}
	return texts
})

// parsedPresets maps short names to the Models that have been asked for. A
// search asks for the same one thousands of times.
var parsedPresets sync.Map

func loadPreset(name string) Model {
	parsed, ok := parsedPresets.Load(name)
	if !ok {
		parsed, _ = parsedPresets.LoadOrStore(name, parsePreset(name))
	}
	m := parsed.(Model)
	m.Aliases = slices.Clone(m.Aliases)
	return m
}

// parsePreset reads a preset's file. One that names a base states only what
// differs from it, and its own aliases.
func parsePreset(name string) Model {
	var file struct {
		Base      string  `toml:"base"`
		OwnDrafts []Draft `toml:"drafts"`
		Model
	}
	decode := func() {
		if meta, err := toml.Decode(presetTexts()[name], &file); err != nil || len(meta.Undecoded()) > 0 {
			panic(fmt.Sprintf("built-in model %s: %v, unknown keys %v", name, err, meta.Undecoded()))
		}
	}
	decode()
	if file.Base != "" {
		file.Model = loadPreset(file.Base)
		file.Aliases = nil
		decode()
	}
	file.Name = name
	if file.OwnDrafts != nil {
		file.Drafts = file.OwnDrafts
	}
	for i := range file.OwnDrafts {
		file.Drafts[i].MeasuredOn = name
	}
	return file.Model
}

// sameArchitecture reports whether two models have the same layers, whatever
// their number, precisions, vocabulary and context.
func sameArchitecture(a, b Model) bool { return reflect.DeepEqual(a.layerShape(), b.layerShape()) }

func (m Model) layerShape() Model {
	for _, p := range m.parts() {
		*p.precision = ""
	}
	m.Name, m.Aliases, m.Source, m.Checked, m.Unverified = "", nil, "", "", ""
	m.Layers, m.Vocab, m.MaxContext, m.DraftLayers = 0, 0, 0, 0
	m.Drafts = nil
	m.Weights, m.HeadWeights, m.KV, m.SkewSigma, m.SkewCluster = "", "", "", 0, 0
	return m
}
