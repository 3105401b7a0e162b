package scenarios

import (
	"bytes"
	"embed"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"moesim/input"
	"moesim/internal/schema"
	"moesim/internal/spelling"
	"moesim/internal/textfile"
	"moesim/model"
	"moesim/topology"
)

// maxFileBytes is far more than any scenario needs, and refuses a data file that is named by mistake.
const maxFileBytes = 1 << 20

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
		if _, _, isModel := model.Lookup(name); isModel || err != nil && (!strings.ContainsAny(name, `./\`) || strings.Contains(name, "=")) {
			return Scenario{}, input.Problemf("", "%q is neither a file nor a built-in scenario", name).Try("%s", misplaced(name))
		}
	}
	text, err := textfile.ReadFile(name, maxFileBytes)
	if err != nil {
		return Scenario{}, err
	}
	if len(bytes.TrimSpace(text)) == 0 { // as a command that failed leaves after >
		return Scenario{}, input.Problemf("", "the file is empty").Try("moesim init writes a starter").At(name, 0)
	}
	return Parse(name, text)
}

// misplaced says what a name that is no scenario's might have meant.
func misplaced(name string) string {
	if strings.Contains(name, "=") {
		return "write --set before each key=value"
	}
	if _, _, ok := model.Lookup(name); ok {
		return "it is a model, so write --model " + name
	}
	if _, ok := topology.Preset(name); ok {
		return "it is a GPU, so write --gpu " + name
	}
	return spelling.Hint(name, Builtins(), "moesim list scenarios shows the names")
}

// Parse reads a scenario's TOML. Paths in it are relative to the folder of the named file.
func Parse(name string, text []byte) (Scenario, error) {
	doc := &document{folder: filepath.Dir(name), text: string(text)}
	tree, meta, problem := schema.Decode(doc.text)
	if problem != nil {
		return Scenario{}, problem.At(name, problem.Line)
	}
	s := Scenario{files: new(fileCache)}
	paths := map[string]toml.Key{}
	for _, at := range meta.Keys() {
		value, depth := tree[at[0]], 1
		// An empty table is kept, since [prefill] alone asks for a prefill side.
		if table, ok := value.(map[string]any); ok && len(table) > 0 && isTable(schema.NormalKey(at[0])) {
			if len(at) == 1 {
				continue
			}
			value, depth = table[at[1]], 2
		}
		key := schema.NormalKey(strings.Join(at[:depth], "."))
		if earlier, seen := paths[key]; !seen {
			paths[key] = at[:depth]
			s.settings = append(s.settings, setting{key, value, name, &place{document: doc, path: at[:depth]}}.entries()...)
		} else if !slices.Equal(earlier, at[:depth]) {
			return Scenario{}, input.Problemf(key, "it is set twice, as %s and %s", earlier, at[:depth]).At(name, doc.line(at[:depth]))
		}
	}
	return s, nil
}

// entries gives each key of a list of [[tables]] a setting of its own, so that it has its own line.
func (one setting) entries() (all []setting) {
	tables, ok := one.value.([]map[string]any)
	if k := Schema().Lookup(one.key); !ok || k == nil || k.Type.Kind() != reflect.Slice || k.Keys == nil {
		return []setting{one}
	}
	for i, table := range tables {
		key := fmt.Sprintf("%s.%d", one.key, i)
		all = append(all, setting{key, map[string]any{}, one.origin, &place{one.file.document, one.file.path, i + 1, ""}})
		for _, name := range slices.Sorted(maps.Keys(table)) {
			all = append(all, setting{key + "." + schema.NormalKey(name), table[name], one.origin, &place{one.file.document, one.file.path, i + 1, name}})
		}
	}
	return all
}
