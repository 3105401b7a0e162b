package model

import (
	_ "embed"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"github.com/BurntSushi/toml"
)

//go:embed spellings.toml
var spellingsTOML string

// A vocabulary is how configs and checkpoints spell things; spellings.toml explains each part.
type vocabulary struct {
	Nested, Gated  []string
	Suspect, Inert anyOf
	Keys           map[string][]string
	Modules        []naming
}

// anyOf matches what any of a list of regular expressions does.
type anyOf struct{ *regexp.Regexp }

// UnmarshalTOML implements [toml.Unmarshaler].
func (a *anyOf) UnmarshalTOML(list any) (err error) {
	var expressions []string
	for _, e := range list.([]any) {
		expressions = append(expressions, e.(string))
	}
	a.Regexp, err = regexp.Compile(strings.Join(expressions, "|"))
	return err
}

// A naming is what a family's checkpoints call their modules.
type naming struct {
	When                                           string
	Layers, Head, Routed, Shared, Dense, Attention []string
	MLP, Inputs, Output, Linear                    [][]string
}

var spellings = sync.OnceValue(func() *vocabulary {
	var v vocabulary
	if meta, err := toml.Decode(spellingsTOML, &v); err != nil || len(meta.Undecoded()) > 0 {
		panic(fmt.Sprintf("built-in spellings: %v, unknown keys %v", err, meta.Undecoded()))
	}
	return &v
})

// namingOf returns the names of the modules that a config's checkpoint has.
func namingOf(c object) naming {
	n := spellings().Modules[0]
	for _, o := range spellings().Modules[1:] {
		if switchedOn(c.values[o.When]) {
			n = naming{
				Layers: or(o.Layers, n.Layers), Head: or(o.Head, n.Head), Attention: or(o.Attention, n.Attention),
				Routed: or(o.Routed, n.Routed), Shared: or(o.Shared, n.Shared), Dense: or(o.Dense, n.Dense),
				MLP: or(o.MLP, n.MLP), Inputs: or(o.Inputs, n.Inputs), Output: or(o.Output, n.Output), Linear: or(o.Linear, n.Linear),
			}
		}
	}
	return n
}

func or[T any](list, otherwise []T) []T {
	if list == nil {
		return otherwise
	}
	return list
}
