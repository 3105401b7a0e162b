package validate

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"moesim/input"
	"moesim/internal/calibration"
	"moesim/scenarios"
	"moesim/workload"
)

func write(t testing.TB, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func read(t *testing.T, path string) []Case {
	t.Helper()
	runs, err := ReadTable(path)
	if err != nil {
		t.Fatal(err)
	}
	return Prepare(runs)
}

func predict(t *testing.T, cases []Case) []Outcome {
	t.Helper()
	jobs := make([]Job, len(cases))
	for i := range cases {
		jobs[i] = Job{&cases[i], calibration.Shipped()}
	}
	predictions, err := new(Predictor).Predict(t.Context(), jobs)
	if err != nil {
		t.Fatal(err)
	}
	return Outcomes(cases, predictions)
}

const table = `id,model,gpu,engine,weight_dtype,tp,dp,ep,workers,prefill_workers,prefill_tp,spec_method,spec_draft_tokens,input_tokens,output_tokens,length_ratio,concurrency,max_batched_tokens,memory_fraction,ttft_mean_ms,tpot_mean_ms
plain,Qwen/Qwen3-30B-A3B,h100,vllm,,2,1,1,1,,,none,,256,32,0.8,4,,,50,5
wide,Qwen/Qwen3-30B-A3B,h200,sglang,fp8,1,4,4,1,,,none,,256,32,0.8,16,4096,0.8,120,9.5
split,deepseek-r1,b200,trtllm,nvfp4,4,1,1,2,1,4,mtp,3,256,32,1,8,,,200,4
dense,llama-3.1-8b,h100,vllm,,1,,,,,,,,256,32,,2,,,20,7
`

func TestRowsBecomeTheBenchmarksProtocol(t *testing.T) {
	cases := read(t, write(t, "runs.csv", table))
	plain, wide, split := &cases[0].Config, &cases[1].Config, &cases[2].Config
	for _, c := range []struct {
		what      string
		got, want any
	}{
		{"requests", plain.Workload.Requests, 40},
		{"lengths", plain.Workload.Input, workload.Uniform(205, 256)},
		{"fixed lengths", split.Workload.Output, workload.Fixed(32)},
		{"layout", wide.LayoutName(), "dp4+ep"},
		{"SGLang's budget, for one of four ranks", wide.Serve.Engine.MaxBatchedTokens, 1024},
		{"two sides", split.LayoutName(), "tp4/2xtp4"},
		{"drafts", split.Serve.Engine.DraftTokens, 3},
		{"checkpoint", split.Model.Name, "deepseek-r1-nvfp4"},
	} {
		if c.got != c.want {
			t.Errorf("%s: got %v, want %v", c.what, c.got, c.want)
		}
	}
}

func TestPrintedScenarioGivesThePrediction(t *testing.T) {
	for _, o := range predict(t, read(t, write(t, "runs.csv", table))) {
		text, err := o.TOML("")
		if err != nil {
			t.Fatal(err)
		}
		s, err := scenarios.Parse("row.toml", []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		resolved, err := s.Resolve()
		if err != nil {
			t.Fatal(err)
		}
		result, err := resolved.Run(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		if got := figuresOf(result, false); len(got) == 0 || !reflect.DeepEqual(got, o.Predicted.Figures) {
			t.Errorf("%s: run gives %v, validate %v", o.ID, got, o.Predicted.Figures)
		}
	}
}

func TestPredictionsIgnoreTheMeasurementsAndTheFilesDialect(t *testing.T) {
	want := predict(t, read(t, write(t, "runs.csv", table)))
	header, rows, _ := strings.Cut(table, "\n")
	for name, text := range map[string]string{
		"other measurements": strings.NewReplacer(",50,5\n", ",9000,1\n", ",120,9.5\n", ",,\n").Replace(table),
		"spreadsheet":        "\ufeffBenchmarks\r\n\r\n" + strings.ToUpper(strings.ReplaceAll(header, ",", ";")) + "\r\n" + strings.NewReplacer(",", ";", "0.8", "0,8", "9.5", "9,5", "\n", "\r\n").Replace(rows),
	} {
		for i, o := range predict(t, read(t, write(t, "runs.csv", text))) {
			if !reflect.DeepEqual(o.Predicted, want[i].Predicted) {
				t.Errorf("%s: %s changed to %v", name, o.ID, o.Predicted)
			}
		}
	}
}

func TestBadRowsAreReportedAndTheRestGoOn(t *testing.T) {
	outcomes := predict(t, read(t, write(t, "runs.csv", `model,gpu,tp,input_tokens,output_tokens,concurrency,tpot_mean_ms
llama-3.1-8b,h100,1,64,8,2,7
llama-3.1-8b,h1000,1,64,8,2,7
deepseek-v3,h100,1,64,8,2,7
llama-3.1-8b,h100,1,64,8,many,7
llama-3.1-8b,h100,1,64,8,2,-7
llama-3.1-8b,h100,1,900000,8,2,7
,h100,1,64,8,2,7
`)))
	for i, want := range []string{`runs.csv:3: cluster.gpu: unknown GPU "h1000"`, "does not fit", "many", "negative", "would not fit", "empty"} {
		if err := outcomes[i+1].Predicted.Err; err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("row %d: got %v, want %q", i+2, err, want)
		}
	}
	if s := Summarize(outcomes, nil); s.Predicted != 1 || s.Failed != 6 {
		t.Errorf("%d predicted and %d failed", s.Predicted, s.Failed)
	}
}

func TestUnusableTablesAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"a,b\n1,2\n": "no header",
		"model,gpu,input_tokens,output_tokens,tpot_mean_ms\n":             `no column "concurrency"`,
		"model,gpu,input_tokens,output_tokens,concurrency\n":              "no measured column",
		"model,gpu,input_tokens,output_tokens,concurrency,tpot_mean_ms\n": "no rows",
	} {
		if _, err := ReadTable(write(t, "runs.csv", text)); !input.IsProblem(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestSummaryArithmetic(t *testing.T) {
	cases := read(t, write(t, "runs.csv", `id,model,gpu,tp,input_tokens,output_tokens,concurrency,tpot_mean_ms
a,qwen3-30b-a3b,h100,1,64,8,2,10
b,qwen3-30b-a3b,h100,2,64,8,2,8
c,qwen3-30b-a3b,h100,4,64,8,2,7.5
`))
	outcomes := Outcomes(cases, []Prediction{{Figures: Figures{TPOT: 9}}, {Figures: Figures{TPOT: 10}}, {Figures: Figures{TPOT: 6}}})
	s := Summarize(outcomes, map[string]Figures{"a": {TPOT: 15}})
	near := func(a, b float64) bool { return math.Abs(a-b) < 1e-9 }
	// The errors are -10%, +25% and -20%.
	if e := s.Overall[0].Errors[TPOT]; !near(e.MAPE, 55.0/3) || !near(e.Median, 20) || !near(e.Bias, -10) {
		t.Errorf("errors: %+v", e)
	}
	if ours, theirs := s.Baseline[0].Errors[TPOT], s.Baseline[1].Errors[TPOT]; !near(ours.MAPE, 10) || !near(theirs.MAPE, 50) {
		t.Errorf("on the baseline's run: %+v and %+v", ours, theirs)
	}
	// b and c are within 10% of each other; a is predicted wrongly against b and rightly against c.
	if s.Ordering.Pairs != 2 || s.Ordering.Right != 1 || s.Worst[0].ID == "a" {
		t.Errorf("ordering %+v, worst %+v", s.Ordering, s.Worst)
	}
}

func benchResult(load string) string {
	return fmt.Sprintf(`{"num_prompts": 3, "completed": 3, %s, "total_input_tokens": 330, "total_output_tokens": 9,
"output_throughput": 100, "mean_tpot_ms": 15, "p99_e2el_ms": 90}`, load)
}

func TestBenchResults(t *testing.T) {
	server := scenarios.Scenario{}.With("test", scenarios.Setting{Key: "layout.tp", Value: 2}, scenarios.Setting{Key: "workload.rate", Value: 77})
	detail := `"input_lens": [100, 110, 120], "output_lens": [3, 3, 3], "ttfts": [0.01, 0.02, 0.06], "itls": [[0.01, 0.01], [0.01, 0.02], [0.02, 0.02]]`
	loads := []string{
		`"request_rate": "inf", "max_concurrency": 2, ` + detail,
		`"request_rate": Infinity, "max_concurrency": null`,
		`"request_rate": 0.5, "burstiness": 2.0, "max_concurrency": 2`,
		`"request_rate": 9000, "max_concurrency": 2`,
	}
	var text strings.Builder
	for _, load := range loads {
		fmt.Fprintln(&text, benchResult(load))
	}
	runs, err := ReadBench(t.Context(), write(t, "r.json", text.String()), server)
	if err != nil {
		t.Fatal(err)
	}
	cases := Prepare(runs)
	for i, want := range []workload.Config{
		{Concurrency: 2, Input: workload.Uniform(100, 120)},
		{Concurrency: 3, Input: workload.Fixed(110)},
		{Rate: 0.5, Burstiness: 2, Input: workload.Fixed(110)},
		{Concurrency: 2, Input: workload.Fixed(110)},
	} {
		if want.Requests, want.Output = 3, workload.Fixed(3); !reflect.DeepEqual(cases[i].Config.Workload, want) {
			t.Errorf("result %d: got %+v (%v), want %+v", i, cases[i].Config.Workload, cases[i].Err, want)
		}
	}
	if want := (Figures{Throughput: 50, TPOT: 15, "e2e_p99_ms": 90}); !reflect.DeepEqual(runs[0].Measured, want) {
		t.Errorf("measured %v, want %v", runs[0].Measured, want)
	}
	if s := runs[0].Samples; math.Abs(*s.TTFT.Mean-30) > 1e-3 || math.Abs(*s.TPOT.Mean-15) > 1e-3 || s.ITL.Count != 6 {
		t.Errorf("samples: TTFT %v, TPOT %v, %d gaps", *s.TTFT.Mean, *s.TPOT.Mean, s.ITL.Count)
	}
	figures := Draw(predict(t, cases))
	if last := figures[len(figures)-1]; last.Name != overlayName(0) {
		t.Errorf("the last figure is %s, not the overlay", last.Name)
	}
}

func FuzzReaders(f *testing.F) {
	f.Add(table)
	f.Add(benchResult(`"request_rate": "inf", "input_lens": [1, 2], "output_lens": [0, 2], "ttfts": [1, -1], "itls": [[], [1e300]]`))
	f.Add(`{"completed": 1}`)
	f.Fuzz(func(t *testing.T, text string) {
		path := write(t, "runs", text)
		runs, err := ReadTable(path)
		if IsBenchResult(path) {
			runs, err = ReadBench(t.Context(), path, scenarios.Scenario{})
		}
		if err != nil && !input.IsProblem(err) {
			t.Fatalf("not a problem: %v", err)
		}
		for _, c := range Prepare(runs) {
			if c.Err != nil && !input.IsProblem(c.Err) {
				t.Fatalf("not a problem: %v", c.Err)
			}
		}
	})
}

func TestAConfigFileKeepsItsExpertParallelism(t *testing.T) {
	config := write(t, "config.json", `{"model_type": "mixtral", "num_hidden_layers": 4, "hidden_size": 4096,
"vocab_size": 32000, "num_attention_heads": 32, "num_key_value_heads": 8, "intermediate_size": 14336,
"num_local_experts": 8, "num_experts_per_tok": 2, "max_position_embeddings": 32768}`)
	c := read(t, write(t, "runs.csv", "model,gpu,dp,ep,input_tokens,output_tokens,concurrency,tpot_mean_ms\n"+
		config+",h100,4,4,64,8,2,7\n"))[0]
	if c.Err != nil || c.Config.LayoutName() != "dp4+ep" {
		t.Errorf("got %s (%v), want dp4+ep", c.Config.LayoutName(), c.Err)
	}
}
