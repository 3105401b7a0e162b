package sim

import (
	"cmp"
	"errors"

	"moesim/engine"
	"moesim/input"
	"moesim/internal/block"
	"moesim/internal/collective"
	"moesim/internal/gating"
	"moesim/internal/layout"
	"moesim/model"
	"moesim/sim/internal/cluster"
	"moesim/skew"
	"moesim/units"
)

// EPLB is when experts are placed by their load.
type EPLB string

// The EPLB modes.
const (
	NoEPLB       EPLB = "off"
	StaticEPLB   EPLB = "static"   // once, before the run
	PeriodicEPLB EPLB = "periodic" // again and again, from a window of past steps
)

// DefaultInterval is the steps between rebalances, as in vLLM.
const DefaultInterval = 3000

// DefaultWindow is the past steps whose counts a rebalance uses, as in vLLM.
const DefaultWindow = 1000

// maxOpenWindows bounds how many windows can be open at once.
const maxOpenWindows = 1000

// Balance is where experts live and what fights skew. Its keys are those of a
// scenario's [balance] table.
type Balance struct {
	Placement        string  `toml:"placement" choices:"linear,round-robin" help:"Where experts start; where ep does not divide them, the first ranks get one more"`
	Map              string  `toml:"map" path:"true" help:"A physical_to_logical_map to start from, in place of placement"`
	EPLB             EPLB    `toml:"eplb" choices:"off,static,periodic" help:"When experts are placed by their load"`
	Policy           string  `toml:"policy" choices:"auto,hierarchical,global" help:"Whether EPLB keeps each expert group within a node; auto does when the nodes divide the groups"`
	RedundantExperts int     `toml:"redundant_experts" help:"Spare slots in each MoE layer, for copies of hot experts"`
	Counts           string  `toml:"counts" path:"true" help:"Recorded counts for static EPLB; by default it sees the true shares at the start"`
	Interval         int     `toml:"interval" help:"Steps between rebalances; 3000 by default, and except in SGLang the first comes after a quarter of it"`
	Window           int     `toml:"window" help:"Past steps whose counts a rebalance uses; 1000 by default"`
	Blocking         bool    `toml:"blocking" help:"Stall all ranks while weights move, in place of copying in the background"`
	CapacityFactor   float64 `toml:"capacity_factor" help:"An expert accepts this many times the mean load and drops the rest; unset, nothing is dropped"`

	Dispatch  engine.Dispatch `toml:"dispatch" choices:"even,nearest,hash,lp" help:"How each step's tokens are divided among an expert's copies; by default nearest in SGLang, and otherwise even"`
	Waterfill bool            `toml:"waterfill" help:"Send each token's shared-expert work to a light rank"`
	Elastic   bool            `toml:"elastic" help:"Shrink the expert group around a rank that is down, in place of losing the replica, and allow [[resizes]]"`
	Regroup   units.Duration  `toml:"regroup" help:"How long all ranks pause when an elastic group changes its members; 5s by default"`

	// The files of Map and Counts, which package scenarios has read.
	ReadMap    *gating.Map        `toml:"-"`
	ReadCounts *gating.Recordings `toml:"-"`
}

func (b *Balance) on() bool { return b.EPLB == StaticEPLB || b.EPLB == PeriodicEPLB }

func (b *Balance) interval() int64 { return int64(cmp.Or(b.Interval, DefaultInterval)) }
func (b *Balance) window() int64   { return int64(cmp.Or(b.Window, DefaultWindow)) }

// NeedsEP names a key that acts only when experts are spread over ranks, if one is set.
func (b *Balance) NeedsEP() (key string, found bool) {
	switch {
	case b.on():
		return "eplb", true
	case b.RedundantExperts > 0:
		return "redundant_experts", true
	case b.Map != "":
		return "map", true
	}
	return "placement", b.Placement == "round-robin"
}

func (b *Balance) validate(m *model.Model) error {
	var problems []error
	refuse := func(bad bool, key, msg string) {
		if bad {
			problems = append(problems, input.Problemf("balance."+key, "%s", msg))
		}
	}
	const periodicOnly = `it applies only with eplb = "periodic"`
	roundRobin, periodic := b.Placement == "round-robin", b.EPLB == PeriodicEPLB
	refuse(!periodic && b.Interval > 0, "interval", periodicOnly)
	refuse(!periodic && b.Window > 0, "window", periodicOnly)
	refuse(!periodic && !b.Elastic && b.Blocking, "blocking", periodicOnly+", or with elastic")
	refuse(b.Elastic && !b.on(), "elastic", `it needs EPLB to place the experts again; set eplb = "periodic" or "static"`)
	refuse(!b.Elastic && b.Regroup > 0, "regroup", "it applies only with elastic")
	refuse(b.Regroup.Std() > horizon, "regroup", "it is over ten simulated years")
	refuse(b.EPLB != StaticEPLB && b.Counts != "", "counts", `it applies only with eplb = "static"`)
	refuse(!b.on() && cmp.Or(b.Policy, "auto") != "auto", "policy", "it applies only with eplb on")
	refuse(b.Interval > 1<<40 || b.Window > 1<<40, "interval", "more than 2^40 steps will never pass; lower it")
	refuse(b.window() > maxOpenWindows*b.interval(), "window", "it is over 1,000 times the interval; shorten it")
	refuse(roundRobin && (b.on() || b.RedundantExperts > 0 || b.Map != ""), "placement", "round-robin cannot go with EPLB, spare slots or a map")
	refuse(b.Map != "" && b.EPLB == StaticEPLB, "map", "static EPLB would replace it before the first step; remove one of them")
	refuse(b.Map != "" && b.RedundantExperts > 0, "redundant_experts", "the map already fixes the number of slots; remove the key")
	refuse(b.CapacityFactor > 0 && m.Experts == 0, "capacity_factor", "a dense model has no experts to limit")
	refuse(b.CapacityFactor > 0 && b.CapacityFactor < 0.1, "capacity_factor", "it is a multiple of the mean load, usually 1 to 2, and at least 0.1")
	return errors.Join(problems...)
}

