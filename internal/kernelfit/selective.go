package kernelfit

import (
	"strings"

	"moesim/internal/kernel"
	"moesim/units"
)

// A step is the equal sequences that an attention block, or a kernel of one, was given.
type step struct {
	on                 target
	batch, fresh, past int
}

func readStep(r *row) step {
	return step{r.on, r.size("batch"), r.size("new_tokens"), r.count("past_tokens")}
}

func (s step) tokens() int  { return s.batch * s.fresh }
func (s step) context() int { return s.past + s.fresh }

// pairs counts the new tokens' query-key pairs, with at most limit for a query.
func (s step) pairs(limit int) float64 {
	return float64(s.batch) * (causalPairs(s.context(), limit) - causalPairs(s.past, limit))
}

// time returns what a block's kernels take for the step.
func (s step) time(k *kernel.Selective, decode bool, reads kernel.Reads) units.Micros {
	if decode {
		return k.Decode(s.batch, 1, reads)
	}
	return k.Prefill(s.tokens(), reads)
}

// DeepSeek-V4's sizes that its models share.
const (
	compressedDim        = 512
	compressedWindow     = 128
	compressedIndexHeads = 64
	indexedRatio         = 4 // layers of this ratio have an indexer
	outputRank           = 1024
	headsPerGroup        = 8
)

// compressedGeometry is a model's attention block, from its config.json.
type compressedGeometry struct {
	model                   string
	hidden, queryRank, topK int
}

var compressedGeometries = []compressedGeometry{
	{"deepseek-v4-pro", 7168, 1536, 1024},
	{"deepseek-v4-flash", 4096, 1024, 512},
}

func readCompressedGeometry(r *row) (compressedGeometry, bool) {
	for _, g := range compressedGeometries {
		if strings.Contains(r.text("model"), g.model) {
			return g, true
		}
	}
	return compressedGeometry{}, false
}

// A compressedBlock is a timed block: projections, compressor, any indexer, and attention.
type compressedBlock struct {
	compressedGeometry
	step
	weights      units.Precision
	heads, ratio int
}

// readCompressedBlock leaves out the decode rows of SGLang and TensorRT-LLM that
// have more entries than are selected. Dummy weights give equal scores, on
// which their top-k takes up to 20 times as long.
func readCompressedBlock(r *row) {
	g, known := readCompressedGeometry(r)
	weights, ok := r.weights("weight_dtype")
	b := compressedBlock{g, readStep(r), weights, r.size("q_heads"), r.size("compress_ratio")}
	kv, decode := r.cache(), r.text("phase") == "decode"
	shape := kernel.SelectiveShape{Heads: b.heads, KVHeads: 1, HeadDim: compressedDim}
	ratio := float64(b.ratio)
	reads := kernel.Reads{Attended: b.pairs(compressedWindow) + b.pairs(0)/ratio}
	if b.ratio == indexedRatio {
		shape.IndexHeads, shape.IndexDim = compressedIndexHeads, indexDim
		reads = kernel.Reads{
			Attended: b.pairs(compressedWindow) + b.pairs(b.topK*b.ratio)/ratio,
			Scored:   b.pairs(0) / ratio, Longest: float64(b.context()) / ratio,
		}
	}
	tied := decode && r.on.engine != "vllm" && reads.Longest > float64(b.topK+1)
	if !known || !ok || tied {
		return
	}
	f, deployed := kernel.CompressedPrefillFormula, b.tokens() >= 256 && b.tokens() <= 32768 && b.context() >= 256
	if decode {
		f, deployed = kernel.CompressedDecodeFormula, b.past >= 512 && b.batch <= 512
	}
	r.add(f, "", sample{
		shape: [4]int{b.hidden, b.heads}, deployed: deployed, rest: b.projections,
		standby: weights == units.BF16, // no checkpoint is
		predict: func(t trial) units.Micros {
			return b.time(b.on.device(t.kernels).CompressedAttention(kv, shape, asFitted), decode, reads)
		},
	})
}

