package report

import (
	"fmt"
	"strings"
)

// Plural writes a count with its noun.
func Plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return Count(n) + " " + noun + "s"
}

// sentenceList joins items as in "a, b and c".
func sentenceList(items []string) string {
	if n := len(items); n > 1 {
		return strings.Join(items[:n-1], ", ") + " and " + items[n-1]
	}
	return strings.Join(items, "")
}

// numbered names the first few of some ranks or experts.
func numbered(noun string, ids []int) string {
	const most = 8
	switch {
	case len(ids) == 0:
		return "no " + noun
	case len(ids) == 1:
		return noun + " " + list(ids)
	case len(ids) <= most:
		return noun + "s " + list(ids)
	}
	return noun + "s " + list(ids[:most]) + " and " + Count(len(ids)-most) + " more"
}

func list(ids []int) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(ids), "[]"), " ", ", ")
}
