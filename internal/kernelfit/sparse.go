package kernelfit

import (
	"strings"

	"moesim/internal/kernel"
	"moesim/units"
)

const (
	indexDim  = 128
	indexTopK = 2048
	ropeDim   = latentDim - latentValueDim
)

// sparseGeometry is a model's attention block, from its config.json.
type sparseGeometry struct {
	model                                       string
	hidden, queryRank, keyDim, vDim, indexHeads int
}

var sparseGeometries = []sparseGeometry{
	{"deepseek-v3.2", 7168, 1536, 128, 128, 64},
	{"glm-5", 6144, 2048, 192, 256, 32},
}

// A sparseBlock is a timed attention block: projections, indexer and attention.
type sparseBlock struct {
	sparseGeometry
	step
	weights, kv units.Precision
	heads       int
	indexed     bool
}

// readSparseBlock uses SGLang's rows alone. Only they time the block with and
// without its indexer, and the others' floors are two to four times theirs.
func readSparseBlock(r *row) {
	weights, ok := r.weights("weight_dtype")
	b := sparseBlock{
		step: readStep(r), weights: weights, kv: r.cache(), indexed: r.count("skip_indexer") == 0,
		heads: r.size("q_heads"),
	}
	for _, g := range sparseGeometries {
		if strings.Contains(r.text("model"), g.model) {
			b.sparseGeometry = g
		}
	}
	if !ok || b.model == "" || r.on.engine != "sglang" || strings.Contains(r.text("kernel"), "dense") {
		return
	}
	if r.text("phase") == "decode" {
		b.addDecode(r)
	} else {
		b.addPrefill(r)
	}
}

// addDecode finds the indexer in the difference between a block with it and
// the same block without. Batches over 256 were not timed in a graph.
func (b sparseBlock) addDecode(r *row) {
	either := b
	either.indexed = false
	withUS, withoutUS, ok := r.meet(either, b.indexed)
	if !ok || b.batch > 256 {
		return
	}
	r.latencyUS = withUS
	r.add(kernel.IndexerDecodeFormula, "", sample{
		shape:    [4]int{b.heads, b.batch},
		deployed: b.past >= 512 && b.past <= 131072,
		rest:     func(t *kernel.Table) units.Micros { return units.Micros(withoutUS) + b.indexerProjections(t) },
		predict:  func(t trial) units.Micros { return b.indexer(t.kernels).Decode(b.batch, 1, b.pairs(0)) },
	})
}

// addPrefill keeps steps of the size that engines schedule. They are timed
// eagerly, so smaller ones show only the host. Blocks without an indexer are
// kept at short contexts alone: at long ones some are slower than with it.
func (b sparseBlock) addPrefill(r *row) {
	s := sample{shape: [4]int{b.heads, b.batch}, deployed: b.past <= 131072}
	switch {
	case b.tokens() < 4096:
	case b.indexed && b.batch <= 32:
		s.rest = func(t *kernel.Table) units.Micros {
			return b.projections(t) + b.indexerProjections(t) + b.prefillAttention(t)
		}
		s.predict = func(t trial) units.Micros { return b.indexer(t.kernels).Prefill(b.tokens(), b.pairs(0)) }
		r.add(kernel.IndexerPrefillFormula, "", s)
	case !b.indexed && b.past <= 8192:
		s.rest = b.projections
		s.predict = func(t trial) units.Micros { return b.prefillAttention(t.kernels) }
		r.add(kernel.SparsePrefillFormula, string(b.kv), s)
	}
}

func (b sparseBlock) indexer(t *kernel.Table) kernel.Indexer {
	return b.on.device(t).Indexer(b.indexHeads, indexDim, asFitted)
}

func (b sparseBlock) prefillAttention(t *kernel.Table) units.Micros {
	return b.on.device(t).SparsePrefill(b.kv, b.heads, latentDim, latentValueDim, asFitted).Time(b.tokens(), b.pairs(indexTopK))
}

// projections returns the time of the block's GEMMs. The two that absorb keys
// and values into the latent are batched over heads, in 16 bits.
func (b sparseBlock) projections(t *kernel.Table) units.Micros {
	d, m := b.on.device(t), b.tokens()
	own, wide := d.GEMM(b.weights, asFitted), d.GEMM(units.BF16, asFitted)
	return own.Time(m, b.queryRank+latentDim, b.hidden) +
		own.Time(m, b.heads*(b.keyDim+ropeDim), b.queryRank) +
		wide.Time(m, b.heads*latentValueDim, b.keyDim) +
		wide.Time(m, b.heads*b.vDim, latentValueDim) +
		own.Time(m, b.hidden, b.heads*b.vDim)
}

func (b sparseBlock) indexerProjections(t *kernel.Table) units.Micros {
	d, m := b.on.device(t), b.tokens()
	return d.GEMM(b.weights, asFitted).Time(m, b.indexHeads*indexDim, b.queryRank) +
		d.GEMM(units.BF16, asFitted).Time(m, indexDim+b.indexHeads, b.hidden)
}
