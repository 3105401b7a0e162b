package topology

import (
	"embed"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"sync"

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

// parsedPresets maps names to the GPUs that have been asked for. Every run asks for its own.
var parsedPresets sync.Map

// Preset returns the built-in GPU with this name, in any case.
func Preset(name string) (GPU, bool) {
	name = strings.ToLower(name)
	if parsed, ok := parsedPresets.Load(name); ok {
		return parsed.(GPU), true
	}
	text, err := presets.ReadFile("presets/" + name + ".toml")
	if err != nil {
		return GPU{}, false
	}
	var g GPU
	if err := toml.Unmarshal(text, &g); err != nil {
		panic(fmt.Sprintf("built-in GPU %s: %v", name, err))
	}
	parsedPresets.Store(name, g)
	return g, true
}

// HasPresetPrice reports whether the price is that of the GPU's preset, and so a cost model's and not a quote.
func (g GPU) HasPresetPrice() bool {
	preset, _ := Preset(g.Name)
	return g.PricePerHour > 0 && g.PricePerHour == preset.PricePerHour
}