// projections returns the time of the block's GEMMs.
func (b compressedBlock) projections(t *kernel.Table) units.Micros {
	d, m := b.on.device(t), b.tokens()
	own, groups := d.GEMM(b.weights, asFitted), units.CeilDiv(b.heads, headsPerGroup)
	us := own.Time(m, b.queryRank+compressedDim, b.hidden) +
		own.Time(m, b.heads*compressedDim, b.queryRank) +
		own.Time(m, groups*outputRank, headsPerGroup*compressedDim) +
		own.Time(m, b.hidden, groups*outputRank)
	wide := d.GEMM(units.BF16, asFitted)
	if b.ratio != indexedRatio {
		return us + wide.Time(m, 2*compressedDim, b.hidden)
	}
	return us + wide.Time(m, 4*compressedDim+4*indexDim+compressedIndexHeads, b.hidden) +
		own.Time(m, compressedIndexHeads*indexDim, b.queryRank)
}

// readIndexerPart keeps DeepSeek-V4's scoring and top-k. It leaves out SGLang's scoring,
// whose sequences share one cache, top-k over equal scores, and contexts that are selected whole.
func readIndexerPart(r *row) {
	g, known := readCompressedGeometry(r)
	s, ratio := readStep(r), float64(r.size("compress_ratio"))
	pairs, longest := s.pairs(0)/ratio, float64(s.context())/ratio
	x := sample{shape: [4]int{s.batch}, deployed: s.tokens() <= 32768 && s.context() >= 8192}
	switch op := r.text("op"); {
	case !known, longest <= float64(g.topK):
	case op == "index_scores" && r.on.engine != "sglang":
		x.predict = func(t trial) units.Micros {
			k := s.on.device(t.kernels).IndexScores(compressedIndexHeads, indexDim, asFitted)
			return k.Time(s.tokens(), float64(s.batch)*longest, pairs)
		}
		r.add(kernel.IndexScoresFormula, "", x)
	case op == "top_k" && r.text("scores") != "flat":
		decode, kept := strings.HasSuffix(r.text("kernel"), "v2"), s.pairs(g.topK*indexedRatio)/ratio
		x.predict = func(t trial) units.Micros {
			return s.on.device(t.kernels).TopK(decode, asFitted).Time(kept, pairs, longest)
		}
		r.add(kernel.TopKFormula, "", x)
	}
}

// MiniMax-M3's sizes.
const (
	blockSparseHidden = 6144
	blockSparseDim    = 128
	blockSparseTokens = 2048 // in the blocks that a query keeps
)

// readBlockSparseBlock leaves out the rows that may show the host. Of the eager ones
// it keeps SGLang's large steps; TensorRT-LLM's vary tenfold between neighbours.
func readBlockSparseBlock(r *row) {
	weights, ok := r.weights("weight_dtype")
	s, kv, heads, kvHeads := readStep(r), r.cache(), r.size("q_heads"), r.size("kv_heads")
	decode := r.text("phase") == "decode"
	large := !decode && r.on.engine == "sglang" && (s.tokens() >= 8192 || s.past >= 1<<18 && s.fresh >= 256)
	if !ok || r.text("timing") != "graph" && !large {
		return
	}
	shape := kernel.SelectiveShape{
		Heads: heads, KVHeads: kvHeads, HeadDim: blockSparseDim, IndexHeads: kvHeads, IndexDim: indexDim,
	}
	reads := kernel.Reads{Attended: s.pairs(blockSparseTokens), Scored: s.pairs(0), Longest: float64(s.context())}
	f, deployed := kernel.BlockSparsePrefillFormula, s.tokens() <= 32768 && s.context() >= 256
	if decode {
		f, deployed = kernel.BlockSparseDecodeFormula, s.past >= 511 && s.batch <= 512
	}
	r.add(f, string(kv), sample{
		shape: [4]int{heads}, deployed: deployed,
		rest: func(t *kernel.Table) units.Micros {
			gemm, inputs := s.on.device(t).GEMM(weights, asFitted), (heads+2*kvHeads)*blockSparseDim+(kvHeads+1)*indexDim
			return gemm.Time(s.tokens(), inputs, blockSparseHidden) + gemm.Time(s.tokens(), blockSparseHidden, heads*blockSparseDim)
		},
		predict: func(t trial) units.Micros {
			return s.time(s.on.device(t.kernels).BlockSparseAttention(kv, shape, asFitted), decode, reads)
		},
	})
}
