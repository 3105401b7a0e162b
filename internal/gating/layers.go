package gating

import (
	"iter"
	"math/rand/v2"
	"slices"
)

// A draw of a large batch serves this many layers, if they have at least sharingExperts. Each deals
// it to its experts in another order, so their ranks' loads are as good as independent.
const (
	sharingLayers  = 4
	sharingExperts = 64
)

// Layers draw the counts of every MoE layer in one epoch. They are safe for concurrent use.
type Layers []Layer

// A Layer draws counts for its shares, hottest first, and deals them to the experts that have those shares.
type Layer struct {
	*Drawer
	order []int32
}

// Layers prepares to draw batches in which the given fraction of tokens is prefill.
// Unless it [Popularity.Mixes] two phases, what is drawn can be dealt in any epoch.
func (p *Popularity) Layers(epoch int, prefill float64) Layers {
	layers := make(Layers, len(p.shape.Layers))
	if p.Mixes(prefill) {
		byID := make([]int32, p.shape.Experts)
		for e := range byID {
			byID[e] = int32(e)
		}
		for layer, shares := range p.Shares(epoch, prefill) {
			layers[layer] = Layer{NewDrawer(shares, p.shape.TopK), byID}
		}
		return layers
	}
	for layer := range layers {
		layers[layer] = Layer{p.skewOf(layer, prefill >= 1).drawer(), p.layerOrder(epoch, layer, prefill >= 1)}
	}
	return layers
}

// Draws yields each layer's counts for one batch, before they are dealt. They overwrite scratch.
func (layers Layers) Draws(rng *rand.Rand, tokens int64, scratch []int64) iter.Seq2[int, []int64] {
	return func(yield func(int, []int64) bool) {
		for i, l := range layers {
			shared := i%sharingLayers > 0 && l.Drawer == layers[i-1].Drawer && len(l.order) >= sharingExperts && !l.routes(tokens)
			if !shared {
				l.Draw(rng, tokens, scratch)
			}
			if !yield(i, scratch) {
				return
			}
		}
	}
}

// Deal overwrites counts, which are by expert, with what a layer has drawn.
func Deal[Count int64 | uint16](l Layer, drawn []Count, counts []int64) {
	for i, n := range drawn[:len(l.order)] {
		counts[l.order[i]] = int64(n)
	}
}

// descending returns the indices of values from the largest down, ties in index order. It sorts them
// into even bins first, which for normal variables is several times faster than a general sort.
func descending(values []float64) []int32 {
	top, bottom := slices.Max(values), slices.Min(values)
	scale := float64(2*len(values)-1) / max(top-bottom, negligible)
	starts, order := make([]int32, 2*len(values)+1), make([]int32, len(values))
	for _, v := range values {
		starts[int((top-v)*scale)+1]++
	}
	for bin := 1; bin < len(starts); bin++ {
		starts[bin] += starts[bin-1]
	}
	for i, v := range values {
		bin := int((top - v) * scale)
		order[starts[bin]] = int32(i)
		starts[bin]++
	}
	for i, e := range order {
		for ; i > 0 && values[order[i-1]] < values[e]; i-- {
			order[i] = order[i-1]
		}
		order[i] = e
	}
	return order
}
