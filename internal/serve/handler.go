package serve

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"fmt"
	"html/template"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"moesim/input"
	"moesim/internal/htmlreport"
	"moesim/sim"
)

//go:embed assets
var assets embed.FS

const htmlType = "text/html; charset=utf-8"

const (
	maxAtOnce = 2 // answers being worked out
	deadline  = 20 * time.Second
)

// A Page is the form, the answers to it, and its downloads.
type Page struct {
	http.Handler

	start     string
	templates *template.Template
	deadline  time.Duration
	working   chan struct{} // has a value for each answer being worked out
	pools     sim.Pools
	lastPin   atomic.Pointer[pin]
}

// NewPage returns the page, which opens with the named built-in scenario.
func NewPage(start string) (*Page, error) {
	if err := fieldNamed("start").check(start); err != nil {
		return nil, err
	}
	p := &Page{
		start: start, deadline: deadline, working: make(chan struct{}, maxAtOnce),
		templates: template.Must(template.ParseFS(assets, "assets/*.html")),
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", p.serveForm)
	mux.HandleFunc("GET /", p.serveNothing)
	mux.HandleFunc("GET /settings", p.serveSettings)
	mux.HandleFunc("GET /answer", p.serveAnswer)
	mux.HandleFunc("GET /layer", p.panel("layer", p.layer))
	mux.HandleFunc("GET /layouts", p.panel("layouts", p.otherLayouts))
	mux.HandleFunc("GET /remedies", p.panel("remedies", p.remedies))
	mux.HandleFunc("POST /paste", p.panel("reading", p.paste))
	mux.HandleFunc("GET /scenario.toml", p.download("application/toml", writeScenario))
	mux.HandleFunc("GET /"+htmlreport.FileName, p.download(htmlType, p.writeReport))
	mux.HandleFunc("GET /report.css", func(w http.ResponseWriter, r *http.Request) {
		http.ServeContent(w, r, "report.css", time.Time{}, strings.NewReader(htmlreport.Stylesheet))
	})
	for _, name := range []string{"page.css", "page.js", "tools.js"} {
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

// serveForm shows the form even for an address that is partly wrong, and says what it has left out.
func (p *Page) serveForm(w http.ResponseWriter, r *http.Request) {
	f, refused := readForm(r.URL.Query(), p.start)
	controls := map[string]control{}
	for _, field := range fields() {
		controls[field.Name] = control{field, f.values[field.Name]}
	}
	p.render(w, statusOf(refused), "page", map[string]any{"Controls": controls, "Settings": f.settings(refused), "Keys": settableKeys()})
}

func (p *Page) serveNothing(w http.ResponseWriter, r *http.Request) {
	p.render(w, http.StatusNotFound, "dead-end", []problem{{Where: "Address", Msg: fmt.Sprintf("there is no page at %.80s", r.URL.Path)}})
}

// panel serves a template with what fill makes of a request's form. The request's context is that of [Page.work].
func (p *Page) panel(name string, fill func(*http.Request, *form) (any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var content any
		f, err := readForm(r.URL.Query(), p.start)
		if err == nil {
			err = p.work(r.Context(), func(ctx context.Context) (err error) {
				content, err = fill(r.WithContext(ctx), f)
				return err
			})
		}
		if err != nil {
			p.render(w, statusOf(err), "problems", problemsOf(err))
			return
		}
		p.render(w, http.StatusOK, name, content)
	}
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
func (p *Page) download(contentType string, write func(context.Context, io.Writer, *form) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var file bytes.Buffer
		f, err := readForm(r.URL.Query(), p.start)
		if err == nil {
			err = write(r.Context(), &file, f)
		}
		if err != nil {
			p.render(w, statusOf(err), "dead-end", problemsOf(err))
			return
		}
		w.Header().Set("Content-Type", contentType)
		w.Header().Set("Content-Disposition", fmt.Sprintf("attachment; filename=%q", r.URL.Path[1:]))
		_, _ = file.WriteTo(w) // a browser that has gone needs no file
	}
}

func writeScenario(_ context.Context, w io.Writer, f *form) error {
	q, err := f.question()
	if err != nil {
		return err
	}
	command := map[bool]string{false: "run", true: "compare"}[q.compares]
	_, err = fmt.Fprintf(w, "# To repeat the page's figures: moesim %s scenario.toml\n\n%s", command, q.TOML())
	return err
}

func (p *Page) writeReport(ctx context.Context, w io.Writer, f *form) error {
	return p.work(ctx, func(ctx context.Context) error {
		o, err := p.simulate(ctx, f)
		if err != nil {
			return err
		}
		return o.report.Write(ctx, w)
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
