package step

import (
	"moesim/internal/block"
	"moesim/internal/collective"
	"moesim/internal/layout"
	"moesim/units"
)

// promptOverlapFactor is how many times more tokens a rank needs for two
// micro-batches when the step has prompts. vLLM's default thresholds are 512 and 32.
const promptOverlapFactor = 16

// A shape is what the DP ranks agree on before a step.
type shape struct {
	tokens, promptTokens int // over all ranks
	most, sequences      int // the most tokens and requests on one rank

	graph  bool // every rank replays a graph
	padTo  int  // the tokens that every rank pads to, if they do
	handed int  // all ranks' tokens, with padding and dummies
	routed int  // of those, the ones that cost the experts time
	mode   mode

	microBatches int
	parts        int // micro-batches, times the slices that a token cap forces
}

func (t *Timer) shapeOf(batches []block.Batch) (s shape) {
	least := batches[0].Tokens()
	for i := range batches {
		b := &batches[i]
		n := b.Tokens()
		s.tokens += n
		s.promptTokens += b.PromptTokens
		s.most, least, s.sequences = max(s.most, n), min(least, n), max(s.sequences, b.Sequences())
	}
	p, threshold := t.profile, t.profile.OverlapTokens
	captured := p.MaxGraphTokens
	if s.promptTokens > 0 {
		captured = t.promptGraphTokens
		threshold *= promptOverlapFactor
		if t.plan.AllToAll == layout.DeepEP {
			s.mode = prefillMode
		}
	}
	backend := t.exchanges[s.mode].backend
	// In high-throughput mode the host waits for each layer's counts, so nothing can be captured.
	s.graph = s.most <= captured && backend != collective.DeepEPHT
	s.microBatches = min(t.schedule.microBatches(least >= threshold), max(s.most, 1))
	switch {
	case s.graph && p.DPPadding:
		s.padTo = p.GraphTokens(s.most)
	case s.microBatches > 1 && p.DPPadding && threshold > 0:
		s.padTo = s.most
	}
	for i := range batches {
		s.handed += t.padded(&s, &batches[i])
	}
	s.routed = t.routedTokens(&s, batches)
	s.parts = s.microBatches
	if backend == collective.DeepEPLL {
		s.parts *= units.CeilDiv(t.device.RoutedTokens(s.micro(s.most)), p.LowLatencyTokens)
	}
	return s
}

// routedTokens counts padding where the engine sends it to the experts. The dummy tokens of
// idle ranks are all alike and so read the same few experts, which matters only in large steps.
func (t *Timer) routedTokens(s *shape, batches []block.Batch) int {
	if !t.traits.RoutesPadding || len(batches) == 1 {
		return s.tokens
	}
	if s.promptTokens > 0 {
		return s.handed
	}
	routed, idle := 0, 0
	for i := range batches {
		if batches[i].Tokens() == 0 {
			idle = 1
			continue
		}
		routed += t.padded(s, &batches[i])
	}
	return routed + idle
}

// padded returns the tokens that a rank's dense kernels run on. A rank with
// no work runs a dummy request, since its peers need its experts.
func (t *Timer) padded(s *shape, b *block.Batch) int {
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
func (t *Timer) local(stage int, s *shape, b *block.Batch, c *block.Cost) (padding units.Micros) {
	padded := t.tokenCost(stage, s.micro(t.padded(s, b)))
	if tokens := b.Tokens(); tokens > 0 {
		*c = *t.tokenCost(stage, s.micro(tokens))
	}
	padding, c.Links = max(0, padded.Work()-c.Work()), padded.Links
	if s.microBatches == 1 {
		t.stages[stage].addAttention(b, c)
		return padding
	}
	t.microBatch = b.Part(s.microBatches)
	t.stages[stage].addAttention(&t.microBatch, c)
	c.Add(c, units.Micros(s.microBatches-1))
	return units.Micros(s.microBatches) * padding
}

// micro returns one micro-batch's part of some tokens. It avoids a division, as every rank needs it in every step.
func (s *shape) micro(tokens int) int {
	if s.microBatches == 1 {
		return tokens
	}
	return units.CeilDiv(tokens, s.microBatches)
}
