package model

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"moesim/input"
)

func TestPublishedDraftConfigs(t *testing.T) {
	for _, c := range []struct {
		file, method     string
		target           Model
		tokens           int
		params, perToken float64 // summed from each file's sizes
	}{
		{"qwen3-235B-A22B-eagle3", EAGLE3, Model{Hidden: 4096, Vocab: 151936}, 3,
			4096 * (2*9216 + 8192 + 3*24576 + 3*4096 + 32000), 2048},
		{"gpt-oss-120B-eagle3", EAGLE3, Model{Hidden: 2880, Vocab: 201088}, 3,
			2880 * (2*5120 + 4096 + 3*17280 + 3*2880 + 32000), 2048},
		{"qwen3.5-35b-a3b-dflash", DFlash, Model{Hidden: 2048, Vocab: 248320, Layers: 40}, 15,
			2048 * (8*(5120+4096+3*6144) + 5*2048), 8 * 2048},
		{"glm-5.2-dspark", DSpark, Model{Hidden: 6144, Vocab: 154880, Layers: 78, KVRank: 512}, 7,
			6144*(5*(6144+4096+3*12288)+5*6144) + 2*256*154880, 5 * 4096},
		{"kimi-k3-dspark", DSpark, Model{Hidden: 7168, Vocab: 163840, Layers: 93, KVRank: 512}, 7,
			7168*(5*(6144+4096+3*14336)+5*7168) + 2*256*163840, 5 * 4096},
	} {
		m, err := c.target.WithDraftConfig(dataPath(t, "configs/drafts/"+c.file+".json"))
		if err != nil {
			t.Error(err)
			continue
		}
		if d := m.Draft(""); d.Method != c.method || d.Tokens != c.tokens {
			t.Errorf("%s is %s with %d tokens", c.file, d.Method, d.Tokens)
		}
		billions, perToken := drafterSize(m, "")
		near(t, c.file, billions, c.params/1e9, 1e-9)
		near(t, c.file+"'s cache", perToken, c.perToken, 0)
	}
}

func TestBadDraftConfigsNameTheirFault(t *testing.T) {
	const sound = `"draft_vocab_size": 32000, "num_hidden_layers": 1, "num_attention_heads": 32, "intermediate_size": 6144`
	for text, want := range map[string]string{
		`"num_hidden_layers": 48`:                        "no draft that is known",
		`"draft_vocab_size": 32000`:                      "num_hidden_layers is missing",
		sound + `, "hidden_size": 4096`:                  "hidden_size is 4096, but the model's is 2048",
		sound + `, "num_key_value_heads": 5`:             "do not divide",
		sound + `, "kv_lora_rank": 512`:                  "kv_lora_rank is 512",
		sound + `, "num_experts": 8`:                     "num_experts",
		sound + `, "sliding_window": 1024`:               "sliding_window",
		sound + `, "layer_types": ["sliding_attention"]`: "layer_types",
		sound + `, "head_dim": 2000000000`:               "far above",
	} {
		path := filepath.Join(t.TempDir(), configFile)
		if err := os.WriteFile(path, []byte("{"+text+"}"), 0o644); err != nil {
			t.Fatal(err)
		}
		_, err := preset(t, "qwen3-30b-a3b").WithDraftConfig(filepath.Dir(path))
		if !input.IsProblem(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", text, err, want)
		}
	}
}
