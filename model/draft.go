package model

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"moesim/units"
)

// The values of [Draft.Method].
const (
	MTP    = "mtp"    // a layer like the target's, from its checkpoint, run once for each token
	EAGLE3 = "eagle3" // a dense layer with a small head, run once for each token
	DFlash = "dflash" // a few layers, run once over all the tokens
	DSpark = "dspark" // as DFlash, and then a small correction for each token
)

// A Draft is one way to speculate for a model: the drafter's sizes, and how
// often its tokens were accepted. It is as wide as the model. Sizes left at 0
// are the usual ones of its method.
type Draft struct {
	Method string `toml:"method"`
	Tokens int    `toml:"tokens"` // how many it usually drafts in a step

	Sublayers string          `toml:"sublayers"` // of an MTP module, as a pattern spells them, if the model does not imply them
	Weights   units.Precision `toml:"weights"`   // of an MTP module's experts in an NVFP4 checkpoint, if not BF16

	InCheckpoint bool `toml:"in_checkpoint"` // its layers are like the model's MTP module
	Layers       int  `toml:"layers"`
	Heads        int  `toml:"heads"`
	KVHeads      int  `toml:"kv_heads"` // 0 gives it the model's kind of attention
	HeadDim      int  `toml:"head_dim"`
	Width        int  `toml:"width"`       // of its MLP
	Vocab        int  `toml:"vocab"`       // of its own head; 0 if it uses the model's
	Taps         int  `toml:"taps"`        // layers of the model whose outputs it reads
	MarkovRank   int  `toml:"markov_rank"` // of DSpark's correction

	// TokensPerStep has the measured mean, the target's own token included, with 1, 2, 3... draft tokens.
	TokensPerStep []float64 `toml:"tokens_per_step"`
	MeasuredOn    string    `toml:"-"`    // the preset that it was measured on
	Like          string    `toml:"like"` // a related preset whose curve stands in
	Source        string    `toml:"source"`
}

// A draftMethod is what holds for a method unless a model's own draft says otherwise.
type draftMethod struct {
	title  string
	usual  Draft  // the sizes are those of sgl-project/SpecForge's configs
	lender string // the preset whose curve stands in where a model has none
}

var draftMethods = map[string]draftMethod{
	MTP:    {"MTP", Draft{Tokens: 3, Layers: 1}, "deepseek-r1"},
	EAGLE3: {"EAGLE3", Draft{Tokens: 3, Layers: 1, Taps: 3, Vocab: 32000}, "kimi-k2.5"},
	DFlash: {"DFlash", Draft{Tokens: 7, Layers: 5, Taps: 5}, "kimi-k3"},
	DSpark: {"DSpark", Draft{Tokens: 7, Layers: 5, Taps: 5, MarkovRank: 256}, "kimi-k3"},
}

// Draft returns the model's draft of a method. The empty method is the usual one: that of its
// first draft, or else MTP if the checkpoint has the layer, and EAGLE3 if not.
func (m Model) Draft(method string) Draft {
	d, stated := m.ownDraft(method)
	switch {
	case stated:
	case method == "" && m.DraftLayers == 0:
		d.Method = EAGLE3
	default:
		d.Method = cmp.Or(method, MTP)
	}
	known := draftMethods[d.Method]
	usual := &known.usual
	d.Tokens, d.Layers, d.Taps = cmp.Or(d.Tokens, usual.Tokens), cmp.Or(d.Layers, usual.Layers), cmp.Or(d.Taps, usual.Taps)
	d.Vocab, d.MarkovRank = min(cmp.Or(d.Vocab, usual.Vocab), m.Vocab), cmp.Or(d.MarkovRank, usual.MarkovRank)
	if d.TokensPerStep == nil && known.lender != "" {
		lender := loadPreset(cmp.Or(d.Like, known.lender))
		lent, sameMethod := lender.ownDraft(d.Method)
		if !sameMethod {
			lent = lender.Drafts[0]
		}
		d.TokensPerStep, d.MeasuredOn = lent.TokensPerStep, lent.MeasuredOn
	}
	return d
}

