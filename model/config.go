package model

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"moesim/input"
	"moesim/internal/textfile"
	"moesim/units"
)

// maxConfigBytes limits a config file. The largest list every module of the
// checkpoint, and reach a few megabytes.
const maxConfigBytes = 32 * units.MiB

const (
	configFile = "config.json"
	paramsFile = "params.json" // Mistral's
	quantFile  = "hf_quant_config.json"
)

// ReadConfig reads a Hugging Face config.json or Mistral's params.json, or the one in a folder,
// with any hf_quant_config.json beside it. X_config.json pairs with X_hf_quant_config.json.
//
// It goes by what the keys say, never by a model's name, and refuses keys that
// look architectural but are not understood. Some families leave a fact unstated,
// and a distinctive key then implies it:
//
//   - interleave_moe_layer_step (Llama 4): one shared expert and a sigmoid gate.
//   - attention_chunk_size: full attention in every fourth layer.
//   - linear_num_value_heads (Qwen3-Next): gated full-attention layers.
//   - n_group without scoring_func or topk_method (GLM-4.5): the sigmoid-bias gate.
//   - attn_logit_softcapping, or else query_pre_attn_scalar (Gemma 2 and 3): full
//     attention in every second, or sixth, layer.
//   - zero_expert_num with expert_ffn_hidden_size (LongCat): two attention blocks and
//     two dense MLPs in each layer.
//   - enable_moe_block (Gemma 4) or use_mixed_mlp_moe (Hunyuan): a dense MLP beside
//     the experts, which is taken as a shared expert.
//   - GELU with RMSNorm (Gemma), or logit_scale (Command): tied embeddings.
func ReadConfig(path string) (Model, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		params := filepath.Join(path, paramsFile)
		path = filepath.Join(path, configFile)
		if !exists(path) && exists(params) {
			path = params
		}
	}
	plain := strings.TrimSuffix(path, ".gz")
	if strings.HasSuffix(plain, quantFile) {
		return Model{}, input.Problemf("", "describes only a quantisation").At(path, 0).Try("give the %s beside it", configFile)
	}
	config, err := readObject(path)
	if err != nil {
		return Model{}, err
	}
	var quant object
	stem, paired := strings.CutSuffix(plain, configFile)
	for _, beside := range []string{stem + quantFile, stem + quantFile + ".gz"} {
		if paired && !quant.present() && exists(beside) {
			quant, err = readObject(beside)
			if err != nil {
				return Model{}, err
			}
		}
	}
	m, err := fromConfig(config, quant)
	if err != nil {
		return Model{}, err
	}
	m.Name, m.Source = configName(plain), path
	return m, nil
}

// ParseConfig is [ReadConfig] for the text of a config.json. It opens no file.
// The name is the model's, and stands for the text in problems.
func ParseConfig(name string, text []byte) (Model, error) {
	config, err := parseObject(name, text)
	if err != nil {
		return Model{}, err
	}
	m, err := fromConfig(config, object{})
	m.Name = name
	return m, err
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// configName names a model after its file, or its folder if the file is a plain config.json.
func configName(path string) string {
	name := filepath.Base(path)
	if abs, err := filepath.Abs(path); err == nil && (name == configFile || name == paramsFile) {
		name = filepath.Base(filepath.Dir(abs))
	}
	name = strings.TrimSuffix(strings.TrimSuffix(name, ".json"), "_config")
	return strings.Replace(name, "--", "/", 1)
}

func readObject(path string) (object, error) {
	file, err := textfile.Open(path)
	if err != nil {
		return object{}, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, int64(maxConfigBytes)+1))
	switch {
	case err != nil:
		return object{}, input.Problemf("", "cannot be read: %v", err).At(path, 0)
	case len(text) > int(maxConfigBytes):
		return object{}, input.Problemf("", "is larger than %v", maxConfigBytes).At(path, 0).Try("give the model's %s, not its weights", configFile)
	}
	return parseObject(path, text)
}

func parseObject(path string, text []byte) (object, error) {
	const hint = "give the raw config.json from the model's repository"
	var values map[string]any
	text = textfile.StrictJSON(text, "1e308", `"NaN"`) // which no size accepts
	err := json.Unmarshal(text, &values)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + bytes.Count(text[:syntax.Offset], []byte("\n"))
		return object{}, input.Problemf("", "is not valid JSON: %v", err).At(path, line).Try(hint)
	}
	if err != nil || values == nil {
		return object{}, input.Problemf("", "is not a JSON object of a model's sizes").At(path, 0).Try(hint)
	}
	return newObject(values, &problems{file: path}), nil
}

// fromConfig builds a model from a config and, unless it is the zero object,
// the quantisation file beside it.
func fromConfig(config, quant object) (Model, error) {
	decoder := config
	if nested := config.object("text_config", "llm_config", "language_config"); nested.present() {
		// The rest of a multimodal wrapper describes its other towers.
		decoder = nested
		decoder.inherit(config, "tie_word_embeddings", "quantization_config", "compression_config", "dtype", "torch_dtype")
	}
	words := spellings()
	decoder.synonyms = words.Keys
	decoder.flatten(words.Nested...)
	decoder.layers = readLayerCount(decoder)
	m := readShape(decoder)
	embedded := decoder.object("quantization_config", "compression_config")
	experts := decoder.allow("expert_dtype", "fp4", "fp8")
	if experts != "" && embedded.values["quant_method"] != "fp8" {
		decoder.refuse("expert_dtype is understood only beside the quant_method fp8")
	}
	if ignored := decoder.refuseUnread(words.Suspect.Regexp, words.Inert.Regexp); ignored != "" {
		m.assume("These unknown keys are taken to change neither time nor memory: " + ignored + ".")
	}
	if err := config.problems.err(); err != nil {
		return Model{}, err
	}
	if err := m.Validate(); err != nil {
		return Model{}, locate(err, config.problems.file)
	}
	m, err := withQuantization(m, scheme{naming: namingOf(decoder), fp4Experts: experts == "fp4"}, embedded, quant)
	if err != nil {
		return Model{}, err
	}
	m.SkewSigma, m.SkewCluster = m.Skew()
	m.Drafts = draftsOfTwin(m)
	for preset := range presetsStating("") {
		if sameArchitecture(preset, m) {
			m.SkewSigma, m.SkewCluster = preset.SkewSigma, preset.SkewCluster
			return m, nil
		}
	}
	if m.Experts > 0 {
		m.assume("Skew is estimated from the expert count and gate, not recorded.")
	}
	return m, nil
}

// locate attributes the problems that Validate joined to the file that caused them.
func locate(err error, file string) error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, e := range joined.Unwrap() {
			if p, ok := errors.AsType[*input.Problem](e); ok {
				p.File, p.Hint = file, "check the sizes in this file"
			}
		}
	}
	return err
}

// assume records a sentence about something that the config does not settle.
func (m *Model) assume(sentence string) {
	m.Unverified = strings.TrimSpace(m.Unverified + " " + sentence)
}
