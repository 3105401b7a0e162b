package step

import (
	"time"

	"moesim/internal/layout"
	"moesim/internal/metrics"
	"moesim/units"
)

// charges are the sums that steps add to.
type charges struct {
	// Busy is each stage's time inside steps.
	Busy []units.Micros
	// Path is what the time of the steps went on.
	Path metrics.Path
	// Routing is up to date after [Forward.Settle].
	Routing RoutingTally

	pending   []metrics.Accounts // for each stage: what all its GPUs have spent
	pendingDP []metrics.Accounts // for each stage and DP rank
	undrawn   [2]int64           // decode and prefill tokens whose experts are not yet in the totals
}

func newCharges(plan *layout.Plan) *charges {
	return &charges{
		Busy: make([]units.Micros, plan.PP), pending: make([]metrics.Accounts, plan.PP), pendingDP: make([]metrics.Accounts, plan.PP*plan.DP),
	}
}

func (c *charges) reset() {
	clear(c.Busy)
	clear(c.pending)
	clear(c.pendingDP)
	c.Path, c.Routing, c.undrawn = metrics.Path{}, RoutingTally{}, [2]int64{}
}

// add adds one step's charges so many times.
func (c *charges) add(step *charges, times int) {
	n, whole := units.Micros(times), int64(times)
	for i, t := range step.Busy {
		c.Busy[i] += n * t
	}
	addAccounts(c.pending, step.pending, n)
	addAccounts(c.pendingDP, step.pendingDP, n)
	c.Path.Add(&step.Path, n)
	c.undrawn[0] += whole * step.undrawn[0]
	c.undrawn[1] += whole * step.undrawn[1]
	c.Routing.Steps += whole * step.Routing.Steps
	c.Routing.Tokens += whole * step.Routing.Tokens
	c.Routing.Imbalance += float64(times) * step.Routing.Imbalance
	c.Routing.Dropped += float64(times) * step.Routing.Dropped
}

func addAccounts(sums, each []metrics.Accounts, times units.Micros) {
	for i := range each {
		sum := &sums[i]
		for account, t := range &each[i] {
			sum[account] += times * t
		}
	}
}

// A heldStep is the charges of a step that may be repeated.
type heldStep struct {
	*charges
	uses    []placedUse
	holding bool // it is being run
}

type placedUse struct {
	use
	at int // in [ledger.uses]
}

// runHeld runs a step and keeps its charges apart as well.
func (f *Forward) runHeld(step *Step) {
	h := &f.held
	if h.charges == nil {
		h.charges = newCharges(f.plan)
	}
	h.reset()
	sums := f.charges
	f.charges, h.uses, h.holding = h.charges, h.uses[:0], true
	f.run(step)
	f.charges, h.holding = sums, false
	f.Repeat(1)
}

// Repeat charges the last step so many times more. That must have had [Step.Repeats], and
// no expert may have moved since, nor any GPU's speed have changed.
func (f *Forward) Repeat(times int) {
	f.add(f.held.charges, times)
	for _, u := range f.held.uses {
		f.addUse(u.at, u.use, float64(times))
	}
}

// SameRoutingUntil returns when the popularity of experts next changes.
func (f *Forward) SameRoutingUntil(now time.Duration) time.Duration {
	if f.experts == nil {
		return metrics.Horizon
	}
	return min(f.experts.pool.popularity.EpochEnd(now), metrics.Horizon)
}
