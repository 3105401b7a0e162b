package launch_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"moesim/input"
	"moesim/scenarios"
	"moesim/scenarios/launch"
)

const (
	vllmV3   = "vllm serve deepseek-ai/DeepSeek-V3 "
	sglangV3 = "sglang serve --model deepseek-ai/DeepSeek-V3 --tp 8 "
)

// Each command comes with its layout, and with lines of the scenario or parts of the notes.
var pastes = []struct{ command, layout, want string }{
	{"vllm serve Qwen/Qwen3-30B-A3B", "tp1", `name = "qwen3-30b-a3b"; name = "vllm"`},
	{"$ vllm serve Qwen/Qwen3-30B-A3B \\  \r\n  -tp=2 \\\r\n  # --enforce-eager -pp 2 \\\r\n --data_parallel_size 4 # four\r\n  -ep --max-model-len 32K --max-num-batched-tokens 8k | tee log &", "tp2xdp4+ep",
		"max_context = 32768; max_batched_tokens = 8000"},
	{`VLLM_ALL2ALL_BACKEND=deepep_low_latency VLLM_USE_V1=1 nohup python3 -m vllm.entrypoints.openai.api_server --model deepseek-ai/DeepSeek-V3 -dp 16
		--enable-expert-parallel --enable-dbo --enable-eplb --eplb-config '{"num_redundant_experts": 16, "log_balancedness": true}' --eplb-config.window_size 50`, "dp16+ep",
		`all2all = "deepep-ll"; overlap = true; eplb = "periodic"; redundant_experts = 16; window = 50; command: VLLM_USE_V1, --eplb-config.log_balancedness`},
	{"docker run --gpus all -p 8000:8000 -v $(pwd):/w -e HF_TOKEN=secret vllm/vllm-openai:latest --model Qwen/Qwen3-32B -tp 2 -dp 4 --enable-expert-parallel", "4xtp2",
		"command: --enable-expert-parallel"},
	{"vllm serve --enforce-eager --served-model-name a b --tensor-parallel-size 8 --all2all-backend deepep_low_latency --enable-eplb --model /models/DeepSeek-R1", "tp8",
		`graphs = "off"; the preset deepseek-r1; --all2all-backend, --enable-eplb`},
	{`vllm serve deepseek-ai/DeepSeek-V3 -tp 8 --speculative-config "{'method': 'deepseek_mtp', 'num_speculative_tokens': 2}" --no-enable-prefix-caching`, "tp8",
		"draft_tokens = 2; prefix_caching = false"},
	{"vllm serve Qwen/Qwen3-235B-A22B-Instruct-2507-FP8 -tp 4", "tp4", `name = "qwen3-235b-a22b-2507-fp8"; the preset qwen3-235b-a22b-fp8; 262144`},
	{"vllm serve /hub/models--Qwen--Qwen3-30B-A3B-FP8/snapshots/d206ba7/", "tp1", `name = "qwen3-30b-a3b-fp8"; not on this machine`},
	{"vllm serve Qwen/Qwen3-30B-A3B --spec-method dflash --spec-tokens 15", "tp1", `draft_method = "dflash"; draft_tokens = 15`},
	{`vllm serve Qwen/Qwen3-30B-A3B -sc '{"model": "a/Qwen3-30B-Eagle3", "num_speculative_tokens": 4}'`, "tp1",
		`draft_method = "eagle3"; draft_tokens = 4; command: -sc.model`},
	{"vllm serve deepseek-ai/DeepSeek-V3 -tp 8 -sc.method=mtp", "tp8", `draft_method = "mtp"; draft_tokens = 1`},
	{"vllm serve deepseek-ai/DeepSeek-V3 -tp 8 --spec-method ngram --spec-tokens 4", "tp8", `"ngram" is not modelled, and is simulated as MTP`},
	{"sglang serve --model deepseek-ai/DeepSeek-V3 --tp 8 --speculative-algorithm EAGLE", "tp8", `draft_method = "mtp"; draft_tokens = 3`},
	{"sglang serve --model Qwen/Qwen3-32B --speculative-algorithm EAGLE3 --speculative-num-steps 5 --speculative-eagle-topk 4 --speculative-num-draft-tokens 8", "tp1",
		`draft_method = "eagle3"; draft_tokens = 5; a tree of drafts`},
	{"sglang serve --model Qwen/Qwen3-32B --speculative-algorithm DFLASH --speculative-num-steps 1 --speculative-num-draft-tokens 16", "tp1",
		`draft_method = "dflash"; draft_tokens = 15`},
	{"cat <<EOF > x.yml\nspeculative_config: {decoding_type: Eagle, max_draft_len: 3}\nEOF\ntrtllm-serve openai/gpt-oss-120b --config x.yml", "tp1",
		`draft_method = "eagle3"; draft_tokens = 3`},
	{`docker run lmsysorg/sglang bash -c "export TP=8; python3 -m sglang.launch_server --model-path deepseek-ai/DeepSeek-V3 --tp \$TP --dp \${DP:-8} --enable-dp-attention
		--chunked-prefill-size 32768 --max-running-requests 1024 --moe-a2a-backend deepep --port \$PORT"`, "dp8+ep",
		`max_batched_tokens = 4096; max_running_requests = 128; all2all = "deepep"; command: --port`},
	{"sglang serve --model Qwen/Qwen3-30B-A3B --tp 2 --dp 4 --max-running-requests 64 --quantization fp8", "4xtp2", `max_running_requests = 64; weights = "fp8"`},
	{"python -m sglang.launch_server --model-path Qwen/Qwen3-30B-A3B --tp-size 8 --ep-size 4 --chunked-prefill-size -1", "tp8+ep4", "chunked_prefill = false"},
	{"python -m sglang.launch_server --model-path Qwen/Qwen3-30B-A3B --disaggregation-mode decode", "tp1", `phase = "decode"; only that phase`},
	{`python -m sglang.launch_server --model-path Qwen/Qwen3-30B-A3B --tp 4 --disaggregation-mode decode --max-running-requests 8
	  python -m sglang.launch_server --model-path Qwen/Qwen3-30B-A3B --tp 2 --disaggregation-mode prefill --disable-radix-cache`, "tp2/tp4",
		"max_running_requests = 0; max_running_requests = 8; --disable-radix-cache (prefill)"},
	{"trtllm-serve deepseek-ai/DeepSeek-R1 --tp_size 8 --ep_size 8 --max_batch_size 64 --extra_llm_api_options saved.yaml", "dp8+ep",
		`max_running_requests = 64; kv = "fp8"; max_graph_tokens = 64; draft_tokens = 1; command: print_iter_log`},
	{"cat <<EOF > x.yml\nenable_attention_dp: true\nattention_dp_config: {enable_balance: true}\nEOF\ntrtllm-serve deepseek-ai/DeepSeek-R1 --tp_size 8 --config x.yml", "dp8", "dp_prefill_wait = 50"},
	{"cat <<EOF > x.yml\nenable_attention_dp: true\nEOF\nmpirun -n 1 trtllm-serve serve deepseek-ai/DeepSeek-R1 --tp_size=8 --config x.yml", "dp8", `name = "trtllm"`},
	{"trtllm-serve deepseek-ai/DeepSeek-R1 --tp_size 8 --ep_size 8 --set enable_attention_dp=true --num_serve_frontends 4", "dp8+ep",
		"using nvl-one-sided, as the engine would; front_ends = 4"},
	{"trtllm-serve deepseek-ai/DeepSeek-R1 --tp_size 16 --ep_size 16 --set enable_attention_dp=true", "dp16+ep", "using deepep-ht"},
	{"TRTLLM_FORCE_COMM_METHOD=ALLGATHER trtllm-serve deepseek-ai/DeepSeek-R1 --tp_size 8 --ep_size 8 --set enable_attention_dp=true", "dp8+ep",
		`all2all = "allgather"`},
	{sglangV3 + "--attn-dp-size 4 --dp-size 3 --enable-prefill-delayer --tokenizer-worker-num 6 --max-total-tokens 9000 --cuda-graph-bs 1 128 64", "3xtp2xdp4",
		"dp_prefill_wait = 30; front_ends = 6; max_kv_tokens = 9000; max_graph_tokens = 128"},
	{sglangV3 + "--cuda-graph-max-bs-decode 96 --disable-shared-experts-fusion --mem-frac 0.8 --max 3", "tp8",
		`max_graph_tokens = 96; fuse_shared_experts = "off"; memory_fraction = 0.8; --mem-frac is read as --mem-fraction-static; command: --max`},
	{sglangV3 + "--attn-dp-size 8 --moe-a2a-backend megamoe", "dp8+ep", `all2all = "mega-moe"`},
	{sglangV3 + "--attn-dp-size 8 --moe-a2a-backend mooncake", "dp8+ep", `all2all = "deepep-ll"; mooncake is not modelled`},
	{vllmV3 + "-dp 8 -ep --all2all-backend nixl_ep --enable-dbo", "dp8+ep", `all2all = "deepep-ll"; overlap = true; nixl_ep is not modelled`},
	{vllmV3 + "-dp 8 -ep --all2all-backend mori_low_latency --kv-cache-memory-bytes 8G", "dp8+ep", `all2all = "mori"; kv_bytes = "8 GiB"`},
	{vllmV3 + "-dp 8 --rpc-port <rpc-port> -ep --performance-mode throughput --prefill-schedule-interval 4", "dp8+ep", "double_limits = true; admit_interval = 4"},
	{"A=(--tensor_parallel 2); A+=(-dp 4); B=-e; B+=p\n" + vllmV3 + `"${A[@]}" $B`, "tp2xdp4+ep", "--tensor-parallel-size"},
	{`N=8; if [ "$N" -lt 8 ]; then P="-tp $X"; elif [[ $N == 8 && -z $OFF ]]; then P="-dp 8"; else P="-tp 8"; fi; ` + vllmV3 + "$P", "dp8", "tests OFF without"},
	{`M=ep; case $M in tp) P="-tp 4";; e*) P="-tp 8";; *) P=;; esac; [ $M != ep ] || P+=" -ep"; false && P=; ` + vllmV3 + "$P", "tp8+ep", "tp = 8"},
	{`if [ "$RANK" = 0 ]; then ` + vllmV3 + "-tp 8; fi", "tp8", "tp = 8"},
	{"kind: Pod\nspec:\n  containers:\n  - image: vllm/vllm-openai:latest\n    env: [{name: N, value: '8'}]\n    args:\n    - deepseek-ai/DeepSeek-V3\n    - -tp\n    - $(N)",
		"tp8", `name = "deepseek-v3"`},
	{"command: [sh, -c]\nargs:\n- |\n  " + vllmV3 + "\\\n    -dp 8", "dp8", `name = "deepseek-v3"`},
	{"trtllm-serve deepseek-ai/DeepSeek-R1 --tp_size 8 --config lost.yaml", "tp8", "--config lost.yaml was not read"},
}

