package launch

import (
	"math"
	"testing"

	"moesim/scenarios"
	"moesim/sim"
)

func placed(t *testing.T, gpu, version, command string) *sim.Placement {
	t.Helper()
	pasted, err := Parse(command)
	if err != nil {
		t.Fatal(err)
	}
	s, err := pasted.Apply(scenarios.Scenario{}.With("", scenarios.Setting{Key: "cluster.gpu", Value: gpu}, scenarios.Setting{Key: "engine.version", Value: version}))
	if err != nil {
		t.Fatal(err)
	}
	resolved, err := s.Resolve()
	if err != nil {
		t.Fatal(err)
	}
	p, err := sim.Place(resolved.Config, 1)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// The figures are from vLLM's start-up logs for DeepSeek-V3 on B300, in rxsalad/distributed-inference.
func TestMemoryIsAsVLLMLogsIt(t *testing.T) {
	for _, c := range []struct {
		version, flags     string
		weightsGiB, tokens float64
	}{
		{"0.31.0", "-tp 8", 79.74, 2426144},
		{"0.31.0", "-tp 8 -ep", 79.74, 2405184},
		{"0.31.0", "-dp 8 -ep", 96.09, 1768864},
		{"0.31.0", "-tp 16 -ep", 40.47, 2959680},
		{"0.31.0", "-tp 8 -pp 2 -ep", 41.17, 6004640},
		{"0.19.2", "-dp 8 -ep", 96.23, 2032480},
		{"0.19.2", "-dp 16 -ep", 58.16, 2423008},
	} {
		p := placed(t, "b300", c.version, "vllm serve deepseek-ai/DeepSeek-V3 "+c.flags)
		if math.Abs(p.WeightsGiB/c.weightsGiB-1) > 0.02 || math.Abs(float64(*p.KVTokensPerDPRank)/c.tokens-1) > 0.04 {
			t.Errorf("%+v: got %.2f GiB and %d tokens", c, p.WeightsGiB, *p.KVTokensPerDPRank)
		}
	}
}

// The failures are those of vllm-project/vllm's reports 21348, 23278 and 27508.
func TestFitsMeansThatTheEngineStarts(t *testing.T) {
	for command, starts := range map[string]bool{
		"Qwen/Qwen3-235B-A22B-FP8 -tp 4 --max-model-len 262144": false,
		"Qwen/Qwen3-235B-A22B-FP8 -tp 4 --max-model-len 32768":  true,
		"openai/gpt-oss-120b": false,
		"openai/gpt-oss-120b --gpu-memory-utilization 0.95 --max-num-batched-tokens 1024": false,
		"openai/gpt-oss-120b -tp 2": true,
	} {
		if p := placed(t, "h100", "0.11.0", "vllm serve "+command); p.Fits != starts {
			t.Errorf("%s: %s", command, p.Sum)
		}
	}
}
