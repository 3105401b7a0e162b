// Package spelling suggests what a mistyped name means.
package spelling

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the known name that a mistyped one most likely means.
func Nearest(name string, known []string) (string, bool) {
	if len(name) > 200 {
		return "", false
	}
	name = strings.ToLower(name)
	letters := utf8.RuneCountInString(name)
	best, bestDistance := "", min(max(2, letters/3), letters-1)+1
	for _, k := range known {
		lower := strings.ToLower(k)
		d := levenshtein.ComputeDistance(name, lower)
		if letters >= 4 && strings.Contains(lower, name) {
			d = min(d, 2)
		}
		if d < bestDistance {
			best, bestDistance = k, d
		}
	}
	return best, best != ""
}

// Suggest returns a hint for an unknown name: the nearest known one, or else the choices.
func Suggest(name string, known []string) string {
	if best, ok := Nearest(name, known); ok {
		return fmt.Sprintf("did you mean %q?", best)
	}
	return "use one of " + strings.Join(known, ", ")
}
