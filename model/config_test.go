package model

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"moesim/units"
)

// Fixtures are these keys and a few more; a repeated key replaces the earlier one.
const (
	denseKeys = `"num_hidden_layers": 6, "hidden_size": 512, "vocab_size": 1000, "max_position_embeddings": 4096,
		"num_attention_heads": 8, "num_key_value_heads": 2, "intermediate_size": 2048, "hidden_act": "silu", "rms_norm_eps": 1e-6`
	moeKeys        = `"num_experts": 64, "num_experts_per_tok": 4, "moe_intermediate_size": 256`
	linearKeys     = `"linear_num_key_heads": 2, "linear_num_value_heads": 4, "linear_key_head_dim": 32, "linear_value_head_dim": 32`
	latentKeys     = `"kv_lora_rank": 128, "qk_nope_head_dim": 32, "qk_rope_head_dim": 16, "v_head_dim": 32, "q_lora_rank": null`
	indexKeys      = `, "index_topk": 64, "index_n_heads": 4, "index_head_dim": 128`
	mambaKeys      = `"n_groups": 2, "mamba_num_heads": 16, "ssm_state_size": 32, "mamba_head_dim": 64, "mlp_hidden_act": "relu2"`
	kdaKeys        = `"linear_attn_config": {"num_heads": 4, "head_dim": 32, "kda_layers": `
	compressedKeys = `"num_key_value_heads": 1, "q_lora_rank": 64, "o_groups": 2, "o_lora_rank": 64, "sliding_window": 16` + indexKeys
	mixedKeys      = moeKeys + `, "n_shared_experts": 1, "first_k_dense_replace": 1`
)

func config(keys string) string { return "{" + denseKeys + ", " + keys + "}" }

func quantized(keys string) string {
	return config(mixedKeys + `, "quantization_config": {` + keys + "}")
}

func mixed(module, algo string) string {
	return fmt.Sprintf(`"quant_algo": "MIXED_PRECISION", "quantized_layers": {%q: {"quant_algo": %q}}`, module, algo)
}

func parse(text string) (Model, error) {
	c, err := parseObject(configFile, []byte(text))
	if err != nil {
		return Model{}, err
	}
	return fromConfig(c, object{})
}

func checkConfigs(t *testing.T, build func(string) string, describe func(Model) string, cases map[string]string) {
	t.Helper()
	for keys, want := range cases {
		if m, err := parse(build(keys)); err != nil {
			t.Errorf("%s: %v", keys, err)
		} else if got := describe(m); got != want {
			t.Errorf("%s:\n got %s\nwant %s", keys, got, want)
		}
	}
}

func TestConfigLayers(t *testing.T) {
	checkConfigs(t, config, func(m Model) string { return fmt.Sprint(pattern(m, m.Layers), " ", m.Window, m.Chunked) }, map[string]string{
		`"sliding_window": null`: "ffffff 0 false",
		`"sliding_window": 128`:  "wwwwww 128 false",
		`"sliding_window": 4096`: "ffffff 0 false",
		`"sliding_window": 128, "use_sliding_window": false, "max_window_layers": 2`: "ffffff 0 false",
		`"sliding_window": 128, "use_sliding_window": true, "max_window_layers": 6`:  "ffffff 0 false",
		`"sliding_window": 128, "sliding_window_pattern": 3`:                         "wwfwwf 128 false",
		`"sliding_window": 128, "sliding_window_pattern": "LLLG"`:                    "wwwfww 128 false",
		`"sliding_window": 128, "attn_logit_softcapping": 50.0`:                      "wfwfwf 128 false",
		`"sliding_window": 128, "query_pre_attn_scalar": 64`:                         "wwwwwf 128 false",
		`"attention_chunk_size": 64, "no_rope_layers": [1, 1, 0, 1, 1, 0]`:           "wwfwwf 64 true",
		moeKeys + `, "attention_chunk_size": 64, "interleave_moe_layer_step": 2`:     "wWwFwW 64 true",
		linearKeys + `, "full_attention_interval": 3`:                                "llfllf 0 false",
		moeKeys + `, "mlp_only_layers": [0, 1]`:                                      "ffFFFF 0 false",
		moeKeys + `, "decoder_sparse_step": 3`:                                       "ffFffF 0 false",
		moeKeys + `, "first_k_dense_replace": 1, "moe_layer_freq": 2`:                "ffFfFf 0 false",
		moeKeys + `, "moe_layer_freq": [0, 1, 1, 1, 1, 1]`:                           "fFFFFF 0 false",
		moeKeys + `, "moe_layers": [1, 3, 5]`:                                        "fFfFfF 0 false",
	})
}

