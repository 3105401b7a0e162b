package block

import (
	"moesim/input"
	"moesim/units"
)

// contextParallel is a block under prefill context parallelism. Some of the TP ranks divide each
// prompt's tokens in place of the heads, so each has that many times the weights and the heads' cache.
//
// The MLP that follows gathers the tokens and scatters its result, which costs as much as its own all-reduce.
type contextParallel struct {
	Block
	ranks int
}

// InContextParallel returns the layer with each prompt's tokens divided among so many TP ranks. MLPs and experts
// stay as they are, and so does a recurrent state, since each token needs that of the one before.
func (l Layer) InContextParallel(ranks int) Layer {
	divided := make(Layer, len(l))
	for i, b := range l {
		divided[i] = b
		switch b.(type) {
		case MLP, Routed:
		default:
			if !b.Footprint(Whole).Overwrites {
				divided[i] = contextParallel{b, ranks}
			}
		}
	}
	return divided
}

// heads returns the split that is left to divide the heads.
func (c contextParallel) heads(s Split) Split {
	s.TP = shard(s.TP, c.ranks)
	return s
}

// Check implements [Block].
func (c contextParallel) Check(s Split) *input.Problem { return c.Block.Check(c.heads(s)) }

// Footprint implements [Block].
func (c contextParallel) Footprint(s Split) Footprint { return c.Block.Footprint(c.heads(s)) }

// Kernels implements [Block].
func (c contextParallel) Kernels(d *Device) Kernels {
	narrow := *d
	narrow.Split = c.heads(d.Split)
	narrow.TPGroup = d.GPU.Group(0, narrow.TP, 1)
	inner := c.Block.Kernels(&narrow)
	k := inner
	k.SmallBytes /= float64(c.ranks)
	k.ByTokens = func(tokens int) Cost {
		cost := inner.ByTokens(shard(tokens, c.ranks))
		if inner.Decode != nil && d.SequenceParallel { // the tokens are already divided as the experts take them
			before, after := d.AroundExperts(tokens)
			cost.Links += d.allReduce(tokens) - before - after
		}
		return cost
	}
	if inner.Decode == nil {
		return k
	}
	k.Decode = func(b *Batch) (work, links units.Micros) { // one token cannot be divided, so every rank repeats it
		tokens := b.Decodes * b.Width
		all, counted := inner.ByTokens(tokens), inner.ByTokens(shard(tokens, c.ranks))
		work, links = inner.Decode(b)
		return work + all.Work() - counted.Work(), links + all.Links - counted.Links
	}
	k.Prefill = func(b *Batch) units.Micros { // zigzag or interleaved, every rank has as many query-key pairs
		own := b.Part(c.ranks)
		own.Chunks, own.PastTokens = b.Chunks, b.PastTokens+b.PromptTokens-own.PromptTokens
		return inner.Prefill(&own)
	}
	f, group := c.Footprint(d.Split), d.GPU.Group(0, c.ranks, narrow.TP)
	k.Launches++
	// Every rank keeps the whole cache, so it needs all that a token writes: with compressed attention, the values to be pooled too.
	written := max(f.TokenBytes+f.WindowBytes, f.StepBytes)
	k.PrefillLinks = func(b *Batch) units.Micros { return d.Fabric.AllGather(group, float64(b.PromptTokens)*written) }
	return k
}
