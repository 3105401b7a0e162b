package plan

import (
	"cmp"
	"context"
	"slices"

	"moesim/engine"
	"moesim/internal/collective"
	"moesim/internal/layout"
	"moesim/internal/trials"
	"moesim/sim"
	"moesim/topology"
)

const (
	// tunedLayouts is how many layouts of each size, role and kind also try EPLB and overlap.
	tunedLayouts = 2
	// fullBatch is the max_running_requests that is tried where the engine's default is lower.
	fullBatch = 1024
)

// smallBudgets are the max_batched_tokens that an aggregated replica tries
// beside the engine's own. They shorten the pauses that prompts cause.
var smallBudgets = []int{2048, 1024, 512}

var roles = []sim.Role{sim.Aggregated, sim.Prefill, sim.Decode}

// A replicaSpec is one replica with all its settings, in one role.
type replicaSpec struct {
	*gpuType
	role        sim.Role
	side        sim.Side     // with its batch limits set only where they are the replica spec's own choice
	fit         *sim.Fitting // with all of them
	limits      int          // which choice of batch limits it is
	size        int          // GPUs, which sorting designs asks for again and again
	eplbAllowed bool         // it may have EPLB for the sake of the other side
	bound
}

// pairsWith reports whether two replica specs can be the sides of one deployment, which has one type of GPU and one EPLB mode.
func (s *replicaSpec) pairsWith(other *replicaSpec) bool {
	balanced := s.side.Balance.EPLB == sim.StaticEPLB || other.side.Balance.EPLB == sim.StaticEPLB
	return s.gpuType == other.gpuType && (!balanced || s.eplbAllowed && other.eplbAllowed)
}

func (s *replicaSpec) gpus() int { return s.size }

// name returns the layout of one replica.
func (s *replicaSpec) name() string { return s.side.Layout.String() }

// sizes returns the GPUs that a replica may have: powers of two within a node,
// and then 1, 2, 3, 4, 6, 8, 12, ... nodes, and whole scale-up domains.
func sizes(gpu *topology.GPU, most int) []int {
	all := []int{gpu.Domain()}
	for n := 1; n <= layout.MaxReplicaGPUs; n *= 2 {
		all = append(all, min(n, gpu.GPUsPerNode), n*gpu.GPUsPerNode, 3*n*gpu.GPUsPerNode)
	}
	slices.Sort(all)
	return slices.DeleteFunc(slices.Compact(all), func(n int) bool { return n > min(most, layout.MaxReplicaGPUs) })
}

// layouts returns a GPU type's legal layouts, with each backend, and counts the others.
func (p *planner) layouts(gt *gpuType) (sides []sim.Side) {
	c := &gt.base.Config
	for _, n := range sizes(&c.Serve.GPU, p.MaxGPUs) {
		for _, l := range layout.Candidates(n) {
			if l.PP > p.MaxPP {
				continue
			}
			for _, side := range gt.variants(l) {
				switch f, err := side.Fit(&c.Model); {
				case err != nil:
				case !f.Budget.Fits(p.traffic.longest) && !gt.fitsSmall(side, p.traffic.longest):
					gt.tooLarge++
				default:
					sides = append(sides, side)
				}
			}
		}
	}
	return sides
}

// fitsSmall reports whether a side fits once its activations are those of the smallest batch.
func (gt *gpuType) fitsSmall(side sim.Side, longest int) bool {
	limits := gt.batchLimits(side, sim.Aggregated)
	f, err := limits[len(limits)-1].Fit(&gt.base.Config.Model)
	return err == nil && f.Budget.Fits(longest)
}

// variants returns a layout with each backend, and with its KV cache divided if it has copies.
func (gt *gpuType) variants(l layout.Layout) (sides []sim.Side) {
	c, side := &gt.base.Config, gt.base.Config.Serve
	l.Offload = side.Layout.Offload
	if l.EP == 1 {
		side.Balance = sim.Balance{CapacityFactor: side.Balance.CapacityFactor}
	} else if side.Balance.EPLB == sim.PeriodicEPLB { // short runs stand in for its steady state
		side.Balance = sim.Balance{EPLB: sim.StaticEPLB, Policy: side.Balance.Policy, RedundantExperts: side.Balance.RedundantExperts, CapacityFactor: side.Balance.CapacityFactor}
	}
	if l.EP > 1 && c.Model.Experts%l.EP != 0 && !gt.fixes(balanceKeys...) {
		side.Balance.EPLB, side.Balance.RedundantExperts = sim.StaticEPLB, layout.SpareSlots(c.Model, l.EP, 0)
	}
	backends := []collective.Backend{collective.AllGather}
	if l.WholeExperts() {
		l.Overlap = side.Layout.Overlap
		backends = layout.Backends(&side.GPU)
		if gt.fixes("layout.all2all") {
			backends = []collective.Backend{side.Layout.AllToAll}
		}
	}
	for _, l.AllToAll = range backends {
		side.Layout = l
		sides = append(sides, side)
	}
	kvHeads := max(c.Model.KVHeads, 1)
	if c.Model.Latent() {
		kvHeads = 1
	}
	if copies := l.TP / kvHeads; copies > 1 && l.DP == 1 {
		side.Layout.DCP = copies
		sides = append(sides, side)
	}
	return sides
}

