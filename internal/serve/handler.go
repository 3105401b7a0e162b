package serve

import (
	"bytes"
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"html/template"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"moesim/input"
	"moesim/internal/htmlreport"
	"moesim/sim"
)

//go:embed assets
var assets embed.FS

const htmlType = "text/html; charset=utf-8"

// A Page is the form, the answers to it, and its downloads.
type Page struct {
	http.Handler

	start     string
	templates *template.Template
	deadline  time.Duration
	working   chan struct{} // has a value for each answer being worked out
	pools     sim.Pools
}

// NewPage returns the page, which opens with the named built-in scenario.
func NewPage(start string) (*Page, error) {
	if err := fieldNamed("start").check(start); err != nil {
		return nil, err
	}
	p := &Page{
		start: start, deadline: deadline, working: make(chan struct{}, maxAtOnce),
		templates: template.Must(template.ParseFS(assets, "assets/page.html")),
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", p.serveForm)
	mux.HandleFunc("GET /answer", p.serveAnswer)
	mux.HandleFunc("GET /scenario.toml", p.download("application/toml", writeScenario))
	mux.HandleFunc("GET /"+htmlreport.FileName, p.download(htmlType, p.writeReport))
	mux.HandleFunc("GET /report.css", func(w http.ResponseWriter, r *http.Request) {
		http.ServeContent(w, r, "report.css", time.Time{}, strings.NewReader(htmlreport.Stylesheet))
	})
	for _, name := range []string{"page.css", "page.js"} {
		mux.HandleFunc("GET /"+name, func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, assets, "assets/"+name) })
	}
	p.Handler = guard(mux)
	return p, nil
}

// A control is a field with its value.
type control struct {
	field
	Value string
}

func (p *Page) serveForm(w http.ResponseWriter, r *http.Request) {
	f, err := readForm(r.URL.Query(), p.start)
	if err != nil {
		http.Error(w, err.Error(), statusOf(err))
		return
	}
	controls := map[string]control{}
	for _, field := range fields() {
		controls[field.Name] = control{field, f.values[field.Name]}
	}
	p.render(w, http.StatusOK, "page", controls)
}

// An answer is what the page shows beside the form.
type answer struct {
	Problems []problem
	Fitting  []string // layouts to offer in place of one that failed
	Article  template.HTML
}

type problem struct{ Field, Where, Msg, Hint string }

func (p *Page) serveAnswer(w http.ResponseWriter, r *http.Request) {
	var a answer
	offerLayouts := false
	q, err := p.ask(r)
	if err == nil {
		err = p.work(r.Context(), func(ctx context.Context) error {
			report, whole, err := q.answer(ctx, &p.pools)
			if err != nil {
				return err
			}
			offerLayouts = !whole
			a.Article, err = report.Article(ctx)
			return err
		})
	}
	a.Problems = problemsOf(err)
	if q != nil && (offerLayouts || slices.ContainsFunc(a.Problems, func(p problem) bool { return p.Field == "layouts" })) {
		a.Fitting = q.fitting()
	}
	p.render(w, statusOf(err), "answer", a)
}

func (p *Page) ask(r *http.Request) (*question, error) {
	f, err := readForm(r.URL.Query(), p.start)
	if err != nil {
		return nil, err
	}
	return f.question()
}

// errTooLong is what a deadline means to the user.
var errTooLong = errors.New("this takes too long for the page; lower the requests or the lengths, or download the scenario and run it")

// work does a job in its turn. The job's context ends at the deadline, and as
// soon as the browser drops the request.
func (p *Page) work(ctx context.Context, job func(context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, p.deadline, errTooLong)
	defer cancel()
	select {
	case p.working <- struct{}{}:
		defer func() { <-p.working }()
		if err := job(ctx); err == nil || ctx.Err() == nil {
			return err
		}
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

// download serves what write makes of the form, as a file named by the path.
func (p *Page) download(contentType string, write func(context.Context, io.Writer, *question) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var file bytes.Buffer
		q, err := p.ask(r)
		if err == nil {
			err = write(r.Context(), &file, q)
		}
		if err != nil {
			http.Error(w, err.Error(), statusOf(err))
			return
		}
		w.Header().Set("Content-Type", contentType)
		w.Header().Set("Content-Disposition", fmt.Sprintf("attachment; filename=%q", r.URL.Path[1:]))
		_, _ = file.WriteTo(w) // a browser that has gone needs no file
	}
}

func writeScenario(_ context.Context, w io.Writer, q *question) error {
	_, err := io.WriteString(w, q.TOML())
	return err
}

func (p *Page) writeReport(ctx context.Context, w io.Writer, q *question) error {
	return p.work(ctx, func(ctx context.Context) error {
		report, _, err := q.answer(ctx, &p.pools)
		if err != nil {
			return err
		}
		return report.Write(ctx, w)
	})
}

func (p *Page) render(w http.ResponseWriter, status int, name string, data any) {
	var page bytes.Buffer
	if err := p.templates.ExecuteTemplate(&page, name, data); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", htmlType)
	w.WriteHeader(status)
	_, _ = page.WriteTo(w) // a browser that has gone needs no answer
}

func statusOf(err error) int {
	switch {
	case err == nil:
		return http.StatusOK
	case input.IsProblem(err):
		return http.StatusUnprocessableEntity
	case errors.Is(err, errTooLong), errors.Is(err, context.Canceled):
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}

// problemsOf ties each problem to the field at fault, if there is one.
func problemsOf(err error) (all []problem) {
	if err != nil && !input.IsProblem(err) {
		return []problem{{Where: "No answer", Msg: err.Error()}}
	}
	for _, p := range input.Problems(err) {
		shown := problem{Where: cmp.Or(p.Key, "Scenario"), Msg: p.Msg, Hint: p.Hint}
		table, _, _ := strings.Cut(p.Key, ".")
		for _, f := range fields() {
			if f.Label == p.File || f.Name == "layouts" && (table == "layout" || table == "prefill") {
				shown.Field, shown.Where = f.Name, f.Label
			}
		}
		all = append(all, shown)
	}
	return all
}
