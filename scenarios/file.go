package scenarios

import (
	"embed"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"moesim/input"
)

// Limits on a scenario file.
const (
	MaxFileBytes = 1 << 20
	MaxNesting   = 32
)

//go:embed builtin/*.toml
var builtinFiles embed.FS

// Builtins returns the names of the built-in scenarios, sorted.
func Builtins() []string {
	files, _ := fs.Glob(builtinFiles, "builtin/*.toml") // the pattern is valid
	for i, file := range files {
		files[i] = strings.TrimSuffix(path.Base(file), ".toml")
	}
	slices.Sort(files)
	return files
}

// Builtin returns the text of a built-in scenario.
func Builtin(name string) ([]byte, bool) {
	text, err := builtinFiles.ReadFile("builtin/" + strings.ToLower(name) + ".toml")
	return text, err == nil
}

// Load reads a scenario from a file or, if there is no such file, takes the
// built-in one of that name.
func Load(name string) (Scenario, error) {
	if info, err := os.Stat(name); err != nil || info.IsDir() {
		if text, ok := Builtin(name); ok {
			return Parse(name, text)
		}
		if !strings.ContainsAny(name, `./\`) {
			return Scenario{}, input.Problemf("", "%q is neither a file nor a built-in scenario", name).Try("%s", input.Suggest(name, Builtins()))
		}
	}
	text, err := input.ReadFile(name, MaxFileBytes)
	if err != nil {
		return Scenario{}, err
	}
	return Parse(name, text)
}

// A document is a parsed file, kept so that a key's line can be found when it is at fault.
type document struct {
	folder string
	text   string
	paths  map[string]toml.Key // each setting's key, as the file spells it
}

// Parse reads a scenario's TOML. Paths in it are relative to the folder of the named file.
func Parse(name string, text []byte) (Scenario, error) {
	if line := tooDeep(text); line > 0 {
		return Scenario{}, input.Problemf("", "it nests more than %d deep", MaxNesting).Try("a scenario needs three levels at most").At(name, line)
	}
	doc := &document{folder: filepath.Dir(name), text: string(text), paths: map[string]toml.Key{}}
	var tree map[string]any
	meta, err := toml.Decode(doc.text, &tree)
	if syntax, ok := errors.AsType[toml.ParseError](err); ok {
		return Scenario{}, input.Problemf("", "%s", syntax.Message).
			Try(`a scenario is TOML: key = value, with text and units in straight quotes, like hbm = "80 GiB"`).At(name, syntax.Position.Line)
	} else if err != nil {
		return Scenario{}, input.Problemf("", "%v", err).At(name, 0)
	}
	var s Scenario
	for _, at := range meta.Keys() {
		value, depth := tree[at[0]], 1
		if table, ok := value.(map[string]any); ok && isTable(normalKey(at[0])) {
			if len(at) == 1 {
				continue
			}
			value, depth = table[at[1]], 2
		}
		key := normalKey(strings.Join(at[:depth], "."))
		if earlier, seen := doc.paths[key]; !seen {
			doc.paths[key] = at[:depth]
			s.settings = append(s.settings, setting{key, value, name, doc})
		} else if !slices.Equal(earlier, at[:depth]) {
			return Scenario{}, input.Problemf(key, "it is set twice, as %s and %s", earlier, at[:depth]).At(name, doc.line(at[:depth]))
		}
	}
	return s, nil
}

// tooDeep returns the line on which brackets or dotted keys pass the limit, or 0.
// The TOML parser's memory grows with the square of the depth.
func tooDeep(text []byte) int {
	depth, number := 0, 0
	for line := range strings.Lines(string(text)) {
		number++
		line, _, _ = strings.Cut(line, "#")
		dots := 0
		for _, r := range line {
			switch r {
			case '[', '{':
				depth++
			case ']', '}':
				depth = max(depth-1, 0)
			case '.':
				dots++
			case ',', '=', '/':
				dots = 0
			}
			if depth+dots > MaxNesting {
				return number
			}
		}
	}
	return 0
}

func (one *setting) line() int {
	if tables, ok := one.value.([]map[string]any); one.file == nil || ok && len(tables) > 1 {
		return 0 // the parser knows only the last of several [[tables]]
	}
	return one.file.line(one.file.paths[one.key])
}

// refusal fails to decode, which makes the parser say where the value is.
type refusal struct{}

func (refusal) UnmarshalTOML(any) error { return errors.ErrUnsupported }

func (d *document) line(key toml.Key) int {
	var table map[string]toml.Primitive
	meta, err := toml.Decode(d.text, &table)
	for ; err == nil && len(key) > 1; key = key[1:] {
		outer := table[key[0]]
		table = nil
		err = meta.PrimitiveDecode(outer, &table)
	}
	if at, ok := errors.AsType[toml.ParseError](meta.PrimitiveDecode(table[key[0]], &refusal{})); ok {
		return at.Position.Line
	}
	return 0
}

// Describe returns a built-in scenario's description.
func Describe(name string) string {
	text, _ := Builtin(name)
	var head struct{ Description string }
	_, _ = toml.Decode(string(text), &head) // a test parses every built-in
	return head.Description
}