// ownDraft returns the first of the model's drafts that has a method, or any for "".
func (m *Model) ownDraft(method string) (Draft, bool) {
	for _, d := range m.Drafts {
		if method == "" || d.Method == method {
			return d, true
		}
	}
	return Draft{}, false
}

// Title returns the name of the method as it is written in prose.
func (d Draft) Title() string { return draftMethods[d.Method].title }

// Parallel reports whether the drafter proposes all its tokens in one pass.
func (d Draft) Parallel() bool { return d.Method == DFlash || d.Method == DSpark }

// DraftMethodIn returns the method that an engine's word or a checkpoint's name
// mentions, such as deepseek_mtp or Kimi-K2.5-Eagle3, or else "".
func DraftMethodIn(text string) string {
	text = strings.NewReplacer("nextn", MTP, "eagle-3", EAGLE3).Replace(strings.ToLower(text))
	for _, method := range []string{DSpark, DFlash, EAGLE3, MTP} {
		if strings.Contains(text, method) {
			return method
		}
	}
	return ""
}

// Acceptance returns the chance that each of so many draft tokens is kept, given that those
// before it were, such that a step yields the measured mean. The last chance stands for any further.
func (d Draft) Acceptance(tokens int) []float64 {
	curve := d.TokensPerStep[:min(tokens, len(d.TokensPerStep))]
	if len(curve) == 0 {
		return nil
	}
	// What a further draft token adds is the chance that all up to it are kept. Measured
	// curves dip and wobble, so these are levelled and put in order, which keeps their sum.
	kept, level := make([]float64, 0, len(curve)+1), 1.0
	for i := range curve {
		next := slices.Min(curve[i:])
		kept, level = append(kept, next-level), next
	}
	slices.Sort(kept)
	slices.Reverse(kept)
	if tokens > len(curve) { // beyond the curve, they go on falling at their mean rate
		last := kept[len(kept)-1]
		kept = append(kept, last*math.Pow(last, 1/float64(len(kept))))
	}
	chances, before := make([]float64, len(kept)), 1.0
	for i := 0; i < len(kept) && before > 0; i++ {
		chances[i], before = math.Round(1000*kept[i]/before)/1000, kept[i]
	}
	return chances
}

// Whose names the model and method that the draft's curve was measured with.
func (d Draft) Whose() string { return d.MeasuredOn + "'s with " + d.measured().Title() }

// measured returns the preset's draft that the curve comes from.
func (d Draft) measured() Draft {
	for _, known := range loadPreset(d.MeasuredOn).Drafts {
		if slices.Equal(known.TokensPerStep, d.TokensPerStep) {
			return known
		}
	}
	return d
}

// measuredOn reports whether the draft's curve was measured on a model, in whatever precision.
func (d Draft) measuredOn(m *Model) bool {
	return d.measured().Method == d.Method && strings.Contains(strings.ToLower(m.Name), d.MeasuredOn)
}

// DraftNotes says what is assumed, and not known, of a method's drafter and of its
// acceptance with so many draft tokens.
func (m Model) DraftNotes(method string, tokens int) (drafter, acceptance string) {
	d := m.Draft(method)
	switch {
	case d.InCheckpoint:
	case d.Method == MTP && m.DraftLayers == 0:
		drafter = m.Name + " ships no MTP layer; one like its last layer is assumed"
	case d.Method != MTP && d.Width == 0:
		drafter = "the sizes of " + m.Name + "'s " + d.Title() + " draft are assumed; give yours as model.draft_config"
	}
	const remedy = "; measure yours, and set engine.acceptance"
	switch {
	case !d.measuredOn(&m):
		acceptance = "no acceptance was measured for " + m.Name + " with " + d.Title() + ", so " + d.Whose() + " is assumed" + remedy
	case tokens > len(d.TokensPerStep):
		acceptance = "acceptance was not measured with this many draft tokens, so it is extrapolated" + remedy
	}
	return drafter, acceptance
}

// draftsOfTwin returns the drafts of a preset that has a model's layers, and as many, or nil.
func draftsOfTwin(m Model) []Draft {
	for preset := range presetsStating("") {
		if preset.Drafts != nil && preset.Layers == m.Layers && sameArchitecture(preset, m) {
			return preset.Drafts
		}
	}
	return nil
}
