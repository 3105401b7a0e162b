package launch

import (
	"os"
	"strings"
	"testing"

	"moesim/scenarios"
)

func TestParseAloneSeesNoFile(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.Mkdir("mixtral-8x7b", 0o700); err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"options.yaml":             "max-num-seqs: 77",
		"mixtral-8x7b/config.json": "{}",
		"map.json":                 `{"physical_to_logical_map": [` + strings.Repeat("[7,6,5,4,3,2,1,0],", 31) + "[7,6,5,4,3,2,1,0]]}",
	} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	const model = " mistralai/Mixtral-8x7B-Instruct-v0.1 "
	for command, key := range map[string]string{
		"vllm serve" + model + "--config options.yaml": "engine.max_running_requests",
		"vllm serve mixtral-8x7b":                      "model.config",
		"vllm serve ./mixtral-8x7b":                    "model.config",
		"vllm serve" + model + `--speculative-config '{"method": "eagle3", "model": "mixtral-8x7b"}'`:           "model.draft_config",
		"python -m sglang.launch_server --model-path" + model + "--tp 8 --ep 8 --init-expert-location map.json": "balance.map",
	} {
		sets := func(parse func(string) (*Pasted, error)) bool {
			p, err := parse(command)
			if err != nil {
				t.Fatal(err)
			}
			s, err := p.Apply(scenarios.Scenario{})
			if err != nil {
				t.Fatal(err)
			}
			return s.Has(key)
		}
		if usual, alone := sets(Parse), sets(ParseAlone); !usual || alone {
			t.Errorf("%s: sets %s usually (%v), and alone (%v)", command, key, usual, alone)
		}
	}
}
