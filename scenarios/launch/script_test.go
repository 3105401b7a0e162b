package launch_test

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"moesim/input"
)

const benchmarkScript = `#!/usr/bin/env bash
set -euo pipefail
source "$(dirname "$0")/../benchmark_lib.sh"
MODEL=deepseek-ai/DeepSeek-R1 TP=8 CONC=48 DP_ATTENTION=true
: "${HF_TOKEN:?is needed}"
command -v nvidia-smi >/dev/null 2>&1 || { echo "no GPU" >&2; exit 1; }
pkill -f tensorrt_llm.commands.serve || true
exec 3>&1 > >(tee run.log)
write_config() {
  local file=$1 sizes=(1 8 $(( CONC > 32 ? CONC * 2 : 32 )))
  cat > "$file" <<EOF
enable_attention_dp: $DP_ATTENTION
cuda_graph_config:
  batch_sizes: [$(printf '%s, ' "${sizes[@]}")]
EOF
  [[ ${DP_ATTENTION^^} =~ ^T ]] && echo "kv_cache_config: {dtype: fp8}" | tee -a "$file"
}
CONFIG=$(mktemp)
write_config "$CONFIG"
declare -A EP=([true]=$TP [false]=1)
CMD="trtllm-serve $MODEL --tp_size=$TP --ep_size ${EP[$DP_ATTENTION]}"
eval "$CMD" '--extra_llm_api_options "$CONFIG"' > "$LOG" 2>&1 &
until curl -sf localhost:8000/health; do sleep 5; done
while kill -0 $!; do sleep 1; done
`

const leaderAndWorkers = `kind: LeaderWorkerSet
spec:
  replicas: 3
  leaderWorkerTemplate:
    leaderTemplate:
      spec:
        containers:
        - image: lmsysorg/sglang:v0.5.6-cu129
          env: [{name: TP, value: "16"}, {name: HEAD, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]
          command: &start [bash, -lc, 'sglang serve --model deepseek-ai/DeepSeek-V3 --tp $TP --nnodes 2 --node-rank $LWS_WORKER_INDEX']
          readinessProbe: {exec: {command: [curl, localhost]}}
    workerTemplate:
      spec:
        containers:
        - {image: {{ .Values.image }}, env: [{name: TP, value: "16"}], command: *start}
`

const composeFile = `services:
  llm:
    image: vllm/vllm-openai:v0.11.0
    environment:
      VLLM_ALL2ALL_BACKEND: deepep_high_throughput
    deploy: {replicas: 2}
    command: |
      Qwen/Qwen3-30B-A3B
      --data-parallel-size ${DP:-4} -ep
`

const serve = "vllm serve Qwen/Qwen3-30B-A3B "

// scripts are more of [pastes].
var scripts = []struct{ command, layout, want string }{
	{benchmarkScript, "dp8+ep", `max_graph_tokens = 96; kv = "fp8"`},
	{leaderAndWorkers, "3xtp16", `version = "0.5.6"`},
	{composeFile, "2xdp4+ep", `all2all = "deepep-ht"; version = "0.11.0"`},
	{"services:\n  a:\n    entrypoint: [vllm, serve]\n    environment: [A=1]\n    command: [Qwen/Qwen3-30B-A3B, -tp, '${TP:-2}']", "tp2", "tp = 2"},
	{"for i in $(seq 0 3); do " + serve + "-tp 2 --port $((8000 + i)) & done; wait\nvllm-router --policy round_robin", "4xtp2", `"round-robin"`},
	{"while true; do " + serve + "-tp 2; done", "tp2", "counts once"},
	{serve + "-dp 16 --headless -dpr 8\n" + serve + "-dp 16 --max-num-seqs 9", "dp16", "max_running_requests = 9"},
	{"set -- --tp 4; while [ $# -gt 0 ]; do case $1 in --tp) N=$2; shift 2;; esac; done; " + serve + "-tp $N", "tp4", "tp = 4"},
	{"if true; then " + serve + "-tp 2; exit; fi; " + serve + "-tp 4", "tp2", "tp = 2"},
	{"case $ROLE in p) " + serve + "-tp 2 --is-prefill-worker;; d) " + serve + "-tp 4;; esac", "tp2/tp4", "all that could are read"},
	{"if nvidia-smi | grep -q H200; then N=2; else N=4; fi; " + serve + "-tp $N", "tp2", "tests nvidia-smi, which is not run"},
	{"VLLM_ALL2ALL_BACKEND=deepep_low_latency\n" + serve + "-dp 2 -ep", "dp2+ep", "does not export VLLM_ALL2ALL_BACKEND"},
	{"ssh node1 '" + serve + "--master-addr <head node ip> -tp 2'", "tp2", "tp = 2"},
	{serve + "--enforce-eager $PARALLEL", "tp1", "no flag for parallelism; if one is in $PARALLEL"},
	{serve + "--tensor-paralel-size 8", "tp1", "no flag for parallelism; command: --tensor-paralel-size"},
}

func TestAScriptRunsNoProgramAndTouchesNoFile(t *testing.T) {
	folder := t.TempDir()
	t.Chdir(folder)
	t.Setenv("TMPDIR", folder)
	t.Setenv("N", "8")
	if err := os.WriteFile("kept", []byte("N=4"), 0o644); err != nil {
		t.Fatal(err)
	}
	r, err := paste(`touch a; echo x > b; command rm kept; builtin exec cp kept c; cat <(echo d) > >(tee e)
		echo f > ` + filepath.Join(folder, "sh-interp-f") + `; . ./kept; source kept; eval "$(<kept)"; eval "$(cat kept)"; [ -f kept ] && N=4
		for file in k*; do [ $file = kept ] && N=4; done; echo x >> kept; vllm serve Qwen/Qwen3-30B-A3B -tp ${N:-2}`)
	if err != nil || r.Config.LayoutName() != "tp2" {
		t.Errorf("%v, or the script saw this machine", err)
	}
	files, _ := os.ReadDir(folder)
	if kept, _ := os.ReadFile("kept"); len(files) != 1 || string(kept) != "N=4" {
		t.Errorf("the folder has %v, with %q", files, kept)
	}
}

func TestAScriptsWorkIsBounded(t *testing.T) {
	const large = "a=xxxxxxxx; for i in {1..12}; do a=$a$a; done; "
	for _, script := range []string{
		"f() { f; }; f", "f() { f | f & }; f", "e='eval $e'; eval $e", `export s='sh -c "$s"'; sh -c "$s"`,
		strings.Repeat("x+=({1..16000}); ", 9) + ":",
		large + "b=${a//x/$a}", large + "b=" + strings.Repeat("$a", 9000), large + "n=a; b=" + strings.Repeat("${!n}", 9000),
		large + "b=({1..9999}$a)", large + "echo $a > f; while :; do cat f f >> f; done", "printf '%999999s' {1..999}",
		`for i in {1..40}; do set -- x "$@" "$@"; done`,
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := paste(script + "; " + serve)
		runtime.ReadMemStats(&after)
		if !input.IsProblem(err) || after.TotalAlloc-before.TotalAlloc > 400<<20 {
			t.Errorf("%.90s gives %v, after allocating %d MiB", script, err, (after.TotalAlloc-before.TotalAlloc)>>20)
		}
	}
}
