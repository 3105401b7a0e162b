package step

import (
	"math/rand/v2"

	"moesim/internal/block"
	"moesim/internal/layout"
	"moesim/internal/metrics"
	"moesim/units"
)

// A ledger keeps a replica's accounts. A step only adds to sums that whole
// groups of ranks share; [Forward.Settle] deals them out to the GPUs.
type ledger struct {
	*charges
	// GPUs are up to date after [Forward.Settle].
	GPUs []GPUTally
	// Seen, if the caller provides it, also takes this replica's part of [Loads.Experts].
	Seen [][]int64

	uses []use // for each pass of the view, and stage
	held heldStep

	unplaced [][]int64 // assignments that exact routing has made since the last settling
	totals   *rand.Rand

	settledSteps int64
}

// GPUTally is what one GPU has done. Its waits and time without work are not
// recorded, since they are what remains.
type GPUTally struct {
	Time        metrics.Accounts
	Assignments int64
	Last        float64 // layer-steps in which its experts finished last
}

// RoutingTally is where a replica's tokens have gone.
type RoutingTally struct {
	Steps, Tokens int64
	Imbalance     float64 // the sum over steps of [Forward.Imbalance]
	Dropped       float64 // assignments beyond the experts' capacity
	Waits         []units.Micros
}

// Loads are the assignments of all the replicas of a layout.
type Loads struct {
	Experts [][]int64 // [layer][logical expert]
	Ranks   [][]int64 // [layer][EP rank]
}

// use is how many times a pass has counted toward each account of a stage.
type use struct {
	experts, links, steps float64
}

func newLedger(plan *layout.Plan, experts *Experts, replica int) ledger {
	l := ledger{charges: newCharges(plan), GPUs: make([]GPUTally, plan.ReplicaGPUs())}
	if experts != nil {
		l.Routing.Waits, l.totals = make([]units.Micros, experts.layers), experts.pool.stream(replica)
		l.unplaced = experts.unplaced
		if experts.exact != nil {
			l.unplaced = metrics.Grid[int64](experts.layers, plan.Model.Experts)
		}
	}
	return l
}

func (l *ledger) chargeLocal(group int, c *block.Cost, padding units.Micros) {
	a := &l.pendingDP[group]
	a[metrics.Attention] += c.Attention
	a[metrics.Experts] += c.MLP + c.Shared
	a[metrics.Communication] += c.Links
	a[metrics.Padding] += padding
}

// chargeExperts records a stage's MoE layers: the times that all ranks share,
// and the use of each pass. exposed scales the passes' communication.
func (f *Forward) chargeExperts(w *stageWork, overhead, padding, links units.Micros, exposed float64) {
	a := &f.pending[w.stage]
	a[metrics.Experts] += overhead
	a[metrics.Padding] += padding
	a[metrics.Communication] += links
	for _, d := range f.draws {
		u := use{experts: d.weight * w.routed * w.expertScale, links: d.weight * w.routed * exposed}
		if !w.draft {
			u.steps = d.weight
		}
		switch at := d.id*f.plan.PP + w.stage; {
		case f.Exact() && !w.redrawn:
			f.settlePass(d.pass, w.stage, u)
		case f.held.holding:
			f.held.uses = append(f.held.uses, placedUse{u, at})
		default:
			f.addUse(at, u, 1)
		}
	}
}

func (l *ledger) addUse(at int, u use, times float64) {
	if at >= len(l.uses) {
		l.uses = append(l.uses, make([]use, at+1-len(l.uses))...)
	}
	sum := &l.uses[at]
	sum.experts += times * u.experts
	sum.links += times * u.links
	sum.steps += times * u.steps
}

func (f *Forward) slowdown(gpu int) units.Micros {
	if f.gpuSlowdown == nil {
		return 1
	}
	return units.Micros(f.gpuSlowdown[gpu])
}