const savedYAML = `enable_attention_dp: true
print_iter_log: true
kv_cache_config: {dtype: fp8}
cuda_graph_config:
  batch_sizes: [1, 8, 32]
speculative_config:
  decoding_type: MTP
  num_nextn_predict_layers: 1
`

func TestPastedCommandsKeepTheirEnginesMeaning(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("saved.yaml", []byte(savedYAML), 0o644); err != nil {
		t.Fatal(err)
	}
	for _, c := range slices.Concat(pastes, scripts) {
		r, err := paste(c.command)
		if err != nil {
			t.Errorf("%s\n%v", c.command, err)
			continue
		}
		got := r.TOML() + strings.Join(r.Notes, "\n")
		missing := slices.DeleteFunc(strings.Split(c.want, "; "), func(part string) bool { return strings.Contains(got, part) })
		if r.Config.LayoutName() != c.layout || len(missing) > 0 || strings.Contains(got, "secret") {
			t.Errorf("%s\nwant %s and %q, got\n%s", c.command, c.layout, missing, got)
		}
	}
}

func TestBadCommandsNameTheirFault(t *testing.T) {
	for command, want := range map[string]string{
		"ls -l":                                           "it starts no engine",
		serve + "--seed 'x":                               "check its quotes",
		serve + "-tp $TP":                                 `--command (-tp): "$TP" is not a whole number`,
		serve + "-tp $(nvidia-smi -L)":                    `"$(...)" is not a whole number`,
		serve + "-tp $((2 * N))":                          `"${N}0" is not a whole number that is known here`,
		"N=$1; " + serve + "-tp $N":                       `"$1" is not a whole number`,
		"vllm serve <path/to/model>":                      "name it with --model",
		"args:\n  - [vllm\n":                              "not valid YAML",
		serve + "-tp 0":                                   "0 is outside 1 to",
		serve + "--gpu-memory-utilization 90":             "--command (--gpu-memory-utilization): engine.memory_fraction: 90 is above 1",
		serve + "--eplb-config '{\"a\": [1}'":             "--eplb-config is not valid JSON or YAML",
		serve + "{1..99999999}":                           "--command: ",
		"a=(x); " + strings.Repeat(`a+=("${a[@]}");`, 99): "longer than the limit",
		"vllm serve nobody/Nothing":                       `unknown model "nobody/Nothing"`,
		"a=x; " + strings.Repeat("a=$a$a;", 99):           "longer than the limit",
		"sglang serve --model Qwen/Qwen3-30B-A3B --tp 4 --dp 8 --enable-dp-attention": "dp (8) must divide tp (4)",
	} {
		if _, err := paste(command); !input.IsProblem(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s gives %v, want %q", command, err, want)
		}
	}
}

