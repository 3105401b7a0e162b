package gating

import (
	"cmp"
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync"
	"time"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mathext"

	"moesim/input"
	"moesim/internal/order"
	"moesim/internal/recording"
	"moesim/skew"
)

// epochsPerDrift is the number of steps in which popularity covers one drift time.
const epochsPerDrift = 4

// Popularity is each expert's share of the assignments, by layer, time and
// phase. It is safe for concurrent use.
//
// Each layer has fixed sorted shares, dealt to its experts in order of their
// latent score, a standard normal variable. Clustering, drift, a shift and the phase
// all act on the latent, so they move the hot experts and keep the skew's size.
type Popularity struct {
	config  skew.Config
	shape   Shape
	seed    uint64
	cluster float64
	scores  []float64 // the typical normal order statistics, largest first

	decode, prefill []layerSkew // prefill is nil unless it has a recording of its own
	notes           []string
}

// A layerSkew is one layer's popularity at the start of a run.
type layerSkew struct {
	sorted []float64      // shares, hottest first
	order  []int          // the expert that has each of them; nil if the seed decides
	tuples []int32        // k experts for each token of a log to replay
	drawer func() *Drawer // for the sorted shares
}

// newLayerSkew turns weights, hottest first, into shares.
func (p *Popularity) newLayerSkew(weights []float64) layerSkew {
	toShares(weights, cmp.Or(p.config.Strength, 1), p.shape.TopK)
	return layerSkew{sorted: weights, drawer: sync.OnceValue(func() *Drawer { return NewDrawer(weights, p.shape.TopK) })}
}

// New checks a configuration against a model. It opens no file: recorded is what [Read]
// returned for the same files and shape, and may be nil if the configuration names none.
func New(c skew.Config, recorded *Recordings, s Shape, seed uint64) (*Popularity, error) {
	if err := c.Validate(); err != nil {
		return nil, err
	}
	p := &Popularity{config: c, shape: s, seed: seed}
	if len(s.Layers) == 0 {
		if c.GivesShares() || !reflect.DeepEqual(c, skew.Config{Kind: c.Kind, Loads: c.Loads}) {
			return nil, input.Problemf("skew", "the model has no MoE layers").Try("remove the skew settings")
		}
		return p, nil
	}
	if err := s.validate(); err != nil {
		return nil, err
	}
	p.cluster = c.Cluster
	if cmp.Or(c.Kind, "model") == "model" && !c.GivesShares() {
		p.cluster = cmp.Or(c.Cluster, s.Cluster)
	}
	p.scores = make([]float64, s.Experts)
	for i := range p.scores {
		p.scores[i] = mathext.NormalQuantile(orderQuantile(i, s.Experts))
	}

	recorded = cmp.Or(recorded, &Recordings{})
	p.notes = recorded.Notes
	var gateErr, decodeErr, prefillErr error
	if c.Routing == "scores" {
		_, gateErr = newGate(s)
	}
	p.decode, decodeErr = p.decodeSkew(recorded)
	if c.PrefillFile != "" {
		p.prefill, prefillErr = p.recorded("skew.prefill_file", c.PrefillFile, recorded.prefill)
	}
	if err := errors.Join(gateErr, decodeErr, prefillErr); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Popularity) decodeSkew(recorded *Recordings) ([]layerSkew, error) {
	c, s := p.config, p.shape
	switch {
	case c.File != "":
		return p.recorded("skew.file", c.File, recorded.decode)
	case len(c.Loads) > 0:
		if err := recording.CheckCounts(c.Loads, s.Experts, s.TopK); err != nil {
			return nil, input.Problemf("skew.loads", "%v", err)
		}
		return []layerSkew{p.counted(c.Loads)}, nil
	}
	gated := []layerSkew{p.newLayerSkew(profile(c, s))}
	if s.HashLayers == 0 || cmp.Or(c.Kind, "model") != "model" {
		return gated, nil
	}
	layers, hashed := slices.Repeat(gated, len(s.Layers)), p.newLayerSkew(hashedProfile(s))
	for i := range min(s.HashLayers, len(layers)) {
		layers[i] = hashed
	}
	return layers, nil
}

func (p *Popularity) recorded(key, path string, layers []recording.Layer) ([]layerSkew, error) {
	if len(layers) == 0 {
		return nil, input.Problemf(key, "the file has not been read").At(path, 0).Try("name it in a scenario, and resolve that")
	}
	skews := make([]layerSkew, len(layers))
	for i, l := range layers {
		skews[i] = p.counted(l.Counts)
		if !p.replays() {
			continue
		}
		if l.Tuples == nil {
			return nil, input.Problemf(key, "found counts, expected a per-token log to replay").
				At(path, 0).Try(`set routing = "shares"`)
		}
		skews[i].tuples = l.Tuples
	}
	return skews, nil
}

func (p *Popularity) counted(counts []float64) layerSkew {
	hottest, weights := order.Descending(counts), make([]float64, len(counts))
	for i, e := range hottest {
		weights[i] = counts[e]
	}
	l := p.newLayerSkew(weights)
	l.order = hottest
	return l
}

