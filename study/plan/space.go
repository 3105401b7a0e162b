package plan

import (
	"slices"

	"moesim/internal/collective"
	"moesim/internal/layout"
	"moesim/model"
	"moesim/sim"
	"moesim/topology"
)

// usualDrafts is how many tokens every layout first drafts. The best then try none, and one more and one fewer.
const usualDrafts = 2

var roles = []sim.Role{sim.Aggregated, sim.Prefill, sim.Decode}

var (
	balanceKeys = []string{"balance.eplb", "balance.redundant_experts", "balance.map", "balance.placement"}
	draftKeys   = []string{"engine.draft_tokens", "engine.draft_method", "engine.acceptance", "model.draft_config"}
)

// A choice is all that decides the time of a replica's steps.
type choice struct {
	*platform
	layout  layout.Layout
	balance sim.Balance
	drafts  int
}

// sideFor returns the choice in a role, with its batch limits as the scenario and its tuning leave them.
func (c choice) sideFor(role sim.Role) sim.Side {
	side := c.templates[role]
	side.Layout, side.Balance = c.layout, c.balance
	e := &side.Engine
	if role != sim.Prefill && e.DraftTokens != c.drafts {
		e.DraftTokens = c.drafts
		if !c.fixes("engine.max_graph_tokens") { // tuning captures as many requests
			e.MaxGraphTokens *= 1 + c.drafts
		}
	}
	if c.layout.DP == 1 {
		e.DPPrefillWait = 0
	}
	return side
}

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

// layouts returns the ways to lay a replica over n GPUs, legal or not.
func (p *planner) layouts(pf *platform, n int) (layouts []layout.Layout) {
	m := &pf.base.Config.Model
	kvHeads := max(m.KVHeads, 1)
	if m.Latent() {
		kvHeads = 1
	}
	for _, l := range layout.Candidates(n) {
		if l.PP > p.MaxPP {
			continue
		}
		layouts = append(layouts, l)
		if copies := l.TP / kvHeads; copies > 1 && l.DP == 1 {
			l.DCP = copies
			layouts = append(layouts, l)
		}
	}
	if p.searches(Designs) {
		layouts = append(layouts, newDesigns(pf.gpu(), n)...)
	}
	return layouts
}

// newDesigns returns the layouts of n GPUs that [Designs] adds.
func newDesigns(gpu *topology.GPU, n int) (layouts []layout.Layout) {
	const microBatches = 3 // with two, each side waits for the other
	if n > 1 && n <= gpu.Domain() {
		layouts = append(layouts, layout.Layout{DWDP: n}, layout.Layout{TP: n, PCP: n}, layout.Layout{TP: n, PCP: n, EP: n})
	}
	for eighths := 2; eighths <= 4; eighths++ {
		if ffn := n * eighths / 8; ffn > 0 && ffn%gpu.GPUsPerNode == 0 {
			layouts = append(layouts, layout.Layout{DP: n - ffn, FFN: ffn, MicroBatches: microBatches})
		}
	}
	for i := range layouts {
		layouts[i] = layouts[i].WithDefaults()
	}
	return layouts
}

// choices returns a layout with each backend, and with and without speculation. Those that are most often best come first.
func (pf *platform) choices(l layout.Layout) (choices []choice) {
	m, given := &pf.base.Config.Model, &pf.base.Config.Serve
	c := choice{platform: pf, layout: l, balance: given.Balance}
	c.layout.Offload = given.Layout.Offload
	switch {
	case l.EP == 1:
		c.balance = sim.Balance{CapacityFactor: c.balance.CapacityFactor}
	case m.Experts%l.EP != 0 && !pf.fixes(balanceKeys...):
		c.balance.EPLB, c.balance.RedundantExperts = sim.PeriodicEPLB, layout.SpareSlots(*m, l.EP, 0)
	}
	if l.WholeExperts() {
		c.layout.Overlap, c.layout.SingleBatchOverlap = given.Layout.Overlap, given.Layout.SingleBatchOverlap
	}
	for _, c.drafts = range pf.firstDrafts() {
		for _, c.layout.AllToAll = range pf.backends(l) {
			choices = append(choices, c)
		}
	}
	return choices
}

