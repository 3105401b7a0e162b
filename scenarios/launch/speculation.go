package launch

import (
	"cmp"
	"fmt"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"moesim/model"
)

// draftPlaceholder stands in a written command for a draft's checkpoint, which a scenario does not name.
const draftPlaceholder = "DRAFT_MODEL"

// draftFlags are the spellings of an engine's options for speculation.
type draftFlags struct{ method, checkpoint, tokens string }

var (
	vllmDraft = draftFlags{
		method:     "speculative-config.method sc.method spec-method",
		checkpoint: "speculative-config.model sc.model spec-model speculative-model",
		tokens:     "speculative-config.num-speculative-tokens sc.num-speculative-tokens spec-tokens num-speculative-tokens",
	}
	sglangDraft = draftFlags{
		method:     "speculative-algorithm speculative-algo",
		checkpoint: "speculative-draft-model-path speculative-draft-model speculative-draft",
		tokens:     "speculative-num-steps",
	}
	trtllmDraft = draftFlags{
		method:     "speculative-config.decoding-type",
		checkpoint: "speculative-config.speculative-model speculative-config.speculative-model-dir",
		tokens:     "speculative-config.num-nextn-predict-layers speculative-config.max-draft-len",
	}
)

// readDraft takes the method and the draft's checkpoint, and returns the draft that is simulated.
func (s *server) readDraft(f draftFlags) model.Draft {
	word, checkpoint := s.take(f.method), ""
	if o := s.find(f.checkpoint); o != nil {
		checkpoint = o.value
	}
	m := cmp.Or(s.model, &model.Model{})
	method := model.DraftMethodIn(cmp.Or(word, path.Base(checkpoint)))
	switch eagle := strings.EqualFold(word, "eagle"); {
	case eagle && s.dialect.engine == "sglang" && (checkpoint == "" || m.DraftLayers > 0): // its word for MTP
		method = model.MTP
	case eagle:
		method = model.EAGLE3
	}
	draft := m.Draft(method)
	if method != "" {
		s.set("engine.draft_method", method, f.method)
	} else if named := cmp.Or(word, checkpoint); named != "" {
		s.notes = append(s.notes, fmt.Sprintf("speculation by %.60q is not modelled, and is simulated as %s", named, draft.Title()))
	}
	switch {
	case checkpoint == draftPlaceholder:
		s.take(f.checkpoint)
	case checkpoint != "" && method != "" && method != model.MTP && s.disk.has(filepath.Join(checkpoint, "config.json")):
		s.set("model.draft_config", checkpoint, f.checkpoint)
	}
	return draft
}

// readSpeculation takes all of an engine's options for speculation. Without a number of
// tokens, vLLM and TensorRT-LLM draft one with MTP.
func (s *server) readSpeculation(f draftFlags) {
	if !s.has(f.method) && !s.has(f.checkpoint) && !s.has(f.tokens) {
		return
	}
	draft := s.readDraft(f)
	if draft.Method == model.MTP {
		draft.Tokens = 1
	}
	s.setDraftTokens(f.tokens, 0, draft.Tokens)
}

// setDraftTokens takes a flag that counts the drafts and so many more, or else assumes a number.
func (s *server) setDraftTokens(names string, more, assumed int) {
	tokens := max(s.count(names)-more, 0)
	if !s.has(names) {
		tokens = assumed
		s.notes = append(s.notes, fmt.Sprintf("the command gives no number of draft tokens, so engine.draft_tokens is %d", tokens))
	}
	s.set("engine.draft_tokens", strconv.Itoa(tokens), names)
}

// readSGLangSpeculation counts a chain's drafts by its steps, and a parallel
// draft's by the positions that are verified. SGLang needs the algorithm to speculate at all.
func readSGLangSpeculation(s *server) {
	const verified, branches = "speculative-num-draft-tokens speculative-dflash-block-size", "speculative-eagle-topk"
	if !s.has(sglangDraft.method) {
		return
	}
	draft := s.readDraft(sglangDraft)
	if draft.Parallel() || !s.has(sglangDraft.tokens) {
		s.take(sglangDraft.tokens)
		s.setDraftTokens(verified, 1, draft.Tokens)
	} else {
		s.take(verified)
		s.setDraftTokens(sglangDraft.tokens, 0, draft.Tokens)
	}
	if s.count(branches) > 1 {
		s.notes = append(s.notes, "a tree of drafts is not modelled, and is simulated as one chain")
	}
}

// draft returns the side's draft, and whether it needs a checkpoint of its own, which a comment then asks for.
func (w *writer) draft() (d model.Draft, separate bool) {
	d = w.model.Draft(w.engine.DraftMethod)
	separate = d.Method != model.MTP && !d.InCheckpoint
	if separate {
		w.comment("Name this model's %s checkpoint in place of %s.", d.Title(), draftPlaceholder)
	}
	return d, separate
}

func writeVLLMSpeculation(w *writer) {
	if w.engine.DraftTokens == 0 {
		return
	}
	draft, separate := w.draft()
	checkpoint := ""
	if separate {
		checkpoint = fmt.Sprintf(`"model":%q,`, draftPlaceholder)
	}
	w.line("--speculative-config",
		fmt.Sprintf(`{"method":%q,%s"num_speculative_tokens":%d}`, draft.Method, checkpoint, w.engine.DraftTokens))
}

func writeSGLangSpeculation(w *writer) {
	tokens := w.engine.DraftTokens
	if tokens == 0 {
		return
	}
	draft, separate := w.draft()
	algorithm := strings.ToUpper(draft.Method)
	if draft.Method == model.MTP {
		algorithm = "EAGLE"
	}
	words := []any{"--speculative-algorithm", algorithm}
	if !draft.Parallel() {
		words = append(words, "--speculative-num-steps", tokens, "--speculative-eagle-topk", 1)
	}
	w.line(append(words, "--speculative-num-draft-tokens", tokens+1)...)
	w.lineIf(separate, "--speculative-draft-model-path", draftPlaceholder)
}

// trtllmSpeculation returns the YAML file's speculative_config, or nil.
func trtllmSpeculation(w *writer) map[string]any {
	if w.engine.DraftTokens == 0 {
		return nil
	}
	draft, separate := w.draft()
	if draft.Method == model.MTP {
		return map[string]any{"decoding_type": "MTP", "num_nextn_predict_layers": w.engine.DraftTokens}
	}
	config := map[string]any{"decoding_type": "Eagle3", "max_draft_len": w.engine.DraftTokens}
	if draft.Parallel() {
		config["decoding_type"] = draft.Title()
		w.comment("Check that your version of TensorRT-LLM has %s.", draft.Title())
	}
	if separate {
		config["speculative_model"] = draftPlaceholder
	}
	return config
}
