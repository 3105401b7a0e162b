package htmlreport

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// otherFolders matches the folders of an absolute path that is no input's, such as one in a pasted command.
var otherFolders = regexp.MustCompile(`(^|[\s"'=(,])(?:~|[A-Za-z]:)?(?:[/\\]+[^\s"'/\\,]+)+[/\\]+([^\s"'/\\,])`)

// withoutFolders returns a function that cuts the paths in a text down to their
// files' names, as a report is for others to read. Files of one name are numbered.
func withoutFolders(paths []string) func(string) string {
	short, taken := map[string]string{}, map[string]int{}
	for _, path := range paths {
		absolute, err := filepath.Abs(path)
		if path == "" || err != nil {
			continue
		}
		name, known := short[absolute]
		if !known {
			name = filepath.Base(absolute)
			taken[name]++
			if taken[name] > 1 {
				name = fmt.Sprintf("%s (%d)", name, taken[name])
			}
		}
		escaped := strings.Trim(strconv.Quote(absolute), `"`) // as in TOML
		for _, spelling := range []string{absolute, escaped, path, filepath.Clean(path)} {
			if strings.ContainsAny(strings.Trim(spelling, `./\`), `/\`) || spelling == absolute {
				short[spelling] = name
			}
		}
	}
	var pairs []string
	longestFirst := func(a, b string) int { return cmp.Compare(len(b), len(a)) }
	for _, spelling := range slices.SortedFunc(maps.Keys(short), longestFirst) {
		pairs = append(pairs, spelling, short[spelling])
	}
	inputs := strings.NewReplacer(pairs...)
	return func(text string) string { return otherFolders.ReplaceAllString(inputs.Replace(text), "$1$2") }
}

// mapText changes every exported string that *target leads to, so that no part of
// a report is forgotten. It copies what is shared with the command's document.
func mapText[T any](target *T, change func(string) string) {
	copies := map[any]reflect.Value{} // by pointer, as a diagram's GPUs point back to it
	var walk func(reflect.Value)
	walk = func(v reflect.Value) {
		switch kind := v.Kind(); {
		case !v.CanSet():
		case kind == reflect.String:
			v.SetString(change(v.String()))
		case kind == reflect.Struct:
			for _, field := range v.Fields() {
				walk(field)
			}
		case kind == reflect.Slice:
			v.Set(reflect.AppendSlice(reflect.Zero(v.Type()), v))
			for i := range v.Len() {
				walk(v.Index(i))
			}
		case kind == reflect.Pointer && !v.IsNil():
			own, seen := copies[v.Interface()]
			if !seen {
				own = reflect.New(v.Type().Elem())
				own.Elem().Set(v.Elem())
				copies[v.Interface()] = own
				walk(own.Elem())
			}
			v.Set(own)
		}
	}
	walk(reflect.ValueOf(target).Elem())
}
