package step

import (
	"moesim/internal/block"
	"moesim/units"
)

const (
	// maxCachedTokens bounds the tables of costs by batch size.
	maxCachedTokens = 1 << 15
	pageTokens      = 1 << 7 // a run uses few sizes, so tables are made a page at a time
	// samplerBytes is the traffic for each logit: FP32 scaling, softmax and argmax.
	samplerBytes = 16
)

// A blockSet is the kernels of some layers, with equal blocks taken together.
type blockSet struct {
	all, attending []blockKernels // attending are those that have a cache or a state
	launches       units.Micros   // the host's calls, as a factor on the time of one
}

type blockKernels struct {
	block.Kernels
	count units.Micros
}

func (t *Timer) newBlockSet(groups []block.Group) blockSet {
	var set blockSet
	for _, g := range groups {
		k := blockKernels{g.Kernels(t.device), units.Micros(g.Count)}
		set.all = append(set.all, k)
		set.launches += k.count * units.Micros(k.Launches)
		if k.Decode != nil {
			set.attending = append(set.attending, k)
		}
	}
	return set
}

// addAttention adds the blocks' work on a batch's caches and states.
func (set *blockSet) addAttention(b *block.Batch, c *block.Cost) {
	for i := range set.attending {
		k := &set.attending[i]
		if b.Decodes > 0 {
			work, links := k.Decode(b)
			c.Attention += k.count * work
			c.Links += k.count * links
		}
		if b.Chunks > 0 {
			work := k.count * k.Prefill(b)
			c.Attention += work
			c.ComputeBound += work
			if k.PrefillLinks != nil {
				c.Links += k.count * k.PrefillLinks(b)
			}
		}
	}
}

// launchTime returns the host's time to launch a stage's kernels.
func (t *Timer) launchTime(stage int, s *shape) units.Micros {
	switch {
	case !s.graph:
		return t.stages[stage].launches * t.terms.EagerLaunch
	case s.promptTokens > 0:
		return t.stages[stage].launches * t.terms.PiecewiseLaunch
	default:
		return 0
	}
}

// A costTable keeps costs by batch size, in pages that it makes as needed.
type costTable [maxCachedTokens / pageTokens]*[pageTokens]block.Cost

// at returns the entry for a size, which is empty until its attention time is set.
func (table *costTable) at(n int) *block.Cost {
	if n >= maxCachedTokens {
		return new(block.Cost)
	}
	page := &table[n/pageTokens]
	if *page == nil {
		*page = new([pageTokens]block.Cost)
	}
	return &(*page)[n%pageTokens]
}

// tokenCost returns the part of a stage's time that depends only on how many
// tokens a DP rank has.
func (t *Timer) tokenCost(stage, tokens int) *block.Cost {
	c := t.byTokens[stage].at(tokens)
	if c.Attention == 0 {
		*c = t.layersCost(&t.stages[stage], tokens)
	}
	return c
}

// layersCost adds up the blocks' costs for some tokens.
func (t *Timer) layersCost(set *blockSet, tokens int) block.Cost {
	var c block.Cost
	for _, k := range set.all {
		own := k.ByTokens(tokens)
		own.Attention += t.device.Small.Chain(k.SmallKernels, k.SmallBytes*float64(tokens))
		c.Add(&own, k.count)
	}
	return c
}

// gather returns the time to hand every token to every rank, and to sum the
// results back, where no all-to-all does it.
func (t *Timer) gather(tokens int) (out, back units.Micros) {
	if t.plan.DP == 1 || t.allToAll() {
		return 0, 0
	}
	group, bytes := t.device.DPGroup, float64(tokens)*float64(block.ActivationBytes*t.dispatchWidth)
	if t.plan.WholeExperts() {
		group = t.plan.ExpertGroup
	}
	outbound := bytes
	if t.model.Weights == units.NVFP4 && t.plan.GPU.FP4 > 0 { // tokens are quantised before they travel
		outbound *= units.NVFP4.WeightBytes() / block.ActivationBytes
	}
	small := units.Micros(t.terms.GatherCalls) * t.fabric.AllGather(group, 0)
	return small + t.fabric.AllGather(group, outbound), t.fabric.ReduceScatter(group, bytes)
}

// A head turns hidden states into tokens.
type head struct {
	gemm       block.GEMMs
	vocab      int
	logitBytes float64 // the sampler's traffic for each logit
	bySamples  costTable
}

// newHead returns the model's head, or for a smaller vocabulary a drafter's own.
func (t *Timer) newHead(vocab int, logitBytes float64) *head {
	stack := t.plan.Stack
	if vocab != stack.Vocab {
		stack.Vocab, stack.HeadWeights = vocab, units.BF16
	}
	return &head{gemm: t.device.GEMMs(t.device.DenseScale, stack.Head(t.device.MLPRanks())), vocab: vocab, logitBytes: logitBytes}
}

// headCost returns the time to turn some hidden states into tokens.
func (t *Timer) headCost(h *head, samples int) *block.Cost {
	c := h.bySamples.at(samples)
	if c.Attention == 0 {
		logits := float64(samples) * float64(h.vocab)
		c.Attention, c.ComputeBound = h.gemm.Time(samples * t.device.Pooled())
		c.Attention += t.device.Small.Time(h.logitBytes * logits)
		c.Links = t.fabric.AllGather(t.plan.AttentionGroup, block.ActivationBytes*logits) + t.device.Pool(block.ActivationBytes*logits)/2 // logits travel one way
	}
	return c
}
