package validate

import (
	"math"
	"strings"
	"testing"

	"moesim/engine"
	"moesim/workload"
)

const launchedTable = `id,date,model,gpu,engine,engine_version,input_tokens,output_tokens,concurrency,request_rate,requests,dataset,mean_input_tokens,flags,tpot_mean_ms,launch_command
dp,,qwen3-30b-a3b,h200,vllm,vllm-v0.19.0-nightly,256,32,8,,,,,,5,vllm serve /m -dp 2 --enable-expert-parallel --max-num-seqs 77 (from the log)
flags,2025-12-24,qwen3-30b-a3b,h200,sglang,main,256,32,,5,40,sharegpt-text,,constant_gaps,5,--tp-size=4
chat,,qwen3-30b-a3b,h200,vllm,,200,100,8,,,sharegpt,217.4,,5,
idle,,qwen3-30b-a3b,h200,vllm,,256,32,,,,,,,5,
`

func TestRowsAreSetUpFromTheirCommands(t *testing.T) {
	cases := read(t, write(t, "runs.csv", launchedTable))
	dp, flags, chat := &cases[0].Config, &cases[1].Config, &cases[2].Config
	for _, c := range []struct {
		what      string
		got, want any
	}{
		{"the command's layout", dp.LayoutName(), "dp2+ep"},
		{"its limit", dp.Serve.Engine.MaxRunningRequests, 77},
		{"no tuning beside it", dp.Serve.Engine.Tuning, engine.Tuning("")},
		{"the version in a tag", dp.Serve.Engine.Version, "0.19.0"},
		{"random prompts", dp.Workload.Prompts, workload.Random},
		{"flags alone", flags.LayoutName(), "tp4"},
		{"the version of a date", flags.Serve.Engine.Version, "0.5.6"},
		{"an open loop", [...]float64{flags.Workload.Rate, flags.Workload.Burstiness}, [...]float64{5, evenGaps}},
		{"real text", flags.Workload.Prompts, workload.Text},
		{"long-tailed lengths", [...]any{chat.Workload.Input.Dist, chat.Workload.Input.Mean}, [...]any{"lognormal", 217.4}},
		{"tuning without a command", chat.Serve.Engine.Tuning, engine.Tuned},
		{"an undated row", chat.Serve.Engine.Version, "0.10"},
	} {
		if c.got != c.want {
			t.Errorf("%s: got %v, want %v", c.what, c.got, c.want)
		}
	}
	if err := cases[3].Err; err == nil || !strings.Contains(err.Error(), "request_rate") {
		t.Errorf("a row with no load: %v", err)
	}
}

func TestForcedAcceptanceGivesItsLength(t *testing.T) {
	for _, tokens := range []float64{1, 2, 3.5, 6} {
		p := engine.Profile{DraftTokens: 5, Acceptance: acceptance(tokens, 5)}
		if got := p.TokensPerStep(); math.Abs(got-tokens) > 1e-9 {
			t.Errorf("%v gives %g tokens a step, want %g", p.Acceptance, got, tokens)
		}
	}
}

func TestContestsScoreDPOverTP(t *testing.T) {
	cases := read(t, write(t, "runs.csv", `model,gpu,tp,dp,input_tokens,output_tokens,concurrency,tpot_mean_ms
qwen3-30b-a3b,h200,2,1,256,32,8,10
qwen3-30b-a3b,h200,1,2,256,32,8,12
qwen3-30b-a3b,h200,1,4,256,32,8,11
`))
	outcomes := Outcomes(cases, []Prediction{{Figures: Figures{TPOT: 20}}, {Figures: Figures{TPOT: 18}}, {Figures: Figures{TPOT: 1}}})
	got := Contests(outcomes)[TPOT] // the third run has other GPUs, and 0.9 over 1.2 is a quarter too low
	if got.Pairs != 1 || math.Abs(got.MAPE-25) > 1e-9 || math.Abs(got.Bias+25) > 1e-9 || got.Decided != 1 || got.Right != 0 {
		t.Errorf("got %+v", got)
	}
}

func TestDatesAsPeopleWriteThem(t *testing.T) {
	for date, version := range map[string]string{
		"2025-11-03": "0.11", "2025/11/3 14:05": "0.11", "2025-11-03T14:05:00Z": "0.11", "3 Nov 2025": "0.11", "3.11.2025": "0.11", "3/11/2025": "",
	} {
		c := read(t, write(t, "runs.csv", "model,gpu,input_tokens,output_tokens,concurrency,tpot_mean_ms,date\nllama-3.1-8b,h100,64,8,2,7,"+date))[0]
		if got := c.Config.Serve.Engine.Version; got != version || (c.Err != nil) != (version == "") {
			t.Errorf("%s: version %q and error %v", date, got, c.Err)
		}
	}
}