func TestUsersTextStaysText(t *testing.T) {
	const text = "a b; `x` $(y) 'q' \"r\"\nEOF\nz *"
	for _, engine := range []string{"vllm", "sglang", "trtllm"} {
		r, err := resolve(scenarios.Scenario{}, "engine.name="+engine)
		if err != nil {
			t.Fatal(err)
		}
		r.Config.Model.Name, r.Config.Model.Aliases, r.Config.Serve.GPU.Name = text, nil, text
		for script, uses := range map[string]int{launch.Command(&r.Config): 1, launch.Benchmark(&r.Config, text): 2} {
			file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
			if err != nil {
				t.Fatal(err)
			}
			last := file.Stmts[len(file.Stmts)-1]
			words, err := expand.Fields(nil, last.Cmd.(*syntax.CallExpr).Args...)
			kept := slices.DeleteFunc(words, func(word string) bool { return word != text })
			if err != nil || len(kept) != uses || len(file.Stmts) != 1+strings.Count(script, "\ncat > ") {
				t.Errorf("%v\n%s", err, script)
			}
		}
	}
}

// Three turns of 1,000, 2,000 and 3,000 tokens have 1,000 tokens of history on average, and 20 s of pause.
func TestABenchmarkOfSessionsSendsTheirMeanTurn(t *testing.T) {
	path := filepath.Join(t.TempDir(), "turns.csv")
	table := "session_id,input_tokens,output_tokens,delay_s\na,1000,10,0\na,2000,20,30\na,3000,30,30\n"
	if err := os.WriteFile(path, []byte(table), 0o644); err != nil {
		t.Fatal(err)
	}
	load := []scenarios.Setting{{Key: "workload.trace", Value: path}, {Key: "workload.concurrency", Value: 50}}
	r, err := resolve(scenarios.Scenario{}.With("test", load...), "workload.duration=1h")
	if err != nil {
		t.Fatal(err)
	}
	got := strings.ReplaceAll(launch.Benchmark(&r.Config, "r.json"), "\\\n  ", "")
	for _, want := range []string{
		"--random-input-len 1000 --random-output-len 20 --random-prefix-len 1000", "--max-concurrency 50 --request-rate 2.5", "history_tokens=1000",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in\n%s", want, got)
		}
	}
}