// backends returns those to try in a layout, beginning with the one that is most often best.
func (pf *platform) backends(l layout.Layout) []collective.Backend {
	switch {
	case !l.WholeExperts():
		return []collective.Backend{l.AllToAll}
	case pf.fixes("layout.all2all"):
		return []collective.Backend{pf.base.Config.Serve.Layout.AllToAll}
	case pf.gpu().AMD():
		return []collective.Backend{collective.MoRI, collective.AllGather}
	}
	return []collective.Backend{
		collective.OneSided, collective.DeepEPV2, layout.DeepEP, collective.DeepEPHT, collective.DeepEPLL, collective.AllGather, collective.MegaMoE,
	}
}

// backendTunings returns a choice with each other backend.
func backendTunings(c choice) (choices []choice) {
	own := c.layout.AllToAll
	for _, c.layout.AllToAll = range c.backends(c.layout) {
		if c.layout.AllToAll != own {
			choices = append(choices, c)
		}
	}
	return choices
}

// searchesDrafts reports whether the number of draft tokens is open, and the model's own checkpoint can draft them.
func (pf *platform) searchesDrafts() bool {
	m := &pf.base.Config.Model
	d := m.Draft("")
	return !pf.fixes(draftKeys...) && (d.InCheckpoint || d.Method == model.MTP && m.DraftLayers > 0)
}

// firstDrafts returns the numbers of draft tokens that a layout tries until one fits. A prefill side drafts none.
func (pf *platform) firstDrafts() []int {
	if pf.searchesDrafts() {
		return []int{usualDrafts, 0}
	}
	return slices.Compact([]int{pf.base.Config.Serve.Engine.DraftTokens, 0})
}

// serves reports whether a choice is worth trying in a role.
func (p *planner) serves(c choice, role sim.Role) bool {
	l, ownBackend := &c.layout, c.fixes("layout.all2all")
	switch {
	case role != sim.Aggregated && (p.Aggregated || l.GPUs() >= p.MaxGPUs):
		return false
	case l.AllToAll == collective.MegaMoE && !ownBackend && !p.searches(Designs):
		return false
	case role != sim.Aggregated && l.AllToAll == layout.DeepEP && !ownBackend: // one phase needs only one of DeepEP's modes
		return false
	case role == sim.Prefill:
		return c.drafts == 0 && l.FFN == 0 && l.DCP == 1 && (l.AllToAll != collective.DeepEPLL || ownBackend)
	case role == sim.Decode && (l.PCP+l.DWDP > 0 || l.AllToAll == collective.DeepEPHT && !ownBackend):
		return false
	}
	return c.searchesDrafts() || c.drafts == c.base.Config.Serve.Engine.DraftTokens
}

// expertTunings returns a choice with the other settings of EPLB, spare slots and overlap.
func (p *planner) expertTunings(c choice) []choice {
	choices, l := []choice{c}, c.layout
	if l.EP > 1 && !c.fixes(balanceKeys...) {
		for _, least := range []int{0, l.EP} {
			balanced := c
			balanced.balance.EPLB, balanced.balance.RedundantExperts = sim.PeriodicEPLB, layout.SpareSlots(c.base.Config.Model, l.EP, least)
			if balanced != c {
				choices = append(choices, balanced)
			}
		}
	}
	if !l.WholeExperts() || l.AllToAll == collective.AllGather || c.fixes("layout.overlap", "layout.single_batch_overlap") {
		return choices[1:]
	}
	for _, plain := range choices {
		two, single := plain, plain
		two.layout.Overlap, single.layout.SingleBatchOverlap = true, true
		choices = append(choices, two)
		if p.searches(Designs) {
			choices = append(choices, single)
		}
	}
	return choices[1:]
}

// draftTunings returns a choice with no draft tokens, with one fewer, and with one more.
func draftTunings(c choice) (choices []choice) {
	if !c.searchesDrafts() || c.drafts == 0 {
		return nil
	}
	for _, c.drafts = range []int{0, c.drafts - 1, c.drafts + 1} {
		choices = append(choices, c)
	}
	return choices
}
