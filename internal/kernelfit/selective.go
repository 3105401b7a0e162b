package kernelfit

import (
	"strings"

	"moesim/internal/block"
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

// gemms returns the time of a block's projections, as a simulation counts them.
func (s step) gemms(b block.Block, tp int) func(*kernel.Table) units.Micros {
	return func(t *kernel.Table) units.Micros {
		d := block.Device{Device: s.on.device(t)}
		us, _ := d.GEMMs(asFitted, b.Footprint(block.Split{TP: tp, DCP: 1}).Matrices...).Time(s.tokens())
		return us
	}
}

// indexedRatio is the compression of those of DeepSeek-V4's layers that have an indexer.
const indexedRatio = 4

// readCompressed returns the block that a row of DeepSeek-V4 names, with the sizes of its config.json.
func readCompressed(r *row) (block.Compressed, bool) {
	b := block.Compressed{HeadDim: 512, OutputRank: 1024, Window: 128, Ratio: r.size("compress_ratio")}
	switch model := r.text("model"); {
	case strings.Contains(model, "deepseek-v4-pro"):
		b.Hidden, b.Heads, b.QueryRank, b.OutputGroups, b.TopK = 7168, 128, 1536, 16, 1024
	case strings.Contains(model, "deepseek-v4-flash"):
		b.Hidden, b.Heads, b.QueryRank, b.OutputGroups, b.TopK = 4096, 64, 1024, 8, 512
	default:
		return b, false
	}
	if b.Ratio == indexedRatio {
		b.IndexHeads, b.IndexDim = 64, indexDim
	} else {
		b.TopK = 0
	}
	return b, true
}

// tiedScores reports whether a row's decode met equal scores, which dummy weights give.
// The top-k of SGLang and TensorRT-LLM then takes up to 20 times as long.
func (s step) tiedScores(b block.Compressed) bool {
	return s.on.engine != "vllm" && b.TopK > 0 && s.past > b.TopK*b.Ratio
}

func readCompressedBlock(r *row) {
	b, known := readCompressed(r)
	weights, ok := r.weights("weight_dtype")
	s, heads, kv, decode := readStep(r), r.size("q_heads"), r.cache(), r.text("phase") == "decode"
	if !known || !ok || b.Heads%heads != 0 || decode && s.tiedScores(b) {
		return
	}
	b.Input, b.Output = weights, weights
	shape := kernel.SelectiveShape{
		Heads: heads, KVHeads: 1, HeadDim: b.HeadDim, IndexHeads: b.IndexHeads, IndexDim: b.IndexDim,
	}
	ratio := float64(b.Ratio)
	reads := kernel.Reads{Attended: s.pairs(b.Window) + s.pairs(b.TopK*b.Ratio)/ratio}
	if b.TopK > 0 {
		reads.Scored, reads.Longest = s.pairs(0)/ratio, float64(s.context())/ratio
	}
	f, deployed := kernel.CompressedPrefillFormula, s.tokens() >= 256 && s.tokens() <= 32768 && s.context() >= 256
	if decode {
		f, deployed = kernel.CompressedDecodeFormula, s.past >= 512 && s.batch <= 512
	}
	r.add(f, "", sample{
		shape: [4]int{b.Hidden, heads}, deployed: deployed, rest: s.gemms(b, b.Heads/heads),
		standby: weights == units.BF16, // no checkpoint is
		predict: func(t trial) units.Micros {
			return s.time(s.on.device(t.kernels).CompressedAttention(kv, shape, asFitted), decode, reads)
		},
	})
}

// readIndexerPart keeps DeepSeek-V4's scoring and top-k. It leaves out SGLang's scoring,
// whose sequences share one cache, top-k over equal scores, and contexts that are selected whole.
func readIndexerPart(r *row) {
	b, known := readCompressed(r)
	s, ratio := readStep(r), float64(b.Ratio)
	pairs, longest := s.pairs(0)/ratio, float64(s.context())/ratio
	x := sample{shape: [4]int{s.batch}, deployed: s.tokens() <= 32768 && s.context() >= 8192}
	switch op := r.text("op"); {
	case !known, b.TopK == 0, longest <= float64(b.TopK):
	case op == "index_scores" && r.on.engine != "sglang":
		x.predict = func(t trial) units.Micros {
			k := s.on.device(t.kernels).IndexScores(b.IndexHeads, b.IndexDim, asFitted)
			return k.Time(s.tokens(), float64(s.batch)*longest, pairs)
		}
		r.add(kernel.IndexScoresFormula, "", x)
	case op == "top_k" && r.text("scores") != "flat":
		decode, kept := strings.HasSuffix(r.text("kernel"), "v2"), s.pairs(b.TopK*b.Ratio)/ratio
		x.predict = func(t trial) units.Micros {
			return s.on.device(t.kernels).TopK(decode, asFitted).Time(kept, pairs, longest)
		}
		r.add(kernel.TopKFormula, "", x)
	}
}

// miniMaxM3 returns that model's sparse block, with the sizes of its config.json.
func miniMaxM3(weights, kv units.Precision) block.SparseGQA {
	return block.SparseGQA{
		GQA:        block.GQA{Hidden: 6144, Heads: 64, KVHeads: 4, HeadDim: 128, Input: weights, Output: weights, KV: kv},
		IndexHeads: 4, IndexDim: indexDim, TopK: 2048,
	}
}

// readBlockSparseBlock leaves out the rows that may show the host. Of the eager ones
// it keeps SGLang's large steps; TensorRT-LLM's vary tenfold between neighbours.
func readBlockSparseBlock(r *row) {
	weights, ok := r.weights("weight_dtype")
	s, kv, heads, kvHeads := readStep(r), r.cache(), r.size("q_heads"), r.size("kv_heads")
	b, decode := miniMaxM3(weights, kv), r.text("phase") == "decode"
	large := !decode && r.on.engine == "sglang" && (s.tokens() >= 8192 || s.past >= 1<<18 && s.fresh >= 256)
	if !ok || b.Heads%heads != 0 || r.text("timing") != "graph" && !large {
		return
	}
	shape := kernel.SelectiveShape{
		Heads: heads, KVHeads: kvHeads, HeadDim: b.HeadDim, IndexHeads: kvHeads, IndexDim: indexDim,
	}
	reads := kernel.Reads{Attended: s.pairs(b.TopK), Scored: s.pairs(0), Longest: float64(s.context())}
	f, deployed := kernel.BlockSparsePrefillFormula, s.tokens() <= 32768 && s.context() >= 256
	if decode {
		f, deployed = kernel.BlockSparseDecodeFormula, s.past >= 511 && s.batch <= 512
	}
	r.add(f, string(kv), sample{
		shape: [4]int{heads}, deployed: deployed, rest: s.gemms(b, b.Heads/heads),
		predict: func(t trial) units.Micros {
			return s.time(s.on.device(t.kernels).BlockSparseAttention(kv, shape, asFitted), decode, reads)
		},
	})
}
