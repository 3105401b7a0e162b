package step

import (
	"moesim/internal/calibration"
	"moesim/internal/kernel"
	"moesim/internal/layout"
	"moesim/model"
	"moesim/topology"
	"moesim/units"
)

// attention holds the kernels between a layer's projections.
type attention struct {
	decode interface {
		Time(sequences, queriesEach int, totalContext float64) units.Micros
	}
	prefill interface {
		Time(sequences, newTokens int, pairs float64, longestSpan int) units.Micros
	}
	expand        gemms // latent attention rebuilds the keys and values of earlier chunks
	linear        kernel.LinearAttention
	indexer       kernel.Indexer
	sparsePrefill kernel.SparsePrefill

	dcpGroup   topology.Group
	queryBytes float64 // one token's queries, over the heads of a DCP group
}

func newAttention(d kernel.Device, plan *layout.Plan, terms *calibration.Terms, dense kernel.Scale) attention {
	m := &plan.Model
	decode := kernel.Scale{Floor: terms.KernelFloor, Memory: terms.DecodeAttention, Compute: terms.DecodeAttention}
	prefill := kernel.Scale{Floor: terms.KernelFloor, Memory: terms.PrefillAttention, Compute: terms.PrefillAttention}
	heads := m.Heads / plan.TP
	decodeHeads := heads * plan.DCP // a DCP rank runs its group's queries against its part of the cache
	a := attention{dcpGroup: plan.GPU.Group(0, plan.DCP, 1)}
	if m.Latent() {
		latent := m.KVRank + m.RopeDim
		a.decode = d.LatentDecode(m.KV, decodeHeads, latent, m.KVRank, decode)
		a.prefill = d.LatentPrefill(m.KV, heads, m.HeadDim+m.RopeDim, m.ValueDim, prefill)
		a.expand = newGEMMs(d, dense, model.Matrix{In: m.KVRank, Out: heads * (m.HeadDim + m.ValueDim), Precision: units.BF16})
		a.queryBytes = float64(activationBytes * decodeHeads * latent)
	} else {
		kvHeads := max(1, m.KVHeads/plan.TP)
		a.decode = d.DecodeAttention(m.KV, decodeHeads, kvHeads, m.HeadDim, decode)
		a.prefill = d.PrefillAttention(m.KV, heads, kvHeads, m.HeadDim, m.HeadDim, prefill)
		a.queryBytes = float64(activationBytes * decodeHeads * m.HeadDim)
	}
	if m.Sparse() {
		a.indexer = d.Indexer(m.IndexHeads, m.IndexDim, decode)
		a.sparsePrefill = d.SparsePrefill(m.KV, heads, m.KVRank+m.RopeDim, m.KVRank, prefill)
	}
	if m.LinearValueHeads > 0 {
		a.linear = d.LinearAttention(m.LinearKeyHeads/plan.TP, units.CeilDiv(m.LinearValueHeads, plan.TP), m.LinearKeyDim, m.LinearValueDim, decode)
	}
	return a
}

// addAttention adds the time of a stage's attention kernels on a batch.
func (t *Timer) addAttention(s *layout.Stage, b *model.Batch, c *cost) {
	for kind, count := range s.Attention {
		if count == 0 {
			continue
		}
		layers := units.Micros(count)
		if b.Decodes > 0 {
			work, links := t.decodeAttention(model.Attention(kind), b)
			c.attention += layers * work
			c.links += layers * links
		}
		if b.Chunks > 0 {
			work := layers * t.prefillAttention(model.Attention(kind), b)
			c.attention += work
			c.computeBound += work
		}
	}
}

func (t *Timer) decodeAttention(kind model.Attention, b *model.Batch) (work, links units.Micros) {
	a := &t.attention
	if kind == model.Linear {
		return a.linear.Decode(b.Decodes * b.Width), 0
	}
	share, context := 1/float64(t.plan.DCP), b.Context
	if t.model.IndexTopK > 0 {
		work = a.indexer.Decode(b.Decodes, b.Width, share*float64(b.Context))
	}
	if t.model.IndexTopK > 0 || kind == model.Local {
		context = b.LocalContext
	}
	if t.plan.DCP > 1 {
		bytes := float64(b.Decodes*b.Width) * a.queryBytes
		links = t.fabric.AllGather(a.dcpGroup, bytes) + t.fabric.ReduceScatter(a.dcpGroup, bytes)
	}
	return work + a.decode.Time(b.Decodes, b.Width, share*float64(context)), links
}

func (t *Timer) prefillAttention(kind model.Attention, b *model.Batch) units.Micros {
	a := &t.attention
	switch {
	case kind == model.Linear:
		return a.linear.Prefill(b.Chunks, b.PromptTokens)
	case kind == model.Local:
		return a.prefill.Time(b.Chunks, b.PromptTokens, b.LocalPairs, min(b.Longest, t.model.Window))
	case t.model.IndexTopK > 0 && b.Longest > t.model.IndexTopK: // shorter prompts select every key, and run dense
		return a.indexer.Prefill(b.PromptTokens, b.Pairs) + a.sparsePrefill.Time(b.PromptTokens, b.LocalPairs)
	}
	work := a.prefill.Time(b.Chunks, b.PromptTokens, b.Pairs, b.Longest)
	if b.PastTokens > 0 {
		work += a.expand.time(b.PastTokens, 1, &cost{})
	}
	return work
}
