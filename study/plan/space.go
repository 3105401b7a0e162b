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

// A shape is one replica with all its settings, in one role.
type shape struct {
	*market
	role        sim.Role
	side        sim.Side     // with its batch limits set only where they are the shape's own choice
	fit         *sim.Fitting // with all of them
	limits      int          // which choice of batch limits it is
	size        int          // GPUs, which sorting designs asks for again and again
	eplbAllowed bool         // it may have EPLB for the sake of the other side
	bound
}

// pairsWith reports whether two shapes can be the sides of one deployment, which has one type of GPU and one EPLB mode.
func (s *shape) pairsWith(other *shape) bool {
	balanced := s.side.Balance.EPLB == sim.StaticEPLB || other.side.Balance.EPLB == sim.StaticEPLB
	return s.market == other.market && (!balanced || s.eplbAllowed && other.eplbAllowed)
}

func (s *shape) gpus() int { return s.size }

// name returns the layout of one replica.
func (s *shape) name() string { return s.side.Layout.String() }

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

// layouts returns a market's legal layouts, with each backend, and counts the others.
func (p *planner) layouts(m *market) (sides []sim.Side) {
	c := &m.base.Config
	for _, n := range sizes(&c.Serve.GPU, p.MaxGPUs) {
		for _, l := range layout.Candidates(n) {
			if l.PP > p.MaxPP {
				continue
			}
			for _, side := range m.variants(l) {
				switch f, err := side.Fit(&c.Model); {
				case err != nil:
				case !f.Budget.Fits(p.traffic.longest) && !m.fitsSmall(side, p.traffic.longest):
					m.tooLarge++
				default:
					sides = append(sides, side)
				}
			}
		}
	}
	return sides
}

// fitsSmall reports whether a side fits once its activations are those of the smallest batch.
func (m *market) fitsSmall(side sim.Side, longest int) bool {
	limits := m.batchLimits(side, sim.Aggregated)
	f, err := limits[len(limits)-1].Fit(&m.base.Config.Model)
	return err == nil && f.Budget.Fits(longest)
}

