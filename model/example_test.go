package model_test

import (
	"fmt"

	"moesim/model"
	"moesim/units"
)

func Example() {
	m, _ := model.Preset("deepseek-ai/DeepSeek-V3")
	fmt.Printf("%s: %.0fB parameters, %d MoE layers\n", m.Name, float64(m.TotalParams())/1e9, len(m.MoELayers()))
	nvfp4 := m.Quantize(units.NVFP4)
	fmt.Println("experts in", nvfp4.Weights, "and attention's inputs in", nvfp4.AttentionWeights)
	// Output:
	// deepseek-v3: 671B parameters, 58 MoE layers
	// experts in nvfp4 and attention's inputs in bf16
}
