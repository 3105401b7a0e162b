package step

import (
	"slices"

	"moesim/internal/layout"
	"moesim/internal/metrics"
	"moesim/skew"
	"moesim/units"
)

// Routing is how tokens find their experts in a run.
type Routing struct {
	Pool           *Pool
	Placement      *skew.Placement // at the start
	CapacityFactor float64         // 0 drops nothing
	Exact          bool            // route every token, and use the pool only for drafts
	Passes         *Passes         // shared with runs of the same layout, pool and placement; may be nil
	// Rough times only some of the layers, each standing for the next few, and keeps no loads. A replica that has it cannot be settled.
	Rough bool
}

// roughLayers is the fewest layers that [Routing.Rough] times.
const roughLayers = 14

// Experts is the routing that the replicas of one layout share.
type Experts struct {
	// Loads are up to date once every replica has been through [Forward.Settle].
	Loads Loads
	// Sampled counts the experts, over all layers, of the samples that the run has needed.
	Sampled int64

	timer   *Timer
	pool    *Pool
	initial *skew.Placement
	layers  int
	stride  int          // from one layer that is timed to the next
	exact   *tokenRouter // nil when pooled
	kept    *Passes      // nil unless runs share them

	balanced balancedLayer
	scratch  *expertLayer
	drawScratch
	unplaced [][]int64 // where a pooled replica draws its totals; zero between settlings
	common   *view     // of healthy replicas with the initial placement
}

// NewExperts prepares a timer's MoE layers for one run.
func NewExperts(t *Timer, r Routing) *Experts {
	e := &Experts{
		timer: t, pool: r.Pool, initial: r.Placement, kept: r.Passes, layers: len(r.Placement.Slots), stride: 1,
		scratch: newExpertLayer(t, r.CapacityFactor),
	}
	e.drawn, e.counts = make([]int64, t.model.Experts), make([]int64, t.model.Experts)
	if r.Rough {
		e.stride = max(e.layers/roughLayers, 1)
		return e
	}
	e.unplaced = metrics.Grid[int64](e.layers, t.model.Experts)
	e.Loads = Loads{Experts: metrics.Grid[int64](e.layers, t.model.Experts), Ranks: metrics.Grid[int64](e.layers, t.plan.EP)}
	if r.Exact {
		e.exact = &tokenRouter{Experts: e, router: r.Pool.popularity.NewRouter(r.Pool.seed)}
		e.exact.stepCounts = metrics.Grid[int64](e.layers, t.model.Experts)
	}
	return e
}

// view returns the passes for a placement. gpuSlowdown is nil if no GPU is slow.
func (e *Experts) view(epoch int, placement *skew.Placement, gpuSlowdown []float64) *view {
	common := placement == e.initial && gpuSlowdown == nil
	if common && e.common != nil && e.common.epoch == epoch {
		return e.common
	}
	plan := e.timer.plan
	v := &view{Experts: e, epoch: epoch, placement: placement, slowdown: slices.Repeat([]units.Micros{1}, plan.PP*plan.EP)}
	v.laggards = slices.Repeat([]float64{float64(plan.Slices())}, len(v.slowdown))
	for gpu, factor := range gpuSlowdown {
		seat := plan.Seat(gpu)
		switch ep, factor := seat.Stage*plan.EP+seat.EP, units.Micros(factor); {
		case seat.EP == layout.None:
		case factor > v.slowdown[ep]:
			v.slowdown[ep], v.laggards[ep] = factor, 1
		case factor == v.slowdown[ep] && factor > 1:
			v.laggards[ep]++
		}
	}
	if common {
		e.common = v
	}
	return v
}
