package validate

import (
	"strings"
	"testing"

	"moesim/scenarios"
)

func wantNote(t *testing.T, notes []string, want string) {
	t.Helper()
	if len(notes) != 1 || !strings.Contains(notes[0], want) {
		t.Errorf("got %q, want one note with %q", notes, want)
	}
}

func TestEveryIgnoredColumnIsNamed(t *testing.T) {
	runs, err := ReadTable(write(t, "runs.csv",
		`model,gpu,tensor_parallel,Shards,empty,prefill_tp,input_tokens,output_tokens,concurrency,ttft_p50_ms,tpot_ms,gpu
llama-3.1-8b,h100,2,4,,8,64,8,2,30,7,h200
`))
	if err != nil {
		t.Fatal(err)
	}
	wantNote(t, Notes(runs), `columns "Shards", "prefill_tp", "tpot_ms", "gpu";`)
	if c := Prepare(runs)[0]; c.Config.LayoutName() != "tp2" || c.Measured["ttft_median_ms"] != 30 {
		t.Errorf("read as %s, with %v", c.Config.LayoutName(), c.Measured)
	}
	if runs, _ := ReadTable(write(t, "runs.csv", table)); Notes(runs) != nil {
		t.Errorf("a table of known columns has the notes %q", Notes(runs))
	}
	_, notes, _ := ReadBaseline(write(t, "theirs.csv", "id,tpot_mean_ms,ttft\na,1,2\n"))
	wantNote(t, notes, `column "ttft";`)
}

func TestEveryIgnoredKeyIsNamed(t *testing.T) {
	result := benchResult(`"max_concurrency": 2, "ttft_avg": 0.94, "label": null, "ttfts": [0.1]`)
	runs, err := ReadBench(t.Context(), write(t, "r.json", result+result), scenarios.Scenario{})
	if err != nil {
		t.Fatal(err)
	}
	wantNote(t, Notes(runs), `keys "ttft_avg", "ttfts";`)
}
