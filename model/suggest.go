package model

import (
	"regexp"
	"slices"
	"strings"

	"moesim/internal/spelling"
)

// Suggest returns the presets that a name which [Lookup] does not know may mean: the one that it
// misspells, or those that it is the start of. Numbers and short words, which tell sizes and architectures apart, must agree.
func Suggest(name string) (presets []string) {
	n := parseName(name)
	if len(n.stem) == 0 || slices.ContainsFunc(rules().Others, n.matches) {
		return nil
	}
	for _, r := range families() {
		if r.Word != "" || r.Names[0] != r.Preset {
			continue
		}
		if slices.ContainsFunc(r.Names, func(known string) bool { return n.misspells(known) || n.starts(known) }) {
			presets = append(presets, strings.TrimSuffix(r.Preset+"-"+string(n.precision), "-"))
		}
	}
	return presets
}

// starts reports whether the name has the first words of a known one. It may lack the B of a size.
func (n checkpointName) starts(known string) bool {
	whole := parseName(known).stem
	for words := range whole {
		start := checkpointName{stem: whole[:words+1]}.key()
		if start == n.key() || start == n.key()+"b" {
			return true
		}
	}
	return false
}

var nameRuns = regexp.MustCompile(`[\d.]+|[^\d. ]+`)

// misspells reports whether the name differs from a known one only by slips in its longer words.
func (n checkpointName) misspells(known string) bool {
	const shortest = 4 // V, R, VL and Air are whole distinctions
	runs := func(n checkpointName) []string { return nameRuns.FindAllString(strings.Join(n.stem, " "), -1) }
	return slices.EqualFunc(runs(n), runs(parseName(known)), func(typed, meant string) bool {
		_, near := spelling.Nearest(typed, []string{meant})
		return typed == meant || near && len(meant) >= shortest && !strings.ContainsAny(meant, "0123456789")
	})
}
