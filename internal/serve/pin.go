package serve

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"moesim/internal/report"
	"moesim/sim"
)

// A measure is a figure by which a result is compared with a pinned one.
type measure struct {
	label    string
	format   func(*float64) string
	moreWins bool
	absentIn []sim.Phase // it says nothing about a run of these phases alone
	of       func(*sim.Result) *float64
}

var (
	noPrefill = []sim.Phase{sim.DecodeOnly}
	noDecode  = []sim.Phase{sim.PrefillOnly}

	measures = []measure{
		{"Requests/s", report.Optional, true, nil, func(r *sim.Result) *float64 { return r.RequestsPerS }},
		{"Output tokens/s a GPU", report.Optional, true, noDecode, func(r *sim.Result) *float64 { return r.OutputTokensPerSPerGPU }},
		{"TTFT p99, ms", report.Optional, false, noPrefill, func(r *sim.Result) *float64 { return r.TTFT.P99 }},
		{"TPOT p99, ms", report.Optional, false, noDecode, func(r *sim.Result) *float64 { return r.TPOT.P99 }},
		{"Prompt tokens from cache", percent, true, noPrefill, func(r *sim.Result) *float64 { return unlessZero(r.PrefixHitRate) }},
		{"Cost of 1M output tokens", report.Dollars, false, slices.Concat(noPrefill, noDecode), func(r *sim.Result) *float64 {
			return r.USDPerMillionOutputTokens
		}},
	}
)

func percent(share *float64) string { return report.Percent(*cmp.Or(share, new(0.0))) }

func unlessZero(figure *float64) *float64 {
	if figure == nil || *figure == 0 {
		return nil
	}
	return figure
}

// A headline is one run's name, and its figure or nil for each of the measures.
type headline struct {
	name    string
	figures []*float64
}

func headlineOf(c *sim.Config, r *sim.Result) headline {
	h := headline{c.LayoutName() + " at " + report.Load(c), make([]*float64, len(measures))}
	for i, m := range measures {
		if figure := m.of(r); figure != nil && !slices.Contains(m.absentIn, c.Measure.Phase) {
			h.figures[i] = new(*figure) // a pointer into the result would keep all of it
		}
	}
	return h
}

// A pin is a form's query with its results. The page keeps the last, so as to simulate it once.
type pin struct {
	query  string
	points []headline
}

// pinned sets a result beside the pinned one.
type pinned struct {
	Differences []string
	Pairs       []pair
	Fault       string // why there are no pairs
	Actions     []action
}

type pair struct {
	Name    string
	Figures []change
}

type change struct{ Label, Before, After, Change, Class string }

func (f *form) unpinned() *form {
	c := f.clone()
	c.pin = ""
	return c
}

// beside compares a form's results with those of the form that it pins.
func (p *Page) beside(ctx context.Context, f *form, now []headline) *pinned {
	shown := &pinned{Actions: []action{{Label: "Unpin", Query: f.unpinned().Query()}}}
	query, _ := url.ParseQuery(f.pin) // as with the address itself, what cannot be read is left out
	old, err := readForm(query, p.start)
	old.pin = ""
	last := p.lastPin.Load()
	switch {
	case err != nil:
	case old.Query() == f.unpinned().Query():
		p.lastPin.Store(&pin{f.pin, now})
		return shown
	case last == nil || last.query != f.pin:
		var o *outcome
		o, err = p.simulate(ctx, old)
		if err == nil {
			last = &pin{f.pin, o.points}
			p.lastPin.Store(last)
		}
	}
	if err != nil {
		shown.Fault = "The pinned settings cannot be simulated: " + err.Error()
		return shown
	}
	shown.Differences, shown.Pairs = differences(old, f), pairs(last.points, now)
	if shown.Pairs == nil {
		shown.Fault = "The two have no layout and load in common."
	}
	old.pin = f.pin
	shown.Actions = append(shown.Actions, action{Label: "Return to it", Query: old.Query()})
	return shown
}

// differences names what has changed from one form to another.
func differences(old, now *form) (all []string) {
	for _, field := range fields() {
		if before, after := old.values[field.Name], now.values[field.Name]; before != after {
			all = append(all, fmt.Sprintf("%s: %.60s → %.60s", field.Label, field.shown(before), field.shown(after)))
		}
	}
	if !slices.Equal(old.sizes, now.sizes) && old.values["model"] == now.values["model"] {
		all = append(all, "another pasted model")
	}
	before, after := old.others(), now.others()
	for _, a := range after {
		if !slices.Contains(before, a) {
			all = append(all, fmt.Sprintf("with %.80s", a))
		}
	}
	for _, a := range before {
		if !slices.ContainsFunc(after, func(kept assignment) bool { return kept.Key == a.Key }) {
			all = append(all, "without "+a.Key)
		}
	}
	return all
}

// pairs matches runs by their names. Without one of its name, a run meets the only pinned run, or that in the same place.
func pairs(old, now []headline) (all []pair) {
	for i, after := range now {
		match := slices.IndexFunc(old, func(h headline) bool { return h.name == after.name })
		switch {
		case match >= 0:
		case len(old) == 1:
			match = 0
		case len(old) == len(now):
			match = i
		default:
			continue
		}
		names := slices.Compact([]string{old[match].name, after.name})
		all = append(all, pair{strings.Join(names, " → "), changes(old[match], after)})
	}
	return all
}

func changes(old, now headline) (all []change) {
	const slight = 0.03 // two converged runs differ by this much by chance
	for i, m := range measures {
		before, after := old.figures[i], now.figures[i]
		if before == nil && after == nil {
			continue
		}
		c := change{Label: m.label, Before: m.format(before), After: m.format(after)}
		if before != nil && after != nil && *before > 0 {
			ratio := *after / *before
			c.Change = report.Change(&ratio)
			if ratio > 1+slight || ratio < 1-slight {
				c.Class = map[bool]string{true: "good", false: "failure"}[ratio > 1 == m.moreWins]
			}
		}
		all = append(all, c)
	}
	return all
}
