package launch_test

import (
	"fmt"
	"log"

	"moesim/scenarios"
	"moesim/scenarios/launch"
)

func Example() {
	pasted, err := launch.Parse(`python -m sglang.launch_server --model-path Qwen/Qwen3-30B-A3B \
		--tp 8 --dp 4 --enable-dp-attention --ep 8 --max-running-requests 512 --port 8080`)
	if err != nil {
		log.Fatal(err)
	}
	s, err := pasted.Apply(scenarios.Scenario{})
	if err != nil {
		log.Fatal(err)
	}
	r, err := s.Resolve()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(r.Config.LayoutName(), r.Config.Serve.Engine.MaxRunningRequests, r.Notes)
	fmt.Println(launch.Benchmark(&r.Config, "result.json"))
	// Output:
	// tp2xdp4+ep 128 [not used from the command: --port]
	// vllm bench serve --model Qwen/Qwen3-30B-A3B \
	//   --port 30000 \
	//   --dataset-name random --random-input-len 1024 --random-output-len 256 \
	//   --random-range-ratio 0.5 \
	//   --num-warmups 128 \
	//   --num-prompts 2000 \
	//   --max-concurrency 64 \
	//   --ignore-eos --temperature 0 --seed 1 \
	//   --percentile-metrics ttft,tpot,itl,e2el --metric-percentiles 50,90,99 \
	//   --save-result --save-detailed --result-filename result.json
}
