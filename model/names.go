package model

import (
	"cmp"
	_ "embed"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/BurntSushi/toml"

	"moesim/units"
)

//go:embed names.toml
var namesText string

// nameRules say what the words of a checkpoint's name mean. names.toml explains each.
type nameRules struct {
	Neutral, Recipes, Others []string
	Precisions               map[string]units.Precision
	Releases                 []release
}

// A release is a checkpoint with a preset's sizes.
type release struct {
	Names      []string
	Word       string
	Preset     string
	MaxContext int    `toml:"max_context"`
	Draft      string // its usual method, if that is not the preset's
}

var rules = sync.OnceValue(func() (r nameRules) {
	meta, err := toml.Decode(namesText, &r)
	if err != nil || len(meta.Undecoded()) > 0 {
		panic(fmt.Sprintf("built-in model names: %v, unknown keys %v", err, meta.Undecoded()))
	}
	return r
})

// A checkpointName is a name taken apart.
type checkpointName struct {
	stem      []string // the words that tell the architecture and size
	neutral   []string
	precision units.Precision // empty if it states none
}

var (
	dateWord   = regexp.MustCompile(`^(?:(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])|2\d(?:0[1-9]|1[0-2]))$`) // MMDD or YYMM
	activeSize = regexp.MustCompile(`(?i)(\db)-a[\d.]+b`)
)

// parseName leaves out the organisation, which may also be joined on as in Hugging Face's cache.
func parseName(name string) (n checkpointName) {
	name = path.Base(strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), "--", "/"))
	r := rules()
	for _, word := range strings.FieldsFunc(name, func(c rune) bool { return c == '-' || c == '_' || c == ' ' }) {
		switch p := r.Precisions[word]; {
		case p != "" && cmp.Or(n.precision, p) == p: // a second precision stays in the stem, and so matches nothing
			n.precision = p
		case slices.Contains(r.Neutral, word), dateWord.MatchString(word), n.precision != "" && slices.Contains(r.Recipes, word):
			n.neutral = append(n.neutral, word)
		default:
			n.stem = append(n.stem, word)
		}
	}
	return n
}

// key is the stem without its hyphens, which people place freely, except between numbers.
func (n checkpointName) key() string {
	digit := func(c byte) bool { return c >= '0' && c <= '9' }
	var key []byte
	for _, word := range n.stem {
		if len(key) > 0 && digit(key[len(key)-1]) && digit(word[0]) {
			key = append(key, '-')
		}
		key = append(key, word...)
	}
	return string(key)
}

// matches reports whether the name has a known one's stem, with or without the active size that follows a total.
func (n checkpointName) matches(known string) bool {
	return n.key() == parseName(known).key() || n.key() == parseName(activeSize.ReplaceAllString(known, "$1")).key()
}

// families lists the releases, and then each preset that is no other's quantised form as a release of itself.
var families = sync.OnceValue(func() []release {
	all := slices.Clone(rules().Releases)
	for m := range presetsStating("") {
		if parseName(m.Name).precision == "" {
			all = append(all, release{Names: append([]string{m.Name}, m.Aliases...), Preset: m.Name})
		}
	}
	return all
})

// Lookup returns the model of a name as people type it: a [Preset], or a checkpoint such as
// Qwen/Qwen3-235B-A22B-Instruct-2507-FP8 that has a preset's sizes. For the latter, assumed
// says what was taken from the name. It never finds another size or architecture.
func Lookup(name string) (m Model, assumed string, ok bool) {
	m, ok = Preset(name)
	if ok {
		return m, "", true
	}
	m, ok = Preset(path.Base(name))
	if ok {
		m.Aliases = []string{name}
		return m, describeSizes(name, &m) + describePrecisions(&m), true
	}
	n := parseName(name)
	for _, r := range families() {
		if (r.Word == "" || slices.Contains(n.neutral, r.Word)) && slices.ContainsFunc(r.Names, n.matches) {
			m, assumed = r.model(strings.TrimSpace(name), n)
			return m, assumed, true
		}
	}
	return Model{}, "", false
}

// model returns the release in the precision that a name states. If that is
// more than a preset, it has a name that leads back to it.
func (r *release) model(typed string, n checkpointName) (m Model, assumed string) {
	m = loadPreset(r.Preset)
	weights := cmp.Or(n.precision, m.Weights)
	quantized, known := Preset(r.Preset + "-" + string(weights))
	if known && weights != m.Weights {
		m = quantized
	}
	assumed = describeSizes(typed, &m)
	plain := true
	if weights != m.Weights {
		m, plain = m.Quantize(weights), false
	}
	assumed += describePrecisions(&m)
	if r.MaxContext > 0 {
		m.MaxContext, plain = r.MaxContext, false
		assumed += fmt.Sprintf(", and its own context of %d tokens (model.max_context)", r.MaxContext)
	}
	if r.Draft != "" {
		m.Drafts, plain = append([]Draft{m.Draft(r.Draft)}, m.Drafts...), false
	}
	if !plain {
		words := []string{r.Names[0], r.Word, string(n.precision)}
		m.Name = strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), "-")
	}
	if !plain || strings.Contains(typed, "/") || !n.matches(r.Preset) { // a command should serve what was asked for
		m.Aliases = []string{typed}
	}
	return m, assumed
}

func describeSizes(typed string, preset *Model) string {
	return typed + " is taken to have the sizes of the preset " + preset.Name
}

func describePrecisions(m *Model) string {
	return fmt.Sprintf(", with %s weights (model.weights) and a KV cache in %s (model.kv)", m.Weights, m.KV)
}
