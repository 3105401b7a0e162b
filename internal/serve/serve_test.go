package serve

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"html"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"moesim/input"
	"moesim/scenarios"
)

// slow is a query that takes many seconds: one client's tokens, step by step.
const slow = "/answer?load=1&requests=200000&output=8000"

func newPage(t testing.TB) *Page {
	p, err := NewPage(DefaultStart)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// get asks a page for a path, with headers given as name and value in turn.
func get(p *Page, path string, headers ...string) (status int, body string) {
	r, w := httptest.NewRequest(http.MethodGet, "http://localhost:8642"+path, nil), httptest.NewRecorder()
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	if host := r.Header.Get("Host"); host != "" {
		r.Host = host
	}
	p.ServeHTTP(w, r)
	return w.Code, w.Body.String()
}

func TestOnlyItsOwnOriginIsAnswered(t *testing.T) {
	p := newPage(t)
	for _, c := range []struct {
		path    string
		headers []string
		want    int
	}{
		{"/scenario.toml", []string{"Origin", "http://localhost:8642", "Sec-Fetch-Site", "same-origin"}, 200},
		{"/", []string{"Host", "[::1]:9000"}, 200},
		{"/", []string{"Sec-Fetch-Site", "cross-site", "Sec-Fetch-Mode", "navigate"}, 200},
		{"/", []string{"Host", "other.example:8642"}, 403},
		{"/", []string{"Host", "localhost.other.example"}, 403},
		{"/answer", []string{"Origin", "http://localhost:3000"}, 403},
		{"/answer", []string{"Origin", "null"}, 403},
		{"/answer", []string{"Sec-Fetch-Site", "same-site"}, 403},
		{"/report.html", []string{"Sec-Fetch-Site", "cross-site", "Sec-Fetch-Mode", "navigate"}, 403},
		{"/assets/page.html", nil, 404},
	} {
		if status, _ := get(p, c.path, c.headers...); status != c.want {
			t.Errorf("%s with %q: status %d, want %d", c.path, c.headers, status, c.want)
		}
	}
}

func TestNoRequestNamesAFile(t *testing.T) {
	for _, f := range fields() {
		if f.key != "" && scenarios.Schema().Lookup(f.key).Path {
			t.Errorf("%s sets a path", f.Name)
		}
	}
	t.Chdir(t.TempDir())
	for _, name := range []string{"mine.toml", DefaultStart} {
		if err := os.WriteFile(name, []byte("seed = 4242"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	p := newPage(t)
	if _, body := get(p, "/scenario.toml"); strings.Contains(body, "4242") {
		t.Error("a file took the built-in's place")
	}
	for _, name := range []string{"start", "model", "gpu", "skew", "sessions", "workload.trace", "calibration"} {
		if status, _ := get(p, "/scenario.toml?"+name+"=mine.toml"); status != http.StatusUnprocessableEntity {
			t.Errorf("%s: status %d", name, status)
		}
	}
	refused := []string{"size=config=mine.toml", `set=model={config="mine.toml"}`, "set=Model.Draft-Config=mine.toml", "set=model.0.config=mine.toml"}
	for _, k := range scenarios.Schema().All() {
		if k.Path {
			refused = append(refused, "set="+k.Name+"=mine.toml")
		}
	}
	for _, query := range refused {
		values, _ := url.ParseQuery(query)
		if f, err := readForm(values, DefaultStart); err == nil || strings.Contains(f.Query(), "mine") {
			t.Errorf("%s is taken", query)
		}
	}
}

func TestProblemsNameTheirField(t *testing.T) {
	p := newPage(t)
	for _, c := range []struct{ query, field, says string }{
		{"layouts=tp1", "layouts", `value="dp2+ep"`},
		{"layouts=tp3", "layouts", `value="tp4"`},
		{"layouts=tp3,tp5", "layouts", `value="tp4"`},
		{"layouts=eight", "layouts", "eight"},
		{"layouts=200xtp8", "layouts", "1,024 GPUs"},
		{"layouts=100xtp8/100xtp8", "layouts", "1,024 GPUs"},
		{"layouts=tp1,tp2,tp4,tp8,tp16", "layouts", "up to 4"},
		{"start=tp-vs-ep&layouts=&eplb=static", "eplb", "Set EPLB to off"},
		{"load=", "load", "1 to 8 loads"},
		{"load=NaN", "load", "not a number"},
		{"load=1,024", "load", "Use 1024"},
		{"load=1,500", "load", "Use 1, 500"},
		{"load=8,+1,500", "load", "Use 8, 1500"},
		{"load=5000", "load", "Set Requests to auto"},
		{"start=tp-vs-ep&load=100000", "load", "200,000 clients"},
		{"host=100", "host", "GiB"},
		{"experts=1,2,3", "experts", "8"},
		{"model=pasted", "model", "paste"},
		{"load=2.5", "load", "2.5"},
		{"requests=200001", "requests", "200,000"},
		{"requests=60000&load=1,2&layouts=tp4,tp8", "requests", "240,000"},
		{"input=long", "input", "not a length"},
		{"input=" + strings.Repeat("1", 201), "input", "200 characters"},
		{"strength=99", "strength", "99"},
		{"gpu=h2000", "gpu", `"h200"`},
	} {
		status, body := get(p, "/answer?"+c.query)
		if body = html.UnescapeString(body); status != http.StatusUnprocessableEntity || !strings.Contains(body, `data-field="`+c.field+`"`) || !strings.Contains(body, c.says) {
			t.Errorf("%s: status %d\n%.500s", c.query, status, body)
		}
	}
	if _, body := get(p, "/answer?input="+url.QueryEscape("<u>8</u>")); strings.Contains(body, "<u>") {
		t.Error("a field's text became an element")
	}
}

func TestAnswers(t *testing.T) {
	p := newPage(t)
	for query, says := range map[string]string{
		"layouts=":        "smallest legal TP",
		"layouts=tp1,tp8": "Layouts that fit",
		"input=1,024":     "input_tokens = 1024",
		"start=outage&layouts=tp2&unset=faults&load=4": "on 2 x h100",
		"model=qwen3-32b&layouts=tp2,tp4&eplb=static":  "tp2 vs tp4",
		"sessions=chat&load=8&host=20GiB":              `host = "20 GiB"`,
		"start=agents&sessions=&layouts=tp8&load=8":    "concurrency 8",
		"layouts=dp4%2Bffn4":                           "as dp4+ffn4",
		"layouts=tp2/tp4":                              "Prefill: 2 × h100",
		"layouts=tp8,dp8%2Bep&eplb=static":             "no use for balance.eplb",
		"load=64,8,1":                                  "at concurrency 8",
		"arrivals=rate&load=2.5":                       "2.5 requests/s",
		"model=qwen3-30b-a3b":                          "another number of experts",
		"skew=zipf&strength=0":                         `kind = "uniform"`,
		"skew=zipf&strength=1.5":                       "strength = 1.5",
	} {
		status, body := get(p, "/answer?"+query+"&requests=300")
		if status != http.StatusOK || !strings.Contains(html.UnescapeString(body), says) {
			t.Errorf("%s: status %d, and no %q\n%.500s", query, status, says, body)
		}
	}
	if _, body := get(p, "/report.html?requests=300"); !strings.HasPrefix(body, "<!doctype html>") {
		t.Errorf("the report is %.100q", body)
	}
}

func TestAnUntouchedFormIsItsBuiltIn(t *testing.T) {
	p := newPage(t)
	for _, start := range fieldNamed("start").Options {
		want, err := builtin(start.Value)
		if err != nil {
			t.Fatal(err)
		}
		_, text := get(p, "/scenario.toml?start="+start.Value)
		s, err := scenarios.Parse("scenario.toml", []byte(text))
		if err != nil {
			t.Fatalf("%s: %s", start.Value, text)
		}
		if got, err := s.Resolve(); err != nil || !reflect.DeepEqual(got.Config, want.Config) {
			t.Errorf("%s (%v) became\n%s\nfrom\n%s", start.Value, err, text, want.TOML())
		}
	}
}

func TestWorkHasADeadlineAndWaitsItsTurn(t *testing.T) {
	p := newPage(t)
	p.deadline = 30 * time.Millisecond
	if status, body := get(p, slow); status != http.StatusServiceUnavailable || !strings.Contains(body, "too long") {
		t.Errorf("a slow run: status %d, %.200s", status, body)
	}
	for range maxAtOnce {
		p.working <- struct{}{}
	}
	err := p.work(t.Context(), func(context.Context) error { return nil })
	if !errors.Is(err, errTooLong) {
		t.Errorf("with every turn taken, a job gave %v", err)
	}
}

func TestDroppingARequestOrStoppingEndsItsRun(t *testing.T) {
	p := newPage(t)
	p.deadline = time.Hour
	l, err := Listen(0)
	if err != nil {
		t.Fatal(err)
	}
	address := l.Addr().(*net.TCPAddr)
	if _, err := Listen(address.Port); !address.IP.IsLoopback() || !input.IsProblem(err) {
		t.Errorf("it listens on %v, and a second server gives %v", address, err)
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	stopped := make(chan error)
	go func() { stopped <- Serve(ctx, l, p) }()

	awaitRuns := func(n int) {
		for len(p.working) != n {
			time.Sleep(time.Millisecond)
		}
	}
	begin := func() net.Conn {
		conn, err := net.Dial("tcp", address.String())
		if err != nil {
			t.Fatal(err)
		}
		fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: localhost\r\n\r\n", slow)
		awaitRuns(1)
		return conn
	}
	begin().Close()
	awaitRuns(0)

	conn := begin()
	defer conn.Close()
	stop()
	if err := <-stopped; err != nil {
		t.Error(err)
	}
	if response, err := http.ReadResponse(bufio.NewReader(conn), nil); err != nil || response.StatusCode != http.StatusServiceUnavailable {
		t.Errorf("the run in progress gave %v, %v", response, err)
	}
}

func FuzzForm(f *testing.F) {
	for _, seed := range []string{"start=tp-vs-ep&load=8,32", "layouts=2xtp4/dp8%2Bep&strength=0", "input=1k..4k&requests=-1", "arrivals=rate&load=1e-9", "set=faults.0.rank=1&unset=skew&size=layers=2"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, query string) {
		values, _ := url.ParseQuery(query)
		form, refused := readForm(values, DefaultStart)
		form.settings(refused)
		q, err := form.question()
		switch {
		case err != nil && !input.IsProblem(err):
			t.Errorf("not a problem: %v", err)
		case err == nil && (q.Config.GPUs() > maxGPUs || q.Config.Workload.Requests > maxRequests || len(q.Scenario.Files()) > 1):
			t.Errorf("beyond the limits:\n%s", q.TOML())
		}
	})
}

// BenchmarkChange answers a skew that no pool has yet, which is the slowest
// kind of change. The target is 300 ms.
func BenchmarkChange(b *testing.B) {
	for _, start := range []string{"skew-example", "tp-vs-ep"} {
		b.Run(start, func(b *testing.B) {
			p := newPage(b)
			for i := 0; b.Loop(); i++ {
				if status, body := get(p, fmt.Sprintf("/answer?start=%s&strength=%.2f", start, 0.5+0.05*float64(i%20))); status != http.StatusOK {
					b.Fatal(body)
				}
			}
		})
	}
}