var balanceKeys = []string{"balance.eplb", "balance.redundant_experts", "balance.map", "balance.placement"}

// tunings returns a side with the other choices of EPLB, spare slots and overlap.
func (gt *gpuType) tunings(side sim.Side) []sim.Side {
	sides, l := []sim.Side{side}, side.Layout
	if l.EP > 1 && !gt.fixes(balanceKeys...) {
		for _, least := range []int{0, l.EP} {
			balanced := side
			balanced.Balance.EPLB, balanced.Balance.RedundantExperts = sim.StaticEPLB, layout.SpareSlots(gt.base.Config.Model, l.EP, least)
			if balanced.Balance != side.Balance {
				sides = append(sides, balanced)
			}
		}
	}
	if l.AllToAll != collective.AllGather && !gt.fixes("layout.overlap") {
		for _, plain := range sides {
			plain.Layout.Overlap = true
			sides = append(sides, plain)
		}
	}
	return sides[1:]
}

// batchLimits returns a side with each choice of batch limits for a role, largest budget first.
func (gt *gpuType) batchLimits(side sim.Side, role sim.Role) []sim.Side {
	f, err := side.Fit(&gt.base.Config.Model)
	if err != nil || role == sim.Prefill {
		return []sim.Side{side}
	}
	budgets := []int{f.Profile.MaxBatchedTokens}
	if !gt.fixes("engine.max_batched_tokens") && f.Profile.ChunkedPrefill {
		for _, budget := range smallBudgets {
			if budget < budgets[0] && (role == sim.Aggregated || budget == smallBudgets[0]) {
				budgets = append(budgets, budget)
			}
		}
	}
	var sides []sim.Side
	for i, budget := range budgets {
		limited := side
		if i > 0 {
			limited.Engine.MaxBatchedTokens = budget
		}
		if most := min(fullBatch, budget/(1+f.Profile.DraftTokens)); most > f.Profile.MaxRunningRequests && !gt.fixes("engine.max_running_requests") {
			limited.Engine.MaxRunningRequests = most
		}
		sides = append(sides, limited)
	}
	return sides
}

// serves reports whether a layout is worth trying in a role.
func (p *planner) serves(gt *gpuType, l layout.Layout, role sim.Role) bool {
	if role == sim.Aggregated {
		return true
	}
	switchesMode := l.AllToAll == layout.DeepEP && !gt.fixes("layout.all2all") // one phase needs only one of DeepEP's modes
	return !p.Aggregated && l.ReplicaGPUs() < p.MaxGPUs && !switchesMode
}

// allows reports whether the engine would start a side in a role. What the scenario's
// own settings make it refuse is let through, and the plan warns of that.
func (gt *gpuType) allows(side sim.Side, role sim.Role) bool {
	c := &gt.base.Config
	if role == sim.Prefill {
		side.Engine.DraftTokens = 0
	}
	return !slices.ContainsFunc(side.Refusals(&c.Model, role), func(r engine.Refusal) bool {
		return !r.Starts && !slices.Contains(c.Serve.Refusals(&c.Model, role), r)
	})
}

// withinCap keeps the decodes of a step within one call of low-latency DeepEP, where the engine cannot slice them.
func (gt *gpuType) withinCap(side sim.Side, role sim.Role) sim.Side {
	f, err := side.FitLaunched(&gt.base.Config.Model, role)
	if err == nil && f.Changes != nil && f.Profile.Traits().FailsAboveCap {
		side.Engine.MaxRunningRequests = f.Profile.MaxRunningRequests
	}
	return side
}

