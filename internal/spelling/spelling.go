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
	if len(name) > 200 { // far longer than any name, and the distance costs its square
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

// Hint returns a hint for an unknown name: the nearest known one, or else the fallback.
func Hint(name string, known []string, fallback string) string {
	if best, ok := Nearest(name, known); ok {
		return fmt.Sprintf("did you mean %q?", best)
	}
	return fallback
}

// Suggest is [Hint] that falls back on listing the choices.
func Suggest(name string, known []string) string {
	return Hint(name, known, "use one of "+strings.Join(known, ", "))
}