// Families that nobody has published, built from known blocks.
func TestConfigPatterns(t *testing.T) {
	describe := func(m Model) string { return m.AttentionKind() + ": " + spellPattern(m.layerTypes()) }
	checkConfigs(t, config, describe, map[string]string{
		moeKeys + `, "mlp_only_layers": [3]`:                                                  "GQA: 3*full+moe full+mlp 2*full+moe",
		`"sliding_window": 64, "max_window_layers": 2`:                                        "sliding-window: 2*full+mlp 4*window+mlp",
		`"attn_type_list": [0, 0, 1, 0, 0, 1]`:                                                "lightning: 2*(2*linear+mlp full+mlp)",
		mambaKeys + `, "hybrid_override_pattern": "M-M-*-", "time_step_limit": [0, Infinity]`: "Mamba-2: 2*(linear mlp) full mlp",
		latentKeys + indexKeys + `, ` + kdaKeys + `[1, 2, 3, 4]}`:                             "KDA: 4*linear+mlp 2*sparse+mlp",
		latentKeys + indexKeys + `, "index_topk_freq": 3, "index_skip_topk_offset": 2`:        "shared-index sparse: 2*sparse+mlp 2*reuse+mlp sparse+mlp reuse+mlp",
		compressedKeys + `, "compress_ratios": [0, 4, 4, 4, 128, 128]`:                        "compressed: window+mlp 3*sparse+mlp 2*heavy+mlp",
		moeKeys + `, "moe_layer_start_index": 1, "moe_layer_end_index": 4`:                    "GQA: full+mlp 4*full+moe full+mlp",
	})
}

func TestConfigNamesWhatItIgnores(t *testing.T) {
	m, err := parse(config(`"wobble": 3, "note": "Infinity", "use_cache": true`))
	if err != nil || !strings.HasSuffix(m.Unverified, `memory: "wobble".`) {
		t.Errorf("unverified = %q, %v; want only wobble named", m.Unverified, err)
	}
}

func TestConfigExperts(t *testing.T) {
	describe := func(m Model) string {
		return fmt.Sprint(m.Gate, " ", m.TopK, m.ExpertWidth, m.ExpertGroups, m.moe().Shared.Matrices(1), m.SkewSigma)
	}
	checkConfigs(t, config, describe, map[string]string{
		`"num_local_experts": 16, "num_experts_per_tok": 2, "top_k": 50`:             "softmax 2 2048 0 [] 0.5",
		moeKeys + `, "shared_expert_intermediate_size": 1024`:                        "softmax 4 256 0 [{512 2048 bf16} {1024 512 bf16}] 1",
		moeKeys + `, "n_shared_experts": 2, "n_group": 1, "topk_group": 1`:           "sigmoid-bias 4 256 0 [{512 1024 bf16} {512 512 bf16}] 0.68",
		moeKeys + `, "interleave_moe_layer_step": 1`:                                 "sigmoid 4 256 0 [{512 512 bf16} {256 512 bf16}] 1",
		moeKeys + `, "n_group": 8, "topk_group": 4, "topk_method": "noaux_tc"`:       "sigmoid-bias 4 256 8 [] 0.68",
		moeKeys + `, "n_group": 8, "topk_group": 4, "topk_method": "greedy"`:         "softmax 4 256 0 [] 1",
		moeKeys + `, "use_mamba": false, "router_aux_loss_coef": 0.1, "my_note": 12`: "softmax 4 256 0 [] 1",
	})
}

