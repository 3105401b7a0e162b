package cli_test

import (
	"flag"
	"fmt"
	"strings"
	"testing"

	"moesim/model"
)

var everyPreset = flag.Bool("every-preset", false, "take every MoE preset through every command, which takes minutes")

func TestEachFamilyAnswersEachCommand(t *testing.T) {
	names := []string{"deepseek-v4-pro", "kimi-k3", "minimax-m3", "glm-5.2", "nemotron-3-super", "gemma-4-26b-a4b", "longcat-flash"}
	layers := " --set model.layers=8"
	if *everyPreset {
		names, layers = model.Presets(), ""
	}
	for _, name := range names {
		m, _ := model.Preset(name)
		if m.Experts < 16 {
			continue
		}
		tp, dp, gpus := "tp4+ep", "dp4+ep", "2"
		if m.TotalParams() > 200e9 && *everyPreset {
			tp, dp, gpus = "tp8xpp2+ep", "dp16+ep", "16"
		}
		const short, long = "--concurrency 8 --requests 8 --input 200 --output 8", "--concurrency 1 --requests 1 --input 1000000 --output 4 --set model.max_context=1048576"
		cases := [][2]string{
			{"place --gpu gb300 --layout " + tp + " " + long, "Fits"},
			{"place --gpu gb300 --set engine.max_batched_tokens=4096 --layout " + dp + " " + short, "Fits"},
			{"run --gpu gb300 --layout " + tp + " " + long, "TTFT"},
			{"run --gpu gb300 --layout " + dp + " --set measure.phase=decode " + long, "TPOT"},
			{"layer --gpu gb300 --layout " + dp, "max/mean"},
			{"compare --gpu gb300 --layouts " + tp + "," + dp + " " + short, dp},
			{"explain --gpu gb300 --layout " + dp + " " + short, name},
		}
		if *everyPreset || name == "nemotron-3-super" { // a search takes seconds
			cases = append(cases, [2]string{"plan --gpus gb300 --aggregated --max-pp 1 --input 1000 --output 100 --max-gpus " + gpus, "Pick"})
		}
		for _, c := range cases {
			command := fmt.Sprintf("%s --model %s%s", c[0], name, layers)
			if text := answer(t, strings.Fields(command)...); !strings.Contains(text, c[1]) || strings.Contains(text, "NaN") {
				t.Errorf("%s lacks %q:\n%s", command, c[1], text)
			}
		}
	}
}
