package textfile

import (
	"fmt"
	"slices"
	"strings"
)

// maxIgnored is the most names that a note lists.
const maxIgnored = 24

// Ignored is the columns or keys of one file that its reader had no use for, as they are written.
type Ignored []string

// Add adds a name, unless it is empty or known, or a note has no room for it.
func (names *Ignored) Add(name string) {
	if name != "" && len(*names) <= maxIgnored && !slices.Contains(*names, name) {
		*names = append(*names, name)
	}
}

// Notes returns one note that lists the names, or none. kind is "column" or "key".
func (names Ignored) Notes(path, kind string) []string {
	if len(names) == 0 {
		return nil
	}
	if len(names) > 1 {
		kind += "s"
	}
	var quoted []string
	for _, name := range names {
		quoted = append(quoted, fmt.Sprintf("%.40q", name))
	}
	if len(quoted) > maxIgnored {
		quoted[maxIgnored] = "and more"
	}
	return []string{fmt.Sprintf("%s: ignored the %s %s", path, kind, strings.Join(quoted, ", "))}
}