// check refuses what cannot apply to a plan.
func (b *Balance) check(plan *layout.Plan) error {
	if key, found := b.NeedsEP(); found && plan.EP == 1 {
		return input.Problemf("balance."+key, "%s has no expert parallelism, so every rank already has the same load", plan.Layout).Try("add +ep to the layout, or remove the key")
	}
	if err := b.checkAllToAll(plan); err != nil {
		return err
	}
	if !b.on() {
		return nil
	}
	if problem := plan.CheckEvenSlots("EPLB"); problem != nil {
		return problem
	}
	if groups, nodes := b.hierarchy(plan); b.Policy == "hierarchical" && (groups%nodes != 0 || plan.EP%nodes != 0) {
		return input.Problemf("balance.policy", "the hierarchical policy needs the nodes (%d) to divide the model's expert groups (%d) and ep", nodes, groups).Try(`use "global"`)
	}
	return nil
}

// checkAllToAll refuses what needs DP ranks that send tokens to whole experts.
func (b *Balance) checkAllToAll(plan *layout.Plan) error {
	whole := plan.WholeExperts() && plan.FFN == 0
	moe, _ := plan.Routed.(block.MoE)
	switch {
	case b.Elastic && (!whole || plan.PP > 1):
		return input.Problemf("balance.elastic", "%s has no group of DP ranks with whole experts and one stage", plan.Layout).Try("use a layout like dp16+ep")
	case b.Waterfill && (!whole || plan.AllToAll == collective.AllGather):
		return input.Problemf("balance.waterfill", "%s has no all-to-all between DP ranks to carry the work", plan.Layout).
			Try(`use a dp+ep layout with all2all = "deepep"`)
	case b.Waterfill && (moe.Shared.Width == 0 || !moe.Fusable()):
		return input.Problemf("balance.waterfill", "it needs one shared expert that is just like the routed ones, and %s has none", plan.Model.Name).Try("remove the key")
	}
	return nil
}

// hierarchy returns the expert groups that EPLB keeps together, and the nodes
// that it packs them on. A node here is a scale-up domain.
func (b *Balance) hierarchy(plan *layout.Plan) (groups, nodes int) {
	if b.Policy == "global" || plan.FFN > 0 { // no FFN GPU is nearer to a token than another
		return 1, 1
	}
	return max(plan.Model.ExpertGroups, 1), plan.ExpertGroup.Domains
}

// startsPlaced reports whether EPLB has placed a side's experts before the run. A steady state comes after the first rebalance,
// and a run waits for that only on the side where requests end, since a prefill side takes minutes to reach it.
func (d *deployment) startsPlaced(s *side) bool {
	warm := d.Measure.Rebalanced || d.Measure.Steady && s.Side == d.Prefill
	return s.Balance.EPLB == StaticEPLB || s.Balance.EPLB == PeriodicEPLB && warm
}

// firstPlacement returns where a side's experts are when the run starts.
func (d *deployment) firstPlacement(s *side, promptShare float64) (*skew.Placement, error) {
	m, popularity := &d.Model, d.popularity
	layers := len(m.MoELayers())
	switch {
	case s.given != nil:
		return s.given, nil
	case s.Balance.Placement == "round-robin":
		return skew.RoundRobin(layers, m.Experts, s.Plan.EP), nil
	}
	linear := skew.Linear(layers, m.Experts, s.Plan.EP, s.Plan.Slots-m.Experts)
	if !d.startsPlaced(s) {
		return linear, nil
	}
	var err error
	if s.Balance.Counts != "" {
		counts := skew.Config{File: s.Balance.Counts}
		if s.Balance.ReadCounts.Lacks(counts) {
			return nil, input.Unread("balance.counts")
		}
		popularity, err = gating.New(counts, s.Balance.ReadCounts, SkewShape(m), 0)
		if err != nil {
			return nil, err
		}
	}
	placement, err := cluster.PlaceOnce(d.Policies.balancer(s), popularity.Shares(0, promptShare), linear)
	if err != nil {
		return nil, err
	}
	placement.Notes = popularity.Notes()
	return placement, nil
}

// Settled returns the static EPLB that periodic EPLB comes to, and any other balance as it is.
func (b Balance) Settled() Balance {
	if b.EPLB == PeriodicEPLB {
		b.EPLB, b.Interval, b.Window, b.Blocking = StaticEPLB, 0, 0, false
	}
	return b
}

// startingBalance returns the settings that give a side its first placement.
func (d *deployment) startingBalance(s *side) Balance {
	if d.startsPlaced(s) {
		return s.Balance.Settled()
	}
	return s.Balance
}
