package serve

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"moesim/input"
	"moesim/sim"
)

// An action is a button that takes the page to another query.
type action struct{ Label, Title, Query string }

type problem struct{ Field, Key, Where, Msg, Hint string }

// problemsOf ties each problem to the field at fault, if there is one.
func problemsOf(err error) (all []problem) {
	if err != nil && !input.IsProblem(err) {
		return []problem{{Where: "No answer", Msg: err.Error()}}
	}
	for _, p := range input.Problems(err) {
		shown := problem{Key: p.Key, Where: cmp.Or(p.Key, p.File, "Scenario"), Msg: p.Msg, Hint: p.Hint}
		field := cmp.Or(findField(func(f field) bool { return f.Label == p.File }), fieldFor(p.Key))
		if field == nil && layoutKey.MatchString(p.Key) {
			field = fieldNamed("layouts")
		}
		if field != nil {
			shown.Field, shown.Where = field.Name, field.Label
		}
		if !slices.Contains(all, shown) { // each layout of a comparison may have it
			all = append(all, shown)
		}
	}
	return all
}

// fixes returns the single changes that let a form run, and the removal of any setting that a problem names.
func (f *form) fixes(ctx context.Context, problems []problem, pools *sim.Pools) (all []action) {
	offer := func(label string, next *form, named bool) {
		if named || ctx.Err() == nil && next.runnable(pools) != nil {
			all = append(all, action{Label: label, Query: next.Query()})
		}
	}
	for _, a := range f.others() {
		named := slices.ContainsFunc(problems, func(p problem) bool { return assignment{Key: p.Key}.within(a.Key) })
		offer("Remove "+a.Key, f.without(a.Key), named)
	}
	for _, name := range []string{"weights", "host", "requests", "experts", "eplb"} {
		if field := fieldNamed(name); f.values[name] != "" {
			offer("Set "+field.Label+" to "+field.shown(""), f.with(name, ""), false)
		}
	}
	if load := f.values["load"]; ambiguousLoad.MatchString(load) {
		for _, meant := range []string{grouped.ReplaceAllStringFunc(load, withoutCommas), strings.Join(f.list("load"), ", ")} {
			offer("Use "+meant, f.with("load", meant), false)
		}
	}
	return all
}

// runnable returns the form's question, or nil if something would stop it from running.
func (f *form) runnable(pools *sim.Pools) *question {
	q, err := f.question()
	if err != nil || q.check(pools) != nil {
		return nil
	}
	return q
}
