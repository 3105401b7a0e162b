package model_test

import (
	"fmt"

	"moesim/model"
	"moesim/units"
)

func Example() {
	m, _ := model.Preset("deepseek-ai/DeepSeek-V3")
	fmt.Printf("%s: %.0fB parameters, %d MoE layers\n", m.Name, float64(m.TotalParams())/1e9, len(m.MoELayers()))
	fmt.Println("KV for a token and layer:", m.KVBytesPerToken(model.Full, 8))
	for _, w := range m.Quantize(units.NVFP4).Expert(1) {
		fmt.Println(w.In, "x", w.Out, w.Precision, w.Bytes())
	}
	// Output:
	// deepseek-v3: 671B parameters, 58 MoE layers
	// KV for a token and layer: 1.13 KiB
	// 7168 x 4096 nvfp4 15.75 MiB
	// 2048 x 7168 nvfp4 7.88 MiB
}
