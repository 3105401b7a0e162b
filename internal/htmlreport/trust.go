package htmlreport

import "moesim/sim"

// trust is how far the results can be relied on.
type trust struct {
	Validated bool // measured runs were like every result, in all that it uses
	Partly    bool // they were like some result
	Summaries []string
	Warnings  []string
}

func newTrust(warnings []string, results ...*sim.Result) trust {
	t := trust{Validated: len(results) > 0, Warnings: warnings}
	for _, r := range results {
		t.Validated = t.Validated && r.Trust.Validated
		t.Partly = t.Partly || r.Trust.Validated
		t.Summaries = appendNew(t.Summaries, r.Trust.Likeness)
	}
	if len(results) == 1 { // among several, what counts is the margin between them
		t.Summaries = []string{results[0].Trust.Summary}
	}
	return t
}
