package topology

import (
	"embed"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/BurntSushi/toml"
)

//go:embed presets/*.toml
var presets embed.FS

// Presets returns the names of the built-in GPUs, sorted.
func Presets() []string {
	names, _ := fs.Glob(presets, "presets/*.toml") // fails only on a bad pattern
	for i, name := range names {
		names[i] = strings.TrimSuffix(path.Base(name), ".toml")
	}
	return names
}

// Preset returns the built-in GPU with this name, in any case.
func Preset(name string) (GPU, bool) {
	text, err := presets.ReadFile("presets/" + strings.ToLower(name) + ".toml")
	if err != nil {
		return GPU{}, false
	}
	var g GPU
	if err := toml.Unmarshal(text, &g); err != nil {
		panic(fmt.Sprintf("built-in GPU %s: %v", name, err))
	}
	return g, true
}
