package htmlreport

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"moesim/internal/report"
	"moesim/scenarios"
	"moesim/study/compare"
	"moesim/study/plan"
)

func TestPathsAreCutToNames(t *testing.T) {
	cut := withoutFolders([]string{"/home/a b/t.csv", "runs/t.csv", "."})
	for text, want := range map[string]string{
		`trace = "/home/a b/t.csv"`:                     `trace = "t.csv"`,
		"runs/t.csv: ignored the key":                   "t.csv (2): ignored the key",
		`--config=/etc/mine/x.yaml (~/m/y) C:\me\z.txt`: "--config=x.yaml (y) z.txt",
		"https://example.com/a/b, 3 GB/s, tp8/dp8+ep.":  "https://example.com/a/b, 3 GB/s, tp8/dp8+ep.",
	} {
		if got := cut(text); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestNoReportHoldsTheUsersFolders(t *testing.T) {
	save := func(folder, name, text string) string {
		path := filepath.Join(t.TempDir(), "private & "+folder, name)
		if os.Mkdir(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, []byte(text), 0o600) != nil {
			t.Fatal("cannot write", path)
		}
		return path
	}
	const rows = "arrival_s,input,output,user\n0,10,5,a\n1,10,5,b\n2,10,5,c\n"
	first, second := save("a", "trace.csv", rows), save("b", "trace.csv", rows)
	s := scenarios.Scenario{}.With("",
		scenarios.Setting{Key: "workload.trace", Value: first},
		scenarios.Setting{Key: "skew.file", Value: save("c", "counts.json", "[[9,8,7,6,5,4,3,2]]")})
	ran := runOf(t, s)
	compared := must(compare.Run(t.Context(), compare.Request{
		Scenario: s, Seeds: 1, Sweeps: []compare.Axis{{Key: "workload.trace", Values: []string{first, second, second + ".missing"}}},
	}))
	planned := must(plan.Search(t.Context(), plan.Request{Scenarios: []scenarios.Scenario{s}, MaxGPUs: 2, MaxPP: 1, Aggregated: true}))
	for _, r := range []*Report{Run(ran), Compare(report.NewCompare(compared)), Plan(report.NewPlan(planned))} {
		page := written(t, r)
		if at := strings.Index(page, "private"); at >= 0 {
			t.Errorf("the report of %s has %q", r.content.Command, page[at-100:at+100])
		}
		wantInOrder(t, page, `trace = "trace.csv"`, `file = "counts.json"`)
	}
	if !strings.Contains(strings.Join(ran.Header.Warnings, " "), first) || compared.Cells[0].Values[0] != first {
		t.Error("the documents have lost their paths")
	}
}
