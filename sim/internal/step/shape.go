package step

import (
	"moesim/engine"
	"moesim/internal/collective"
	"moesim/internal/layout"
	"moesim/model"
	"moesim/units"
)

// promptOverlapFactor is how many times more tokens a rank needs for two
// micro-batches when the step has prompts.
const promptOverlapFactor = 16

// A shape is what the DP ranks agree on before a step.
type shape struct {
	tokens, promptTokens int // over all ranks
	most, sequences      int // the most tokens and requests on one rank

	graph  bool // every rank replays a graph
	padTo  int  // the tokens that every rank pads to, if they do
	handed int  // all ranks' tokens, with padding and dummies
	mode   mode
	halves int // micro-batches
	parts  int // micro-batches, times the slices that a token cap forces
}

func (t *Timer) shapeOf(batches []model.Batch) (s shape) {
	s.halves = 1
	least := batches[0].Tokens()
	for i := range batches {
		b := &batches[i]
		n := b.Tokens()
		s.tokens += n
		s.promptTokens += b.PromptTokens
		s.most, least, s.sequences = max(s.most, n), min(least, n), max(s.sequences, b.Sequences())
	}
	p, threshold := t.profile, t.profile.OverlapTokens
	if s.promptTokens > 0 {
		threshold *= promptOverlapFactor
		if t.plan.AllToAll == layout.DeepEP {
			s.mode = prefillMode
		}
	}
	backend := t.exchanges[s.mode].backend
	// In high-throughput mode the host waits for each layer's counts, so nothing can be captured.
	s.graph = s.most <= p.MaxGraphTokens && backend != collective.DeepEPHT &&
		(p.Graphs == engine.MixedGraphs || p.Graphs == engine.DecodeGraphs && s.promptTokens == 0)
	if t.plan.Overlap && least >= threshold && s.most > 1 {
		s.halves = 2
	}
	switch {
	case s.graph && p.DPPadding:
		s.padTo = p.GraphTokens(s.most)
	case s.halves > 1 && p.DPPadding && threshold > 0:
		s.padTo = s.most
	}
	for i := range batches {
		s.handed += t.padded(&s, &batches[i])
	}
	if s.parts = s.halves; backend == collective.DeepEPLL {
		s.parts *= units.CeilDiv(t.routedTokens(s.half(s.most)), p.LowLatencyTokens)
	}
	return s
}

// padded returns the tokens that a rank's dense kernels run on. A rank with
// no work runs a dummy request, since its peers need its experts.
func (t *Timer) padded(s *shape, b *model.Batch) int {
	tokens := max(b.Tokens(), 1)
	switch {
	case s.padTo > 0:
		return s.padTo
	case s.graph:
		return t.profile.GraphTokens(tokens)
	default:
		return tokens
	}
}

// local fills an empty c with what a DP rank does on its own in one stage, and
// returns the further time that it spends on padding.
func (t *Timer) local(stage int, s *shape, b *model.Batch, c *cost) (padding units.Micros) {
	padded := t.tokenCost(stage, s.half(t.padded(s, b)))
	if tokens := b.Tokens(); tokens > 0 {
		*c = *t.tokenCost(stage, s.half(tokens))
	}
	padding, c.links = max(0, padded.work()-c.work()), padded.links
	if s.halves == 1 {
		t.addAttention(&t.plan.Stages[stage], b, c)
		return padding
	}
	half := halve(b)
	t.addAttention(&t.plan.Stages[stage], &half, c)
	c.add(c, 1)
	return 2 * padding
}

// half returns one micro-batch's part of some tokens. It avoids a division, as every rank needs it in every step.
func (s *shape) half(tokens int) int {
	if s.halves == 1 {
		return tokens
	}
	return units.CeilDiv(tokens, 2)
}

// halve returns one of a batch's two micro-batches.
func halve(b *model.Batch) model.Batch {
	return model.Batch{
		Decodes: units.CeilDiv(b.Decodes, 2), Width: b.Width, Context: b.Context / 2, LocalContext: b.LocalContext / 2,
		Chunks: units.CeilDiv(b.Chunks, 2), PromptTokens: units.CeilDiv(b.PromptTokens, 2), PastTokens: b.PastTokens / 2,
		Pairs: b.Pairs / 2, LocalPairs: b.LocalPairs / 2, Longest: b.Longest,
	}
}