// Models without a preset, written out in their families' keys.
func TestConfigsOfOtherFamilies(t *testing.T) {
	const attention = `"num_attention_heads": 16, "num_key_value_heads": 16, "hidden_size": 2048, `
	checkConfigs(t, config, func(m Model) string { return fmt.Sprintf("%.3gB", float64(m.TotalParams())/1e9) }, map[string]string{
		// OLMoE-1B-7B
		attention + `"num_hidden_layers": 16, "vocab_size": 50304, "intermediate_size": 1024, "num_experts": 64,
			"num_experts_per_tok": 8, "clip_qkv": null, "norm_topk_prob": false`: "6.92B",
		// Qwen1.5-MoE-A2.7B
		attention + `"num_hidden_layers": 24, "vocab_size": 151936, "moe_intermediate_size": 1408, "num_experts": 60,
			"num_experts_per_tok": 4, "shared_expert_intermediate_size": 5632, "decoder_sparse_step": 1`: "14.3B",
		// GLM-4.5, without its draft layer
		`"num_hidden_layers": 92, "hidden_size": 5120, "vocab_size": 151552, "num_attention_heads": 96, "num_key_value_heads": 8,
			"head_dim": 128, "intermediate_size": 12288, "moe_intermediate_size": 1536, "n_routed_experts": 160, "n_shared_experts": 1,
			"num_experts_per_tok": 8, "first_k_dense_replace": 3, "use_qk_norm": true, "partial_rotary_factor": 0.5`: "353B",
		// Gemma-2-9B, whose embeddings are tied by default
		`"num_hidden_layers": 42, "hidden_size": 3584, "vocab_size": 256000, "num_attention_heads": 16, "num_key_value_heads": 8,
			"head_dim": 256, "intermediate_size": 14336, "hidden_activation": "gelu_pytorch_tanh", "sliding_window": 2048,
			"sliding_window_size": 2048, "attn_logit_softcapping": 50.0, "cache_implementation": "hybrid"`: "9.24B",
	})
}

func TestConfigLatentAttentionInWrapper(t *testing.T) {
	wrap := func(keys string) string {
		return `{"tie_word_embeddings": true, "vision_config": {"num_hidden_layers": 2}, "text_config": ` + config(keys) + "}"
	}
	describe := func(m Model) string {
		return fmt.Sprint(units.Bytes(underTP(m.Stack().Layers[0][0], 4).TokenBytes), m.MaxContext, m.TiedEmbeddings)
	}
	checkConfigs(t, wrap, describe, map[string]string{
		latentKeys:             "288 B 4096 true",
		latentKeys + indexKeys: "420 B 4096 true",
		`"rope_scaling": {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 2048}`: "256 B 8192 true",
	})
}

func TestConfigQuantization(t *testing.T) {
	group := func(targets, weights string) string {
		return `"quant_method": "compressed-tensors", "config_groups": {"g": {"targets": [` + targets + `], "weights": {` + weights + `}}}`
	}
	const int4, fp8 = `"type": "int", "num_bits": 4`, `"type": "float", "num_bits": 8`
	checkConfigs(t, quantized, func(m Model) string { return mix(m) + " kv=" + string(m.KV) }, map[string]string{
		`"quant_method": "fp8", "weight_block_size": [128, 128], "modules_to_not_convert": ["gate"]`:                        "fp8 kv=bf16",
		`"quant_method": "fp8", "ignored_layers": ["o_proj"], "kv_cache_scheme": "static"`:                                  "fp8-tensor output=bf16 kv=fp8",
		`"quant_method": "mxfp4", "modules_to_not_convert": ["model.layers.*.self_attn"]`:                                   "mxfp4 attention=bf16 output=bf16 kv=bf16",
		`"quant_method": "awq", "bits": 4, "modules_to_not_convert": ["model.layers.0.mlp"]`:                                "int4 dense=bf16 kv=bf16",
		`"quant_method": "gptq", "bits": 4, "dynamic": {"-:.*shared_expert.*": {}}`:                                         "int4 shared=bf16 kv=bf16",
		`"quant_method": "modelopt", "quant_algo": "NVFP4", "ignore": ["*.experts.*"]`:                                      "bf16 attention=nvfp4 output=nvfp4 shared=nvfp4 dense=nvfp4 kv=bf16",
		group(`"Linear"`, int4) + `, "ignore": ["re:.*mlp\\.(gate|up|down)_proj"]`:                                          "int4 dense=bf16 kv=bf16",
		group(`"Linear"`, fp8+`, "strategy": "block"`) + `, "kv_cache_scheme": {"num_bits": 8}`:                             "fp8 kv=fp8",
		`"quant_method": "awq", "bits": 4, "group_size": 128`:                                                               "int4-g128 kv=bf16",
		`"quant_method": "gptq", "bits": 4, "group_size": -1, "dynamic": {"lm_head": {}, "+:.*attn.*": {"group_size": 32}}`: "int4-g128 attention=int4 output=int4 kv=bf16",
		`"quant_method": "mxfp8", "weight_block_size": [1, 32]`:                                                             "mxfp8 kv=bf16",
		mixed("*.mlp.experts", "W4A16_NVFP4"):                                                                               "nvfp4-w4a16 attention=bf16 output=bf16 shared=bf16 dense=bf16 kv=bf16",
		mixed("*.mlp.experts", "NVFP4") + `, "quant_method": "fp8", "weight_block_size": [128, 128], "ignore": ["*attn*"]`:  "nvfp4 attention=fp8 output=fp8 shared=fp8 dense=fp8 kv=bf16",
		group(`"re:.*mlp.*"`, fp8): "fp8-tensor attention=bf16 output=bf16 kv=bf16",
		`"quant_method": "quark", "global_quant_config": {"weight": {"dtype": "fp4", "group_size": 32}},
			"layer_quant_config": {"*self_attn*": {"weight": {"dtype": "fp8_e4m3"}}},
			"kv_cache_quant_config": {"*k_proj": {}}`: "mxfp4 attention=fp8-tensor output=fp8-tensor kv=fp8",
	})
	m, err := parse(quantized(`"quant_method": "fp8", "ignored_layers": ["model.layers.2.self_attn"]`))
	if err != nil || mix(m) != "fp8-tensor" || !strings.Contains(m.Unverified, "Some of the attention inputs") {
		t.Errorf("one excluded attention layer gives %s, %q, %v; want FP8 and a note", mix(m), m.Unverified, err)
	}
}

