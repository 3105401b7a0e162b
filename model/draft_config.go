package model

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"moesim/input"
)

// Keys of a draft's config that would change its cost, unless they are read, and those that only seem to.
var (
	suspectDraftKey = regexp.MustCompile(`expert|moe|_rank|quantiz|compress|sliding_window|linear_|mamba`)
	inertDraftKey   = regexp.MustCompile(`^$`)
)

// WithDraftConfig returns the model with the EAGLE3, DFlash or DSpark draft of a config.json,
// or of the one in a folder, as its usual draft. The acceptance stays that of the method.
func (m Model) WithDraftConfig(path string) (Model, error) {
	info, err := os.Stat(path)
	if err == nil && info.IsDir() {
		path = filepath.Join(path, configFile)
	}
	c, err := readObject(path)
	if err != nil {
		return m, err
	}
	d := readDraft(c, &m)
	if err := c.problems.err(); err != nil {
		for _, p := range input.Problems(err) {
			p.Hint = "give the config of an EAGLE3, DFlash or DSpark draft for " + m.Name + ", or remove model.draft_config"
		}
		return m, err
	}
	known := m.Draft(d.Method)
	d.TokensPerStep, d.MeasuredOn, d.Source = known.TokensPerStep, known.MeasuredOn, path
	m.Drafts = append([]Draft{d}, m.Drafts...)
	return m, nil
}

func readDraft(c object, target *Model) Draft {
	d := readDraftMethod(c, target)
	if d.Method == "" {
		c.refuse("has none of draft_vocab_size, eagle_config and dflash_config, so it is no draft that is known")
		return d
	}
	agree := func(key string, own int) {
		if n := c.size(key); n != 0 && n != own {
			c.refuse("%s is %d, but the model's is %d", key, n, own)
		}
	}
	agree("hidden_size", target.Hidden)
	agree("vocab_size", target.Vocab)
	agree("num_target_layers", target.Layers)

	d.Layers, d.Heads, d.Width = c.need("num_hidden_layers"), c.need("num_attention_heads"), c.need("intermediate_size")
	if c.has("kv_lora_rank") {
		agree("kv_lora_rank", target.KVRank)
		agree("q_lora_rank", target.QueryRank)
	} else {
		d.KVHeads = cmp.Or(c.size("num_key_value_heads"), d.Heads)
		d.HeadDim = cmp.Or(c.size("head_dim"), target.Hidden/max(d.Heads, 1))
	}
	if d.Layers > maxLayers || d.Heads > maxHeads || d.HeadDim > maxHeadDim || max(d.Width, d.MarkovRank) > maxWidth {
		c.refuse("its sizes are far above any model's")
	}
	if d.KVHeads > 0 && d.Heads%d.KVHeads != 0 {
		c.refuse("%d KV heads do not divide %d query heads", d.KVHeads, d.Heads)
	}
	if slices.ContainsFunc(c.texts("layer_types"), func(kind string) bool { return kind != "full_attention" }) {
		c.refuse("layer_types has layers without full attention, which a draft cannot have here")
	}
	if !c.flagOr("use_sliding_window", true) {
		c.get("sliding_window") // it is then unused
	}
	c.refuseUnread(suspectDraftKey, inertDraftKey)
	return d
}

// readDraftMethod tells the method by its keys, and reads what only that method has.
func readDraftMethod(c object, target *Model) Draft {
	parallel, eagle := c.object("dflash_config"), c.object("eagle_config")
	switch {
	case parallel.present():
		d := Draft{Method: DSpark, Tokens: c.size("block_size"), MarkovRank: parallel.size("markov_rank")}
		if d.MarkovRank == 0 { // DFlash's block starts with the last token that was kept
			d.Method, d.Tokens = DFlash, max(d.Tokens-1, 0)
		}
		d.Taps = len(parallel.list("target_layer_ids"))
		return d
	case eagle.present() || c.has("draft_vocab_size"):
		taps := eagle.list("eagle_aux_hidden_state_layer_ids")
		return Draft{Method: EAGLE3, Taps: len(taps), Vocab: cmp.Or(c.size("draft_vocab_size"), target.Vocab)}
	}
	return Draft{}
}