// Notes name what was ignored in the recordings.
func (p *Popularity) Notes() []string { return p.notes }

// Phased reports whether prefill and decode tokens have different shares.
func (p *Popularity) Phased() bool { return p.prefill != nil || p.config.PhaseShift > 0 }

// Mixes reports whether a batch with the given fraction of prefill tokens has the shares of two phases.
func (p *Popularity) Mixes(prefill float64) bool { return p.Phased() && prefill > 0 && prefill < 1 }

// replays reports whether a [Router] gives a per-token log's own choices.
func (p *Popularity) replays() bool { return p.config.Routing == "replay" }

// Epoch numbers the stretches of time in which the shares stay the same. It
// starts at 0 and never falls.
func (p *Popularity) Epoch(t time.Duration) int {
	epoch := p.tick(t)
	if at := p.config.ShiftAt.Std(); at > 0 && t >= at {
		epoch++
	}
	return epoch
}

// EpochEnd returns when the epoch after that of a time begins, or the greatest time if none does.
func (p *Popularity) EpochEnd(t time.Duration) time.Duration {
	end := time.Duration(math.MaxInt64)
	if p.config.Drift > 0 {
		end = time.Duration(p.tick(t)+1) * (p.config.Drift.Std() / epochsPerDrift)
	}
	if at := p.config.ShiftAt.Std(); at > t {
		end = min(end, at)
	}
	return end
}

// tick counts the steps that drift has taken by time t.
func (p *Popularity) tick(t time.Duration) int {
	if p.config.Drift == 0 {
		return 0
	}
	return int(t / (p.config.Drift.Std() / epochsPerDrift))
}

// Shares returns each expert's share of its layer's assignments, as
// [layer][expert], for a batch in which the given fraction of tokens is prefill.
// Every call computes them afresh, at the same cost for any epoch.
func (p *Popularity) Shares(epoch int, prefill float64) [][]float64 {
	shares := make([][]float64, len(p.shape.Layers))
	for layer := range shares {
		shares[layer] = p.layerShares(epoch, layer, prefill >= 1)
		if p.Mixes(prefill) {
			floats.Scale(1-prefill, shares[layer])
			floats.AddScaled(shares[layer], prefill, p.layerShares(epoch, layer, true))
		}
	}
	return shares
}

// skewOf repeats the layers in order when there are fewer than the model has.
func (p *Popularity) skewOf(layer int, prefill bool) layerSkew {
	if prefill && p.prefill != nil {
		return p.prefill[layer%len(p.prefill)]
	}
	return p.decode[layer%len(p.decode)]
}

func (p *Popularity) layerShares(epoch, layer int, prefill bool) []float64 {
	sorted := p.skewOf(layer, prefill).sorted
	shares := make([]float64, len(sorted))
	for i, e := range p.layerOrder(epoch, layer, prefill) {
		shares[e] = sorted[i]
	}
	return shares
}

// layerOrder returns a layer's experts, hottest first.
func (p *Popularity) layerOrder(epoch, layer int, prefill bool) []int32 {
	l := p.skewOf(layer, prefill)
	latent := p.latent(l, epoch, layer)
	if prefill && p.config.PhaseShift > 0 {
		blend(latent, 1-p.config.PhaseShift, p.noise(layer, prefillRegime, 0))
	}
	if l.order == nil && p.cluster > 0 {
		blend(latent, math.Sqrt(1-p.cluster*p.cluster), p.scores)
	}
	return descending(latent)
}

// Each regime has random latents of its own.
const (
	firstRegime = iota
	shiftedRegime
	prefillRegime
)

// latent draws independent latents one drift time apart, and turns from each to
// the next through a quarter circle, which keeps the variance at 1.
func (p *Popularity) latent(l layerSkew, epoch, layer int) []float64 {
	regime, tick := firstRegime, epoch
	if at := p.config.ShiftAt.Std(); at > 0 && epoch > p.tick(at) {
		regime, tick = shiftedRegime, epoch-1
	}
	frame, step := tick/epochsPerDrift, tick%epochsPerDrift
	latent := p.noise(layer, regime, frame)
	if regime == firstRegime && frame == 0 {
		for i, e := range l.order {
			latent[e] = p.scores[i]
		}
	}
	if step > 0 {
		blend(latent, math.Cos(math.Pi/2*float64(step)/epochsPerDrift), p.noise(layer, regime, frame+1))
	}
	return latent
}

func (p *Popularity) noise(layer, regime, frame int) []float64 {
	source := newStream(p.seed, uint64(layer), uint64(regime), uint64(frame))
	rng := rand.New(&source)
	z := make([]float64, p.shape.Experts)
	for e := range z {
		z[e] = rng.NormFloat64()
	}
	return z
}

// blend mixes other into x, so that x keeps its unit variance and has the given
// correlation with what it was.
func blend(x []float64, correlation float64, other []float64) {
	floats.Scale(correlation, x)
	floats.AddScaled(x, math.Sqrt(1-correlation*correlation), other)
}
