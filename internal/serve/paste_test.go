package serve

import (
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"strings"
	"testing"

	"moesim/model"
	"moesim/scenarios"
	"moesim/scenarios/launch"
)

const smallConfig = `{"model_type": "mixtral", "num_hidden_layers": 12, "hidden_size": 2048, "vocab_size": 32000, "intermediate_size": 4096,
	"num_attention_heads": 16, "num_key_value_heads": 8, "num_local_experts": 16, "num_experts_per_tok": 2, "max_position_embeddings": 8192}`

// paste returns what the page says to some text, and the query that it then shows, if it takes the text.
func paste(p *Page, query, text string) (body, next string) {
	w := httptest.NewRecorder()
	p.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "http://localhost/paste?"+query, strings.NewReader(text)))
	return w.Body.String(), strings.Join(buttons(w.Body.String()), "")
}

func TestAPastedCommandIsWhatTheCommandLineMakesOfIt(t *testing.T) {
	p := newPage(t)
	for _, command := range []string{
		"vllm serve deepseek-ai/DeepSeek-V3 -dp 8 --enable-expert-parallel --enable-eplb --max-num-seqs 64 --kv-cache-dtype fp8",
		"python -m sglang.launch_server --model-path /models/Qwen3-30B-A3B --tp 4 --quantization fp8 --enable-hierarchical-cache --hicache-size 50",
		"vllm serve nvidia/DeepSeek-R1-FP4 -tp 8",
		"python -m sglang.launch_server --model Qwen/Qwen3-32B --tp 2 --disaggregation-mode prefill --chunked-prefill-size 4096\n" +
			"python -m sglang.launch_server --model Qwen/Qwen3-32B --tp 4 --disaggregation-mode decode",
	} {
		parsed, err := launch.Parse(command)
		if err != nil {
			t.Fatal(err)
		}
		s, err := parsed.Apply(scenarios.Scenario{}.With("", scenarios.Setting{Key: "cluster.gpu", Value: "h200"}))
		if err != nil {
			t.Fatal(err)
		}
		want, err := s.Resolve()
		if err != nil {
			t.Fatal(err)
		}
		body, next := paste(p, "start=eplb-periodic&set=engine.max_batched_tokens=512", command)
		if next == "" {
			t.Fatalf("%s: %s", command, body)
		}
		got := questionOf(t, next)
		want.Config.Workload = formOf(t, "start=eplb-periodic").start.Config.Workload
		got.Config.Model.Aliases, want.Config.Model.Aliases = nil, nil
		if !reflect.DeepEqual(got.Config, want.Config) {
			t.Errorf("%s gives\n%s\nand not\n%s", command, got.TOML(), want.TOML())
		}
	}
}

func TestAPastedConfigIsTheModelThatItsFileGives(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("config.json", []byte(smallConfig), 0o600); err != nil {
		t.Fatal(err)
	}
	want, err := model.ReadConfig("config.json")
	if err != nil {
		t.Fatal(err)
	}
	p := newPage(t)
	_, next := paste(p, "start=dwdp&layouts=tp2", "\ufeff```json\r\n"+smallConfig+"\r\n```")
	_, served := paste(p, next, "vllm serve /models/mine -tp 4")
	for query, want := range map[string]model.Model{next: want, served: want, formOf(t, next).with("weights", "fp8").Query(): want.Quantize("fp8")} {
		_, text := get(p, "/scenario.toml?"+query)
		s, _ := scenarios.Parse("scenario.toml", []byte(text)) // the zero scenario has another model
		if got, err := s.Model(); err != nil || !reflect.DeepEqual(shapeOf(got), shapeOf(want)) {
			t.Errorf("the download has another model (%v):\n%s", err, text)
		}
	}
	if got := questionOf(t, formOf(t, next).with("model", "qwen3-32b").Query()).Config.Model; got.Layers == want.Layers {
		t.Error("the pasted sizes change a preset that is chosen later")
	}
}

func TestPastedTextStaysText(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{"config.json": smallConfig, "options.yaml": "max-num-seqs: 4242"} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	p := newPage(t)
	for text, says := range map[string]string{
		"touch made; echo 1 > made; vllm serve mixtral-8x7b -tp 2 $(mkdir made)": "starts mixtral-8x7b",
		"vllm serve mixtral-8x7b -tp 2 --config options.yaml":                    "was not read",
		"vllm serve mixtral-8x7b -tp 2 --config <(cat options.yaml)":             "",
		"vllm serve ./config.json":                                               "not a preset",
		"vllm serve mixtral-8x7b -tp 2 '--x<u>y</u>'":                            "&lt;u&gt;",
		"vllm serve '<u>y</u>'":                                                  "&lt;u&gt;",
		`{"<u>y</u>": `:                                                          "not valid JSON",
		"hello":                                                                  "starts no engine",
		strings.Repeat(" ", int(maxPasteBytes)+1):                                "larger than",
	} {
		body, _ := paste(p, "", text)
		if !strings.Contains(body, says) || strings.Contains(body, "<u>") || strings.Contains(body, "4242") {
			t.Errorf("%.80q gives %s", text, body)
		}
	}
	if entries, _ := os.ReadDir("."); len(entries) != 2 {
		t.Errorf("the folder now has %v", entries)
	}
}
