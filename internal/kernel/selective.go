package kernel

import (
	"math"

	"moesim/internal/fitted"
	"moesim/units"
)

// Reads counts the cache entries that a batch's queries use: summed over the
// sequences in decode, and over the queries in prefill.
type Reads struct {
	Attended float64 // entries that attention reads, a window's among them
	Scored   float64 // index keys, or 0 without an indexer
	Longest  float64 // in prefill, the most index keys that any query scores
}

// A SelectiveShape is one GPU's heads in attention that reads a part of its cache.
type SelectiveShape struct {
	Heads, KVHeads, HeadDim int
	IndexHeads, IndexDim    int // 0 without an indexer
}

// Selective is everything in such a block but its projections: norms, rotations,
// cache writes, any compressor, the indexer with its top-k, and attention.
type Selective struct{ decode, prefill selection }

// A selection is one phase of a [Selective].
type selection struct {
	floorUS, tokenUS float64
	entryUS, walkUS  float64 // for an entry that a query attends to: on the whole GPU, and in series
	scores           IndexScores
	topK             TopK
}

// time leaves out what scores and topK cost for a call and for a query, as the block's own terms include it.
func (k *selection) time(queries, attended, keys, pairs, longest float64) units.Micros {
	if queries <= 0 {
		return 0
	}
	attention := smoothMax2(attended*k.entryUS, attended/queries*k.walkUS)
	index := k.scores.work(keys, pairs, longest) + k.topK.work(pairs, longest)
	return units.Micros(k.floorUS + queries*k.tokenUS + attention + index)
}

// Decode returns the time for a few new tokens of each sequence. They share
// one read of the index keys, but each has its own entries to attend to.
func (k *Selective) Decode(sequences, queriesEach int, r Reads) units.Micros {
	b, q := float64(sequences), float64(queriesEach)
	return k.decode.time(b*q, q*r.Attended, r.Scored, q*r.Scored, r.Scored/b)
}

// Prefill returns the time for the new tokens of some prompts.
func (k *Selective) Prefill(newTokens int, r Reads) units.Micros {
	return k.prefill.time(float64(newTokens), r.Attended, r.Longest, r.Scored, r.Longest)
}

// IndexScoresFormula lists the coefficients of [IndexScores].
var IndexScoresFormula = &fitted.Formula{Name: "index-scores", Variants: noVariants, Terms: []fitted.Term{
	fitted.Cost("floor", 5),
	{Name: "memory", Typical: 0.7, Min: 0.01, Max: 0.85}, // bounded, as the measured keys fit the L2 cache
	fitted.Efficiency("compute", 0.4),
	fitted.Cost("block", 1), // us for an SM to start and finish one query
}}

// IndexScores is the kernel that scores a paged cache of index keys.
type IndexScores struct{ floorUS, queryUS, keyUS, pairUS, walkUS float64 }

// IndexScores returns the kernel for heads that share one FP8 key of dim elements.
func (d Device) IndexScores(heads, dim int, s Scale) IndexScores {
	c, r := d.find(IndexScoresFormula, ""), d.rates(units.FP8, s)
	floor, memory, compute, block := c[0], c[1], c[2], c[3]
	return IndexScores{
		floorUS: floor * r.Floor,
		queryUS: block / r.sms * r.Memory,
		keyUS:   float64(dim+fp32Bytes) * r.byteUS / memory,
		pairUS:  2 * float64(heads*dim) * r.flopUS(compute),
	}
}

// Time returns the time for some queries, which read these keys and make these pairs with them.
//
//	floor + block queries/S + smax2(key_bytes/(BW memory), FLOPs/(PK compute))
func (k IndexScores) Time(queries int, keys, pairs float64) units.Micros {
	if queries <= 0 {
		return 0
	}
	return units.Micros(k.floorUS + float64(queries)*k.queryUS + k.work(keys, pairs, 0))
}

func (k *IndexScores) work(keys, pairs, longest float64) float64 {
	memory, compute, walk := keys*k.keyUS, pairs*k.pairUS, longest*k.walkUS
	return math.Sqrt(memory*memory + compute*compute + walk*walk)
}

// TopKFormula lists the coefficients of [TopK].
var TopKFormula = &fitted.Formula{Name: "top-k", Variants: noVariants, Terms: []fitted.Term{
	fitted.Cost("floor", 3),
	fitted.Cost("select", 0.3), // us for an SM to pass over 1,000 scores
	fitted.Cost("walk", 0.3),   // us for 1,000 scores of one query, however few the queries are
	fitted.Cost("write", 1),    // us for an SM to write 1,000 choices
}}

// In decode, the scores of a query that has over splitScores are split among a cluster of SMs.
const (
	splitScores = 1 << 15 // where the measured time stops growing
	clusterSMs  = 8       // CUDA's largest portable cluster
)

// TopK is the kernel that keeps each query's best scores.
type TopK struct {
	floorUS, pairUS, walkUS, choiceUS float64
	splits                            bool
}

// TopK returns the kernel of decode or of prefill.
func (d Device) TopK(decode bool, s Scale) TopK {
	c, r := d.find(TopKFormula, ""), d.rates(units.BF16, s)
	floor, selection, walk, write := c[0], c[1], c[2], c[3]
	return TopK{
		floorUS:  floor * r.Floor,
		pairUS:   selection / 1000 / r.sms * r.Memory,
		walkUS:   walk / 1000 * r.Memory,
		choiceUS: write / 1000 / r.sms * r.Memory,
		splits:   decode,
	}
}

// Time returns the time to keep some of the scores, of which no query has more than longest.
//
//	floor + write kept/(1000 S) + smax2(select scores/S, walk longest)/1000
func (k TopK) Time(kept, scores, longest float64) units.Micros {
	if scores <= 0 {
		return 0
	}
	return units.Micros(k.floorUS + kept*k.choiceUS + k.work(scores, longest))
}

func (k *TopK) work(scores, longest float64) float64 {
	if k.splits && longest > splitScores {
		longest = splitScores + (longest-splitScores)/clusterSMs
	}
	return smoothMax2(scores*k.pairUS, longest*k.walkUS)
}