// launchedEPLB returns the kind of EPLB that a design is confirmed and launched with: static, if its engine can do that.
func (gt *gpuType) launchedEPLB() sim.EPLB {
	c := &gt.base.Config
	static, periodic := c.Serve, c.Serve
	static.Balance.EPLB, periodic.Balance.EPLB = sim.StaticEPLB, sim.PeriodicEPLB
	always := periodic.Refusals(&c.Model, sim.Aggregated)
	if slices.ContainsFunc(static.Refusals(&c.Model, sim.Aggregated), func(r engine.Refusal) bool { return !slices.Contains(always, r) }) {
		return sim.PeriodicEPLB
	}
	return sim.StaticEPLB
}

// takesEPLB reports whether a side can be paired with one that has EPLB, which both then have.
func (gt *gpuType) takesEPLB(side sim.Side, role sim.Role) bool {
	side.Balance.EPLB = sim.StaticEPLB
	return side.Layout.EP == 1 || gt.allows(side, role)
}

// specsOf times a side's steps, and returns it in each role with each choice of batch limits.
func (p *planner) specsOf(gt *gpuType, side sim.Side, roles []sim.Role) (specs []*replicaSpec, err error) {
	var timer *stepTimer
	for _, role := range roles {
		if !p.serves(gt, side.Layout, role) {
			continue
		}
		for i, limited := range gt.batchLimits(side, role) {
			limited = gt.withinCap(limited, role)
			f, err := limited.Fit(&gt.base.Config.Model)
			if err != nil || limited.Engine.Validate() != nil || !f.Budget.Fits(p.traffic.longest) || !gt.allows(limited, role) {
				continue
			}
			if timer == nil {
				timer, err = p.newStepTimer(gt, side)
				if err != nil {
					return nil, err
				}
			}
			specs = append(specs, &replicaSpec{
				gt, role, limited, f, i, f.Plan.ReplicaGPUs(), gt.takesEPLB(limited, role), timer.bound(f, role, p.slo),
			})
		}
	}
	return specs, nil
}

// A sideChoice is a side of some GPU type, and the roles to try it in.
type sideChoice struct {
	*gpuType
	side  sim.Side
	roles []sim.Role
}

// explore bounds every legal layout that fits, and then tunes the most promising.
func (p *planner) explore(ctx context.Context) error {
	var choices []sideChoice
	for _, gt := range p.gpuTypes {
		if err := ctx.Err(); err != nil {
			return err
		}
		for _, side := range p.layouts(gt) {
			choices = append(choices, sideChoice{gt, side, roles})
		}
	}
	if err := p.addSpecs(ctx, choices, exploring); err != nil {
		return err
	}
	return p.addSpecs(ctx, p.promising(), tuning)
}

func (p *planner) addSpecs(ctx context.Context, choices []sideChoice, s stage) error {
	found, done := make([][]*replicaSpec, len(choices)), p.counter(s, len(choices))
	err := trials.Each(ctx, len(choices), func(_ context.Context, i int) (err error) {
		defer done()
		found[i], err = p.specsOf(choices[i].gpuType, choices[i].side, choices[i].roles)
		return err
	})
	p.specs = append(p.specs, slices.Concat(found...)...)
	return err
}

// promising returns the tunings of the layouts with expert parallelism that
// have the highest ceilings for their size, role and kind.
func (p *planner) promising() (choices []sideChoice) {
	type class struct {
		*gpuType
		gpus      int
		role      sim.Role
		kind      Kind
		pipelined bool
	}
	type choice struct {
		*gpuType
		layout layout.Layout
	}
	ranked := slices.DeleteFunc(slices.Clone(p.specs), func(s *replicaSpec) bool { return s.side.Layout.EP == 1 })
	slices.SortStableFunc(ranked, func(a, b *replicaSpec) int {
		return cmp.Or(cmp.Compare(b.ceiling(p.slo), a.ceiling(p.slo)), cmp.Compare(a.floor, b.floor))
	})
	taken, seen := map[class]int{}, map[choice][]sim.Role{}
	var chosen []*replicaSpec
	for _, s := range ranked {
		in, as := class{s.gpuType, s.gpus(), s.role, kindOf(s.side.Layout), s.side.Layout.PP > 1}, choice{s.gpuType, s.side.Layout}
		if taken[in] == tunedLayouts || slices.Contains(seen[as], s.role) {
			continue
		}
		taken[in]++
		if seen[as] == nil {
			chosen = append(chosen, s)
		}
		seen[as] = append(seen[as], s.role)
	}
	for _, s := range chosen {
		plain := s.side
		plain.Engine = s.base.Config.Serve.Engine
		for _, side := range s.tunings(plain) {
			choices = append(choices, sideChoice{s.gpuType, side, seen[choice{s.gpuType, s.side.Layout}]})
		}
	}
	return choices
}
