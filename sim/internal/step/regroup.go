package step

import (
	"moesim/internal/layout"
	"moesim/internal/metrics"
	"moesim/skew"
	"moesim/units"
)

// A GPUAccount is a [GPUTally], and the GPU's time inside steps.
type GPUAccount struct {
	GPUTally
	Busy units.Micros
}

// membership is which of a replica's GPUs form its expert group. It is empty until that first changes.
type membership struct {
	seats []int        // the replica's number for each GPU of the present plan
	past  []GPUAccount // by that number: what GPUs did in earlier groups
	slow  []float64    // likewise; nil while none is slow
}

// seat returns the replica's number for a GPU of the present plan.
func (m *membership) seat(gpu int) int {
	if m.seats == nil {
		return gpu
	}
	return m.seats[gpu]
}

// seated returns the slowdowns of the present plan's GPUs.
func (m *membership) seated(slowdown []float64) (present []float64) {
	if m.seats == nil || slowdown == nil {
		return slowdown
	}
	for _, seat := range m.seats {
		present = append(present, slowdown[seat])
	}
	return present
}

// Plan returns the layout that steps run under.
func (t *Timer) Plan() *layout.Plan { return t.plan }

// Accounts returns what each of the replica's GPUs has done, up to the last [Forward.Settle].
func (f *Forward) Accounts() []GPUAccount {
	accounts := make([]GPUAccount, max(len(f.past), len(f.GPUs)))
	copy(accounts, f.past)
	for gpu, tally := range f.GPUs {
		a := &accounts[f.seat(gpu)]
		for account, t := range tally.Time {
			a.Time[account] += t
		}
		a.Assignments, a.Last = a.Assignments+tally.Assignments, a.Last+tally.Last
		a.Busy += f.Busy[f.plan.Seat(gpu).Stage]
	}
	return accounts
}

// Regroup has the steps to come run on some of the replica's GPUs, under a timer
// and a placement for that many. Their batches are those of these GPUs alone.
func (f *Forward) Regroup(t *Timer, placement *skew.Placement, gpus []int) {
	f.Settle()
	f.past, f.seats = f.Accounts(), gpus
	old := f.experts
	f.Timer, f.gpuSlowdown = t, nil
	f.experts = NewExperts(t, Routing{Pool: old.pool, Placement: placement, CapacityFactor: old.scratch.capacityFactor, Exact: old.exact != nil})
	f.experts.Loads = old.Loads
	f.GPUs, f.pendingDP, f.held = make([]GPUTally, len(gpus)), make([]metrics.Accounts, t.plan.DP), heldStep{}
	clear(f.Busy)
	f.view = f.experts.view(f.view.epoch, placement, nil)
	f.Slow(f.slow)
}
