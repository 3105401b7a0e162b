package serve

import (
	"html"
	"net/http"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"moesim/scenarios"
	"moesim/study/compare"
)

func formOf(t *testing.T, query string) *form {
	t.Helper()
	values, err := url.ParseQuery(query)
	if err != nil {
		t.Fatal(err)
	}
	f, err := readForm(values, DefaultStart)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func questionOf(t *testing.T, query string) *question {
	t.Helper()
	q, err := formOf(t, query).question()
	if err != nil {
		t.Fatal(err)
	}
	return q
}

var buttonQuery = regexp.MustCompile(`data-(?:query|read)="([^"]*)"`)

// buttons returns the queries to which the buttons of some HTML lead.
func buttons(body string) (queries []string) {
	for _, match := range buttonQuery.FindAllStringSubmatch(body, -1) {
		queries = append(queries, html.UnescapeString(match[1]))
	}
	return queries
}

// What the page shows of any built-in must give the same scenario when it is typed over another.
func TestNoSettingIsHidden(t *testing.T) {
	for _, start := range fieldNamed("start").Options {
		f := formOf(t, "start="+start.Value)
		typed := f.with("start", "").with("layouts", layoutName(f.start))
		typed.start, typed.initial, typed.sets = &scenarios.Resolved{Config: f.start.Config}, nil, f.others()
		got, err := typed.question()
		if err != nil {
			t.Errorf("%s: %v", start.Value, err)
		} else if !reflect.DeepEqual(got.Config, f.start.Config) {
			t.Errorf("%s is shown as\n%s\nand is\n%s", start.Value, got.TOML(), f.start.TOML())
		}
	}
}

func TestOtherSettingsAreShownAndRemoved(t *testing.T) {
	for query, want := range map[string]string{
		"start=eplb-periodic":                          "layout.all2all balance.redundant_experts balance.interval measure.phase",
		"start=eplb-periodic&eplb=&unset=measure":      "layout.all2all balance.redundant_experts",
		"start=eplb-periodic&layouts=tp16":             "measure.phase",
		"start=outage&unset=slo&set=faults.0.rank=1":   "faults faults.0.rank",
		"set=seed=2&set=cluster.gpu=h200&set=SEED+=+3": "seed",
	} {
		f := formOf(t, query)
		var keys []string
		for _, chip := range f.settings(nil).Chips {
			keys = append(keys, chip.Key)
			if left := formOf(t, chip.Removed).others(); slices.Contains(left, chip.assignment) {
				t.Errorf("%s: %s stays", query, chip.Key)
			}
		}
		if got := strings.Join(keys, " "); got != want {
			t.Errorf("%s shows %s", query, got)
		}
	}
	warning := formOf(t, "start=eplb-periodic").settings(nil).OnePhase
	if warning == nil || questionOf(t, warning.Cure.Query).Scenario.Has("measure.phase") {
		t.Errorf("a decode-only run has the warning %v", warning)
	}
}

func TestEveryWayOutThatIsOfferedRuns(t *testing.T) {
	p := newPage(t)
	for query, offers := range map[string]string{
		"start=eplb-static&gpu=h200": "Remove layout.all2all",
		"start=outage&layouts=tp2":   "Remove faults",
		"engine=sglang&layouts=tp3":  `value="dwdp4"`,
		"set=engine.version=0":       "Remove engine.version",
	} {
		status, body := get(p, "/answer?"+query+"&arrivals=concurrency&load=2&requests=2&output=2")
		if status != http.StatusUnprocessableEntity || !strings.Contains(body, offers) {
			t.Errorf("%s: status %d, and no %s\n%.800s", query, status, offers, body)
		}
		for _, next := range buttons(body) {
			q := questionOf(t, next)
			q.Config.Pools = &p.pools
			if _, err := q.Run(t.Context()); err != nil {
				t.Errorf("%s offers %s: %v", query, q.Config.LayoutName(), err)
			}
		}
	}
}

// The number of requests of a run that is measured whole follows the load, so the file must not state it.
func TestADownloadedComparisonHasThePagesPoints(t *testing.T) {
	const query = "layouts=tp4,+dp4%2Bep&load=8,+600&requests=&input=16&output=4&set=measure.steady=false"
	_, text := get(newPage(t), "/scenario.toml?"+query)
	downloaded, err := scenarios.Parse("scenario.toml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	estimates := func(s scenarios.Scenario) (all []any) {
		c, err := compare.Run(t.Context(), compare.Request{Scenario: s})
		if err != nil {
			t.Fatal(err)
		}
		for _, p := range c.Points {
			all = append(all, p.Requests, p.Estimates)
		}
		return all
	}
	if !reflect.DeepEqual(estimates(downloaded), estimates(questionOf(t, query).Scenario)) {
		t.Errorf("other figures come from\n%s", text)
	}
}

func TestABadAddressGivesAPage(t *testing.T) {
	p := newPage(t)
	for path, says := range map[string][]string{
		"/?start=tp-vs-pe&load=32": {`"tp-vs-ep"`, `value="32"`},
		"/?colour=red":             {"left out", "colour"},
		"/?set=engine.versoin=32":  {`"version"`},
		"/nothing":                 {"/nothing", `href="/"`},
		"/scenario.toml?load=x":    {"not a number", `href="/"`},
	} {
		status, body := get(p, path)
		for _, part := range append(says, "<!doctype html>") {
			if status < http.StatusBadRequest || !strings.Contains(html.UnescapeString(body), part) {
				t.Errorf("%s: status %d, and no %s", path, status, part)
			}
		}
	}
}