func TestBenchmarkOffersTheWorkload(t *testing.T) {
	for sets, want := range map[string]string{
		"workload.rate=2.5 workload.burstiness=0.5":                                                            "--request-rate 2.5 --burstiness 0.5",
		"workload.input_tokens=800..1200 workload.output_tokens=80..120":                                       "--random-input-len 1000 --random-output-len 100 --random-range-ratio 0.2",
		"workload.input_tokens=1000 workload.output_tokens=256 workload.prefix_tokens=600":                     "--random-input-len 400 --random-output-len 256 --random-prefix-len 600",
		"workload.input_tokens=1000 workload.output_tokens=256 workload.prefix_tokens=600 workload.prefixes=5": "--prefix-repetition-num-prefixes 5",
		`workload.input_tokens={dist="normal",mean=500,sigma=50} seed=7`:                                       "It has their means",
	} {
		r, err := resolve(scenarios.Scenario{}, strings.Fields(sets)...)
		if err != nil {
			t.Fatal(err)
		}
		got := strings.ReplaceAll(launch.Benchmark(&r.Config, "r.json"), "\\\n  ", "")
		if !strings.Contains(got, want) || strings.Contains(got, "#") != strings.Contains(want, "means") {
			t.Errorf("%s gives\n%s", sets, got)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, c := range slices.Concat(pastes, scripts) {
		f.Add(c.command)
	}
	f.Fuzz(func(t *testing.T, command string) {
		if strings.Contains(strings.NewReplacer("Qwen/", "", "deepseek-ai/", "", "vllm/", "", "lmsysorg/", "").Replace(command), "/") {
			t.Skip("the fuzzer must not pick files to open")
		}
		if _, err := paste(command); err != nil && !input.IsProblem(err) {
			t.Fatal(err)
		}
	})
}
