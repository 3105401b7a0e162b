package serve

import (
	"cmp"

	"net/http"
	"strconv"

	"moesim/internal/report"
	"moesim/study/explain"
)

// advice is what explain finds, or for a comparison the runs that could be explained.
type advice struct {
	Verdict   string
	Remedies  []remedy
	Fruitless []string
	Runs      []action
}

type remedy struct {
	action
	Gains, Note string
}

func (p *Page) remedies(r *http.Request, f *form) (any, error) {
	q, err := f.question()
	if err != nil {
		return nil, err
	}
	if q.compares {
		return advice{Runs: f.heaviestRuns(q)}, nil
	}
	q.Config.Pools = &p.pools
	explanation, err := explain.Run(r.Context(), q.Resolved, nil)
	if err != nil {
		return nil, err
	}
	doc := report.NewExplain(q.Resolved, explanation)
	a := advice{Verdict: doc.Run().Verdict(), Fruitless: doc.Fruitless()}
	for _, one := range explanation.Remedies {
		next, err := f.remedied(q, one.Set)
		if err != nil {
			return nil, err
		}
		next.pin = cmp.Or(f.pin, f.Query()) // so that the gain can be seen

		try := action{"Try " + one.Name, report.Flags(one), next.Query()}
		a.Remedies = append(a.Remedies, remedy{try, doc.Gains(one), report.RemedyNote(one, doc.Result)})
	}
	return a, nil
}

// heaviestRuns offers each layout of a comparison alone, at its heaviest load.
func (f *form) heaviestRuns(q *question) (runs []action) {
	w := &q.Config.Workload
	alone := f.with("load", strconv.FormatFloat(max(w.Rate, float64(w.Concurrency)), 'f', -1, 64))
	for _, name := range q.Spec.Compare.Layouts {
		runs = append(runs, action{Label: name + " at " + report.Load(&q.Config), Query: alone.with("layouts", name).Query()})
	}
	return runs
}

// remedied returns the form that gives what passing some settings to --set would.
func (f *form) remedied(q *question, settings []string) (_ *form, err error) {
	target, next := q.Scenario, f.clone()
	for _, text := range settings {
		target, err = target.Set(text)
		if a := parseAssignment(text); err == nil && !layoutKey.MatchString(a.Key) {
			err = next.set(a)
		}
		if err != nil {
			return nil, err
		}
	}
	resolved, err := target.Resolve()
	if err != nil {
		return nil, err
	}
	next.values["layouts"] = layoutName(resolved)
	for _, a := range next.others() {
		if !target.Has(a.Key) { // one of the settings has replaced it
			next = next.without(a.Key)
		}
	}
	return next, nil
}