// variants returns a layout with each backend, and with its KV cache divided if it has copies.
func (m *market) variants(l layout.Layout) (sides []sim.Side) {
	c, side := &m.base.Config, m.base.Config.Serve
	l.Offload = side.Layout.Offload
	if l.EP == 1 {
		side.Balance = sim.Balance{CapacityFactor: side.Balance.CapacityFactor}
	} else if side.Balance.EPLB == sim.PeriodicEPLB { // short runs stand in for its steady state
		side.Balance = sim.Balance{EPLB: sim.StaticEPLB, Policy: side.Balance.Policy, RedundantExperts: side.Balance.RedundantExperts, CapacityFactor: side.Balance.CapacityFactor}
	}
	if l.EP > 1 && c.Model.Experts%l.EP != 0 && !m.fixes(balanceKeys...) {
		side.Balance.EPLB, side.Balance.RedundantExperts = sim.StaticEPLB, layout.SpareSlots(c.Model, l.EP, 0)
	}
	backends := []collective.Backend{collective.AllGather}
	if l.WholeExperts() {
		l.Overlap = side.Layout.Overlap
		if backends = append(backends, collective.OneSided, collective.DeepEPHT, collective.DeepEPLL, layout.DeepEP); m.fixes("layout.all2all") {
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
func (m *market) tunings(side sim.Side) []sim.Side {
	sides, l := []sim.Side{side}, side.Layout
	if l.EP > 1 && !m.fixes(balanceKeys...) {
		for _, least := range []int{0, l.EP} {
			balanced := side
			balanced.Balance.EPLB, balanced.Balance.RedundantExperts = sim.StaticEPLB, layout.SpareSlots(m.base.Config.Model, l.EP, least)
			if balanced.Balance != side.Balance {
				sides = append(sides, balanced)
			}
		}
	}
	if l.AllToAll != collective.AllGather && !m.fixes("layout.overlap") {
		for _, plain := range sides {
			plain.Layout.Overlap = true
			sides = append(sides, plain)
		}
	}
	return sides[1:]
}

// batchLimits returns a side with each choice of batch limits for a role, largest budget first.
func (m *market) batchLimits(side sim.Side, role sim.Role) []sim.Side {
	f, err := side.Fit(&m.base.Config.Model)
	if err != nil || role == sim.Prefill {
		return []sim.Side{side}
	}
	budgets := []int{f.Profile.MaxBatchedTokens}
	if !m.fixes("engine.max_batched_tokens") && f.Profile.ChunkedPrefill {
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
		if most := min(fullBatch, budget/(1+f.Profile.DraftTokens)); most > f.Profile.MaxRunningRequests && !m.fixes("engine.max_running_requests") {
			limited.Engine.MaxRunningRequests = most
		}
		sides = append(sides, limited)
	}
	return sides
}

// serves reports whether a layout is worth trying in a role.
func (p *planner) serves(m *market, l layout.Layout, role sim.Role) bool {
	if role == sim.Aggregated {
		return true
	}
	switchesMode := l.AllToAll == layout.DeepEP && !m.fixes("layout.all2all") // one phase needs only one of DeepEP's modes
	return !p.Aggregated && l.ReplicaGPUs() < p.MaxGPUs && !switchesMode
}

// allows reports whether the engine would start a side in a role. What the scenario's
// own settings make it refuse is let through, and the plan warns of that.
func (m *market) allows(side sim.Side, role sim.Role) bool {
	c := &m.base.Config
	if role == sim.Prefill {
		side.Engine.DraftTokens = 0
	}
	return !slices.ContainsFunc(side.Refusals(&c.Model, role), func(r engine.Refusal) bool {
		return !r.Starts && !slices.Contains(c.Serve.Refusals(&c.Model, role), r)
	})
}

// withinCap keeps the decodes of a step within one call of low-latency DeepEP, where the engine cannot slice them.
func (m *market) withinCap(side sim.Side, role sim.Role) sim.Side {
	lowLatency := side.Layout.AllToAll == collective.DeepEPLL || side.Layout.AllToAll == layout.DeepEP
	if e := &side.Engine; lowLatency && !m.fixes("engine.max_running_requests") && !m.allows(side, role) {
		e.MaxRunningRequests = e.LowLatencyTokens * side.Layout.TP / (1 + e.DraftTokens)
	}
	return side
}

// takesEPLB reports whether a side can be paired with one that has EPLB, which both then have.
func (m *market) takesEPLB(side sim.Side, role sim.Role) bool {
	side.Balance.EPLB = sim.StaticEPLB
	return side.Layout.EP == 1 || m.allows(side, role)
}

// shapesOf times a side's steps, and returns it in each role with each choice of batch limits.
func (p *planner) shapesOf(m *market, side sim.Side, roles []sim.Role) (shapes []*shape, err error) {
	var timer *stepTimer
	for _, role := range roles {
		if !p.serves(m, side.Layout, role) {
			continue
		}
		for i, limited := range m.batchLimits(side, role) {
			limited = m.withinCap(limited, role)
			f, err := limited.Fit(&m.base.Config.Model)
			if err != nil || limited.Engine.Validate() != nil || !f.Budget.Fits(p.traffic.longest) || !m.allows(limited, role) {
				continue
			}
			if timer == nil {
				if timer, err = p.newStepTimer(m, side); err != nil {
					return nil, err
				}
			}
			shapes = append(shapes, &shape{
				m, role, limited, f, i, f.Plan.ReplicaGPUs(), m.takesEPLB(limited, role), timer.bound(f, role, p.slo),
			})
		}
	}
	return shapes, nil
}

// An offer is a side of some market, and the roles to try it in.
type offer struct {
	*market
	side  sim.Side
	roles []sim.Role
}

// explore bounds every legal layout that fits, and then tunes the most promising.
func (p *planner) explore(ctx context.Context) error {
	var offers []offer
	for _, m := range p.markets {
		if err := ctx.Err(); err != nil {
			return err
		}
		for _, side := range p.layouts(m) {
			offers = append(offers, offer{m, side, roles})
		}
	}
	if err := p.addShapes(ctx, offers, exploring); err != nil {
		return err
	}
	return p.addShapes(ctx, p.promising(), tuning)
}

func (p *planner) addShapes(ctx context.Context, offers []offer, s stage) error {
	found, done := make([][]*shape, len(offers)), p.counter(s, len(offers))
	err := trials.Each(ctx, len(offers), func(_ context.Context, i int) (err error) {
		defer done()
		found[i], err = p.shapesOf(offers[i].market, offers[i].side, offers[i].roles)
		return err
	})
	p.shapes = append(p.shapes, slices.Concat(found...)...)
	return err
}

// promising returns the tunings of the layouts with expert parallelism that
// have the highest ceilings for their size, role and kind.
func (p *planner) promising() (offers []offer) {
	type class struct {
		*market
		gpus      int
		role      sim.Role
		kind      Kind
		pipelined bool
	}
	type choice struct {
		*market
		layout layout.Layout
	}
	ranked := slices.DeleteFunc(slices.Clone(p.shapes), func(s *shape) bool { return s.side.Layout.EP == 1 })
	slices.SortStableFunc(ranked, func(a, b *shape) int {
		return cmp.Or(cmp.Compare(b.ceiling(p.slo), a.ceiling(p.slo)), cmp.Compare(a.floor, b.floor))
	})
	taken, seen := map[class]int{}, map[choice][]sim.Role{}
	var chosen []*shape
	for _, s := range ranked {
		in, as := class{s.market, s.gpus(), s.role, kindOf(s.side.Layout), s.side.Layout.PP > 1}, choice{s.market, s.side.Layout}
		if taken[in] == tunedLayouts || slices.Contains(seen[as], s.role) {
			continue
		}
		if taken[in]++; seen[as] == nil {
			chosen = append(chosen, s)
		}
		seen[as] = append(seen[as], s.role)
	}
	for _, s := range chosen {
		plain := s.side
		plain.Engine = s.base.Config.Serve.Engine
		for _, side := range s.tunings(plain) {
			offers = append(offers, offer{s.market, side, seen[choice{s.market, s.side.Layout}]})
		}
	}
	return offers
}
