package plan

import (
	"strings"
	"testing"

	"moesim/scenarios"
)

// Each of these engines refuses something that would otherwise be among the best choices.
func TestNoCandidateIsRefusedByItsEngine(t *testing.T) {
	for _, settings := range []string{
		"engine.name=vllm model.name=gpt-oss-20b cluster.gpu=h100",
		"engine.name=vllm model.name=qwen3-30b-a3b cluster.gpu=mi300x",
		"engine.name=sglang model.name=qwen3-30b-a3b cluster.gpu=h100",
		"engine.name=trtllm model.name=qwen3-30b-a3b cluster.gpu=h100",
	} {
		r := Request{MaxGPUs: 4, MaxPP: 2, Scenarios: make([]scenarios.Scenario, 1)}
		for setting := range strings.FieldsSeq(settings + " workload.output_tokens=32") {
			r.Scenarios[0], _ = r.Scenarios[0].Set(setting)
		}
		p, err := newPlanner(t.Context(), r)
		if err != nil {
			t.Fatal(err)
		}
		if err := p.explore(t.Context()); err != nil {
			t.Fatal(err)
		}
		s := p.newSearch(p.slo, nil)
		designs := sizer{0, r.MaxGPUs, possible}.designs(s.brackets)
		if len(designs) == 0 {
			t.Errorf("%s: no designs", settings)
		}
		for _, d := range designs {
			resolved, err := p.scenario(&d)
			if err != nil {
				t.Fatal(err)
			}
			if warnings := resolved.Config.StartWarnings(); warnings != nil {
				t.Errorf("%s: %s with %v: %v", settings, resolved.Config.LayoutName(), d.settings(), warnings)
			}
		}
	}
}
