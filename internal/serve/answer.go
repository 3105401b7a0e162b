package serve

import (
	"context"
	"html/template"
	"net/http"
	"slices"

	"moesim/input"
	"moesim/internal/htmlreport"
	"moesim/internal/report"
	"moesim/sim"
	"moesim/study/compare"
)

// An outcome is what the simulations of a question give.
type outcome struct {
	report *htmlreport.Report
	title  string
	points []headline
	ran    []string // the layouts that ran at every load
	whole  bool     // all did
}

// simulate does as run or compare would.
func (q *question) simulate(ctx context.Context, pools *sim.Pools) (*outcome, error) {
	if q.compares {
		return q.compare(ctx, pools)
	}
	q.Config.Pools = pools
	result, err := q.Run(ctx)
	if err != nil {
		return nil, err
	}
	doc := report.NewRun(q.Resolved, result)
	doc.FixedFleets, err = sim.FixedFleets(ctx, q.Config, result)
	if err != nil {
		return nil, err
	}
	return &outcome{
		report: htmlreport.Run(doc), title: report.Deployment(&q.Config) + ", " + report.Load(&q.Config),
		points: []headline{headlineOf(&q.Config, result)}, whole: true,
	}, nil
}

func (q *question) compare(ctx context.Context, pools *sim.Pools) (*outcome, error) {
	comparison, err := compare.Run(ctx, compare.Request{Scenario: q.Scenario, Pools: pools})
	if err != nil {
		return nil, err
	}
	doc := report.NewCompare(comparison)
	o := &outcome{report: htmlreport.Compare(doc), title: doc.Title(), ran: slices.Clone(comparison.Layouts), whole: true}
	for _, p := range comparison.Points {
		if p.Result != nil {
			o.points = append(o.points, headlineOf(&p.Resolved.Config, p.Result))
		} else {
			o.ran, o.whole = slices.DeleteFunc(o.ran, func(name string) bool { return name == p.Layout }), false
		}
	}
	return o, nil
}

// An answer is what the page shows beside the form.
type answer struct {
	Title    string
	Problems []problem
	Fixes    []action
	Fitting  [][]action // layouts to offer in place of one that failed
	Pinned   *pinned
	Article  template.HTML
}

func (p *Page) serveAnswer(w http.ResponseWriter, r *http.Request) {
	a := answer{Title: "Cannot be simulated"}
	f, err := readForm(r.URL.Query(), p.start)
	if err == nil {
		err = p.work(r.Context(), func(ctx context.Context) error {
			err := p.answer(ctx, f, &a)
			if input.IsProblem(err) {
				p.advise(ctx, f, problemsOf(err), &a)
			}
			return err
		})
	}
	a.Problems = problemsOf(err)
	p.render(w, statusOf(err), "answer", a)
}

func (p *Page) answer(ctx context.Context, f *form, a *answer) error {
	o, err := p.simulate(ctx, f)
	if err != nil {
		return err
	}
	if !o.whole {
		a.Fitting = f.layoutActions(ctx, &p.pools, 1, o.ran[:min(len(o.ran), maxLayouts-1)])
	}
	if f.pin != "" {
		a.Pinned = p.beside(ctx, f, o.points)
	}
	a.Article, err = o.report.Article(ctx)
	if err != nil {
		return err
	}
	a.Title = o.title
	if f.changed("strength") {
		a.Title += ", skew " + f.values["strength"]
	}
	return nil
}

func (p *Page) simulate(ctx context.Context, f *form) (*outcome, error) {
	q, err := f.question()
	if err != nil {
		return nil, err
	}
	return q.simulate(ctx, &p.pools)
}

// advise offers ways out of some problems. Other layouts are no way out of a field's own fault.
func (p *Page) advise(ctx context.Context, f *form, problems []problem, a *answer) {
	a.Fixes = f.fixes(ctx, problems, &p.pools)
	if slices.ContainsFunc(problems, func(p problem) bool { return p.Field == "" || p.Field == "layouts" || p.Field == "eplb" }) {
		a.Fitting = f.layoutActions(ctx, &p.pools, 1, nil)
	}
}
