package validate

import (
	"fmt"
	"slices"
	"strings"
)

// ignoredNote names the columns or keys of a file that nothing read. It is nil if there are none.
func ignoredNote(path, what string, names []string) []string {
	if len(names) == 0 {
		return nil
	}
	if len(names) > 1 {
		what += "s"
	}
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = fmt.Sprintf("%.60q", name)
	}
	return []string{fmt.Sprintf("%s: ignored the %s %s; see docs/calibrate.md", path, what, strings.Join(quoted, ", "))}
}

// Notes returns what the readers of some runs passed over, once each.
func Notes(runs []Run) (notes []string) {
	for _, run := range runs {
		for _, note := range run.notes {
			if !slices.Contains(notes, note) {
				notes = append(notes, note)
			}
		}
	}
	return notes
}