func TestConfigRefusals(t *testing.T) {
	for text, want := range map[string]string{
		"":                     "config.json:1: is not valid JSON",
		"{\n\"a\": 1,\n}":      "config.json:3: is not valid JSON",
		"[1]":                  "not a JSON object",
		`{"n_layer": 12}`:      "num_hidden_layers is missing",
		config(`"x": 1`) + "x": "not valid JSON",
		config(`"mamba_d_state": 16, "expert_layer_period": 2`):                                      `"expert_layer_period", "mamba_d_state"`,
		config(`"hybrid_override_pattern": "M-M*"`):                                                  "hybrid_override_pattern",
		config(`"num_experts_per_tok": 2`):                                                           "num_experts_per_tok",
		config(`"schedule": [1, 1, 2, 1, 1, 2]`):                                                     "schedule",
		config(`"intermediate_size": [1, 2, 3, 4, 5, 6]`):                                            "intermediate_size is [1,2,3,4,5,6]",
		config(`"hidden_size": "512"`):                                                               `hidden_size is "512"`,
		config(`"hidden_act": "relu2"`):                                                              `hidden_act "relu2"`,
		config(`"torch_dtype": "int8"`):                                                              `torch_dtype "int8"`,
		config(`"num_hidden_layers": 2000000000`):                                                    "above the limit",
		config(`"num_key_value_heads": 3`):                                                           "config.json: model.kv_heads",
		config(`"layer_types": ["full_attention"]`):                                                  "1 entries for 6 layers",
		config(`"num_hidden_layers": 1, "layer_types": ["conv"]`):                                    `layer_types has the entry "conv"`,
		config(`"num_hidden_layers": 1, "layer_types": ["sliding_attention"]`):                       "sliding_window and attention_chunk_size are missing",
		config(moeKeys + `, "n_routed_experts": 32`):                                                 "n_routed_experts is 32 but num_experts is 64",
		config(moeKeys + `, "scoring_func": "tanh"`):                                                 `scoring_func "tanh"`,
		config(moeKeys + `, "moe_intermediate_size": [256, 256, 256, 256, 256, 512]`):                "moe_intermediate_size is [256",
		config(moeKeys + `, "zero_expert_num": 8, "zero_expert_type": "constant"`):                   "zero_expert_type",
		config(moeKeys + `, "moe": {"num_experts": 64, "expert_choice": true}`):                      `"moe.expert_choice"`,
		config(moeKeys + `, "moe_layers_enum": "1,x"`):                                               `moe_layers_enum has the entry "x"`,
		config(moeKeys + `, "expert_dtype": "fp4"`):                                                  "expert_dtype",
		config(`"hidden_size": Infinity`):                                                            "hidden_size is 1e+308",
		config(`"hidden_size": NaN`):                                                                 `hidden_size is "NaN"`,
		config(`"engram_layer_ids": [1], "use_cla": true, "num_kv_shared_layers": 2`):                `"engram_layer_ids", "num_kv_shared_layers", "use_cla"`,
		config(`"use_bidirectional_attention": true`):                                                "use_bidirectional_attention",
		config(`"v_head_dim": 32, "swa_v_head_dim": 64`):                                             "swa_v_head_dim",
		config(compressedKeys + `, "compress_ratios": [0, 4, 8, 4, 8, 4]`):                           "compress_ratios has the entry 8",
		config(mambaKeys + `, "num_hidden_layers": 2, "layers_block_type": ["mamba", "attention"]`):  "lists no MLP",
		config(kdaKeys + `[1, 2], "full_attn_layers": [2, 6]}`):                                      "disagree",
		config(kdaKeys + `[0, 1]}`):                                                                  "no layer's number from 1",
		config(latentKeys + indexKeys + `, "index_topk_freq": 2`):                                    "index_skip_topk_offset is missing",
		quantized(`"quant_method": "fp8", "ignore": ["decoder.blocks.2.ffn.fc1"]`):                   "decoder.blocks.2.ffn.fc1",
		quantized(mixed("model.layers.1.mlp.experts", "INT8")):                                       `quant_algo "int8"`,
		quantized(mixed("model.layers.1.moe.weights", "FP8")):                                        "modules that are not understood",
		quantized(`"quant_method": "gptq", "bits": 4, "dynamic": {"+:.*attn.*": {"bits": 8}}`):       "only 4-bit",
		quantized(`"quant_method": "gptq", "bits": 4, "dynamic": {"+:.*experts.*": {}, "-:.*": {}}`): "both excludes and includes",
		quantized(`"quant_method": "bitsandbytes"`):                                                  `quant_method "bitsandbytes"`,
		quantized(`"quant_method": "gptq", "bits": 8`):                                               "bits is 8",
		quantized(`"group_size": 64, "bits": 4`):                                                     "neither quant_method",
		quantized(`"quant_algo": "MIXED_PRECISION"`):                                                 "quant_algo",
		quantized(`"quant_algo": "FP8", "kv_cache_quant_algo": "NVFP4"`):                             "kv_cache_quant_algo",
		quantized(`"quant_method": "fp8", "expert_dtype": "fp4"`):                                    "expert_dtype",
		quantized(`"quant_method": "fp8", "ignore": ["re:(?!a)"]`):                                   "ignore has the pattern",
		quantized(`"quant_method": "fp8", "ignore": ["layers.2.mlp.experts"]`):                       "mix precisions within the routed experts",
		quantized(`"quant_method": "fp8", "ignore": [` + manyPatterns + `"end"]`):                    "more than 1024 patterns",
	} {
		_, err := parse(text)
		wantProblem(t, err, want)
	}
}