// Settle brings the tallies up to date.
func (f *Forward) Settle() {
	for gpu := range f.GPUs {
		seat := f.plan.Seat(gpu)
		own, common := metrics.Accounts{}, f.pending[seat.Stage]
		if seat.DP != layout.None {
			own = f.pendingDP[seat.Stage*f.plan.DP+seat.DP]
		}
		if seat.EP == layout.None { // these two are the routed experts'
			common[metrics.Experts], common[metrics.Padding] = 0, 0
		}
		for account := range own {
			if metrics.Account(account) != metrics.Communication {
				own[account] *= f.slowdown(gpu)
			}
			f.GPUs[gpu].Time[account] += own[account] + common[account]
		}
	}
	clear(f.pending)
	clear(f.pendingDP)
	if f.experts == nil || f.Routing.Steps == f.settledSteps {
		return
	}
	f.settledSteps = f.Routing.Steps
	for at, u := range f.uses {
		if u.experts > 0 {
			f.settlePass(f.view.passes[at/f.plan.PP], at%f.plan.PP, u)
		}
	}
	f.uses = f.uses[:0]
	f.drawTotals()
	f.placeTotals()
}

// Restart empties the accounts, so that they cover only the steps to come.
// The caller clears the [Experts.Loads] once every replica has restarted.
func (f *Forward) Restart() {
	if f.Seen == nil { // nothing else needs the totals
		f.undrawn = [2]int64{}
	}
	f.Settle()
	clear(f.Busy)
	clear(f.GPUs)
	clear(f.past)
	clear(f.Routing.Waits)
	f.Path, f.Routing, f.settledSteps = metrics.Path{}, RoutingTally{Waits: f.Routing.Waits}, 0
}

// Clear forgets every assignment.
func (l *Loads) Clear() {
	for layer := range l.Experts {
		clear(l.Experts[layer])
		clear(l.Ranks[layer])
	}
}

func (f *Forward) settlePass(p *pass, stage int, u use) {
	slices := f.plan.Slices()
	for rank := range f.plan.ExpertRanks() {
		gpu, ep := f.plan.ExpertGPU(stage, 0)+rank, stage*f.plan.EP+rank/slices
		load, tally := &p.ranks[ep], &f.GPUs[gpu]
		tally.Time[metrics.Experts] += units.Micros(u.experts) * load.experts * f.slowdown(gpu)
		tally.Time[metrics.Communication] += units.Micros(u.links) * load.links
		if f.slowdown(gpu) == f.view.slowdown[ep] {
			tally.Last += u.steps * load.last / f.view.laggards[ep]
		}
	}
	s := &f.plan.Stages[stage]
	for layer := s.FirstMoE; layer < s.FirstMoE+s.MoE; layer++ {
		f.Routing.Waits[layer] += units.Micros(u.steps) * p.waits[layer]
	}
}

// drawTotals routes the pooled steps' tokens afresh. Totals from the pool's
// few samples would repeat their noise, and show hot experts where there are none.
func (f *Forward) drawTotals() {
	pool := f.experts.pool
	if !pool.popularity.Phased() {
		f.undrawn = [2]int64{f.undrawn[0] + f.undrawn[1]}
	}
	for phase, tokens := range f.undrawn {
		if tokens == 0 {
			continue
		}
		for layer, counts := range f.experts.draw(pool.layers(f.view.epoch, phase*blends), f.totals, tokens, 1) {
			metrics.AddCounts(f.unplaced[layer], counts)
		}
	}
	f.undrawn = [2]int64{}
}

// placeTotals credits the assignments since the last call to the ranks that held their experts.
func (f *Forward) placeTotals() {
	placement, scratch, slices := f.view.placement, f.experts.scratch, f.plan.Slices()
	for stage, s := range f.plan.Stages {
		for layer := s.FirstMoE; layer < s.FirstMoE+s.MoE; layer++ {
			counts := f.unplaced[layer]
			scratch.spread(placement, layer, counts)
			for rank := range f.plan.EP {
				var rows int64
				for _, n := range scratch.slotRows[placement.First[rank]:placement.First[rank+1]] {
					rows += n
				}
				f.experts.Loads.Ranks[layer][f.seat(rank)] += rows
				for slice := range slices {
					f.GPUs[f.plan.ExpertGPU(stage, rank)+slice].Assignments += rows
				}
			}
			metrics.AddCounts(f.experts.Loads.Experts[layer], counts)
			if f.Seen != nil {
				metrics.AddCounts(f.Seen[layer], counts)
			}
			clear(counts)
		}
	}
}