var manyPatterns = strings.Repeat(`"a*", `, maxModulePatterns+1)

func TestReadConfigFiles(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "my-model")
	write := func(name, text string) string {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		return path
	}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(config(moeKeys))
	const nvfp4 = `{"quantization": {"quant_algo": "NVFP4", "kv_cache_quant_algo": "FP8", "exclude_modules": ["*o_proj"]}}`
	write("a--b_"+quantFile, nvfp4)
	quantPath := write(quantFile, nvfp4)
	write(configFile, "\ufeff"+config(moeKeys))
	for path, want := range map[string]string{
		dir: "my-model nvfp4 output=bf16 fp8",
		write("a--b_config.json", config(moeKeys)): "a/b nvfp4 output=bf16 fp8",
		filepath.Dir(write("../mistral/"+paramsFile, `{"dim": 64, "hidden_dim": 128, "n_layers": 2, "n_heads": 4, "vocab_size": 9, "max_seq_len": 9}`)): "mistral bf16 bf16",
		write("wide.json", utf16): "wide bf16 bf16",
	} {
		m, err := ReadConfig(path)
		if got := fmt.Sprint(m.Name, " ", mix(m), " ", m.KV); err != nil || got != want {
			t.Errorf("%s = %s, %v; want %s", path, got, err, want)
		}
	}
	for path, want := range map[string]string{
		quantPath:   "give the config.json beside it",
		t.TempDir(): configFile,
		write(configFile, quantized(`"quant_method": "fp8"`)): "gives nvfp4 weights, but quantization_config",
	} {
		_, err := ReadConfig(path)
		wantProblem(t, err, want)
	}
}

func FuzzConfig(f *testing.F) {
	f.Add(config(linearKeys + `, "full_attention_interval": 3`))
	f.Add(config(`"sliding_window": 128, "sliding_window_pattern": "LG", "moe_layers": [[1]]`))
	f.Add(quantized(`"quant_method": "quark", "exclude": ["*attn*"], "global_quant_config": {"weight": {"dtype": "int4"}}`))
	f.Fuzz(func(t *testing.T, text string) {
		m, err := parse(text)
		if err != nil {
			wantProblem(t, err, configFile)
		} else if err := m.Validate(); err != nil || m.ActiveParams() <= 0 || m.ActiveParams() > m.TotalParams() {
			t.Errorf("accepted %+v: %v", m, err)
		}
	})
}
