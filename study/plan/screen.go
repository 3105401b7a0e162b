package plan

import (
	"context"
	"math"
	"slices"

	"moesim/internal/trials"
	"moesim/sim"
)

const (
	// resolution is how closely short runs bracket a replica's highest rate.
	resolution = 1.03
	// giveUpShare is the share of its ceiling below which a replica is given up.
	giveUpShare = 0.02
	// withinReach is how much dearer than the best a design can look in short runs, and still win in long ones.
	withinReach = 1.15
	// firstDrop is the share of its ceiling that a replica is first tried at. Ceilings ignore queueing, so few are reached.
	firstDrop = 0.88
	// justBelow keeps a rate that failed from being tried again.
	justBelow = 1.001

	// How much cheaper than a category's winner a design may be, and still go untried: the
	// pick's rivals, the runner-up's, those of another category, and those of one that is out of reach.
	strict, keen, fair, rough = 1.02, 1.04, 1.08, 1.25
)

// A bracket is a replica spec in one search, with what is known of the highest rate
// at which one replica meets the SLO.
type bracket struct {
	*replicaSpec
	load      load    // at its ceiling
	ceiling   float64 // likewise
	low, high float64 // it met the SLO at low, and cannot above high
	// The worst latency over its limit at low and at high, or 0 where no run has told.
	lowMargin, highMargin float64
	probes                int
}

func proven(e *bracket) float64    { return e.low }
func possible(e *bracket) float64  { return e.high }
func ceilingOf(e *bracket) float64 { return e.ceiling }

// expected returns the rate between a bracket's ends at which latency would just meet its limit.
func expected(e *bracket) float64 {
	return crossing(reading{e.low, e.lowMargin}, reading{e.high, e.highMargin}, 0, 0)
}

// A category asks for the cheapest few of some designs, to within a tolerance.
type category struct {
	top       int
	tolerance float64
	admits    func(*design) bool
}

func anyDesign(*design) bool { return true }

func unpipelined(d *design) bool { return !d.pipelined() }

// A search narrows the brackets' rates until the winners of its categories are
// known. It is best-first: a bracket is simulated only while, at the highest
// rate that it could still have, it would beat what has been shown.
type search struct {
	*planner
	slo        sim.SLO
	demand     float64 // with its headroom; 0 to carry as much as can be
	bar        float64 // a cost that only cheaper designs matter below
	brackets   []*bracket
	categories []category

	classes map[bracketClass]*bracket
	paired  map[[2]*bracket]bool
	sizes   map[sizing]*priced // nil for a design that is ruled out
	// tuned has the layouts that have been tried in every way. It is nil in a search that takes them as they are.
	tuned map[bracketClass]bool
}

// A bracketClass is a layout in a post, with one choice of batch limits.
type bracketClass struct {
	post
	name   string
	limits int
}

func (s *replicaSpec) class() bracketClass {
	return bracketClass{post{s.platform, s.role}, s.name, s.limits}
}

func (p *planner) newSearch(specs []*replicaSpec, slo sim.SLO, categories ...category) *search {
	s := &search{planner: p, slo: slo, demand: p.demand(), bar: math.Inf(1), categories: categories, classes: map[bracketClass]*bracket{}}
	s.enter(specs)
	return s
}

// enter gives each class a bracket. Of its backends, tunings and drafts it takes the one with the highest
// ceiling, since the ceiling has measured what those change. A bracket that has been run is left as it is.
func (s *search) enter(specs []*replicaSpec) {
	for _, spec := range specs {
		e := newBracket(spec, s.slo)
		switch old := s.classes[e.class()]; {
		case old == nil:
			s.classes[e.class()], s.brackets = e, append(s.brackets, e)
		case old.probes > 0:
		case e.ceiling > noticeable*old.ceiling || old.ceiling == 0 && e.floor < old.floor:
			*old = *e
		}
	}
	s.paired, s.sizes = map[[2]*bracket]bool{}, map[sizing]*priced{}
}

// tune tries in every way those layouts of some probes that have not been, and reports whether that gave new specs.
// Ceilings flatter wide layouts, so the winner is often not among those that [planner.explore] has tuned.
func (s *search) tune(ctx context.Context, probes []probe) (bool, error) {
	known := len(s.specs)
	for _, p := range probes {
		class := bracketClass{post: post{p.platform, p.role}, name: p.name}
		if s.tuned == nil || s.tuned[class] {
			continue
		}
		s.tuned[class] = true
		if err := s.tuneFully(ctx, p.choice, p.role); err != nil {
			return false, err
		}
	}
	if len(s.specs) == known {
		return false, nil
	}
	s.enter(s.specs[known:])
	return true, nil
}

// demand returns the rate that a design must carry, with its headroom.
func (p *planner) demand() float64 { return p.traffic.rate * (1 + p.headroom) }

// tighter returns a search for the one cheapest design under a lower limit on
// TPOT. What failed before still fails, and prefill sides are as they were.
func (s *search) tighter(slo sim.SLO) *search {
	next := s.newSearch(s.specs, slo, category{1, rough, unpipelined})
	next.demand = s.demand
	for i, e := range next.brackets { // both searches enter the same classes in the same order
		if old := s.brackets[i]; e.role == sim.Prefill {
			*e = *old
		} else if old.probes > 0 {
			e.high = min(e.high, old.high)
		}
	}
	return next
}

func newBracket(s *replicaSpec, slo sim.SLO) *bracket {
	ceiling := s.ceiling(slo)
	return &bracket{replicaSpec: s, load: s.best(slo), ceiling: ceiling, high: ceiling}
}

// run probes until the categories are settled or the budget of runs is spent, which it reports.
func (s *search) run(ctx context.Context, budget int, done func()) (settled bool, err error) {
	for budget > 0 {
		probes := s.nextProbes()
		if len(probes) == 0 {
			return true, nil
		}
		changed, err := s.tune(ctx, probes)
		if err != nil {
			return false, err
		} else if changed {
			continue
		}
		err = trials.Each(ctx, len(probes), func(ctx context.Context, i int) error {
			defer done()
			return s.runProbe(ctx, &probes[i])
		})
		if err != nil {
			return false, err
		}
		for _, p := range probes {
			p.record()
		}
		budget -= len(probes)
	}
	return false, nil
}

// leaders returns the designs that take a category's places, one for each layout.
func (c category) leaders(designs []design) (leaders []design) {
	for i := 0; i < len(designs) && len(leaders) < c.top; i++ {
		if d := &designs[i]; c.admits(d) && !slices.ContainsFunc(leaders, d.sameLayout) {
			leaders = append(leaders, *d)
		}
	}
	return leaders
}

func (d *design) sameLayout(other design) bool {
	return d.serve.platform == other.serve.platform && d.serve.name == other.serve.name && d.prefill.bracket == other.prefill.bracket
}

// nextProbes returns those of the first design in each category that is not settled.
func (s *search) nextProbes() (probes []probe) {
	hoped, shown := sizer{s, possible}.designs(), sizer{s, proven}.designs()
	categories := s.categories
	if len(shown) == 0 && math.IsInf(s.bar, 1) {
		categories = append(slices.Clip(categories), s.dives()...)
	}
	for _, c := range categories {
		toBeat := s.bar
		if winners := c.leaders(shown); len(winners) == c.top {
			last, tolerance := winners[c.top-1].cost(), c.tolerance
			if last > rough*withinReach*shown[0].cost() {
				tolerance = max(tolerance, rough)
			}
			toBeat = min(toBeat, last/tolerance)
		}
		for _, d := range c.leaders(hoped) {
			if d.cost() >= toBeat {
				break
			}
			wanted := s.probesOf(&d, toBeat, max(c.tolerance, resolution))
			for _, p := range wanted {
				if !slices.ContainsFunc(probes, func(other probe) bool { return other.bracket == p.bracket }) {
					probes = append(probes, p)
				}
			}
			if len(wanted) > 0 {
				break
			}
		}
	}
	return probes
}

// dives ask for any design that works, of either kind, by keeping to the brackets that have been run most.
// Until there is one, no run can put a rival out, and each would be lowered from its ceiling step by step.
func (s *search) dives() (categories []category) {
	const deepest = 3 // runs under lighter loads than that are slow, as are those of pipelines
	most := map[sim.Role]int{}
	for _, e := range s.brackets {
		if e.high > 0 && e.probes <= deepest && e.layout.PP == 1 {
			most[e.role] = max(most[e.role], e.probes)
		}
	}
	for _, role := range []sim.Role{sim.Aggregated, sim.Decode} {
		categories = append(categories, category{1, rough, func(d *design) bool {
			other := func(g *group) bool { return g.low == 0 && g.probes != most[g.role] }
			return d.serve.role == role && !d.pipelined() && s.categories[0].admits(d) && !slices.ContainsFunc(d.groups(), other)
		}})
	}
	return categories
}

// probesOf returns a probe for each side that has yet to show that it carries its part of a design's rate.
func (s *search) probesOf(d *design, toBeat, resolution float64) (probes []probe) {
	for _, g := range d.groups() {
		need := d.rate / float64(g.replicas)
		if g.low*justBelow >= need || s.demand == 0 && g.low*resolution >= need {
			continue
		}
		// Steps down from the ceiling lengthen until one meets the SLO, and then bisect.
		rate := g.high * math.Pow(firstDrop, float64(int(1)<<min(g.probes, 3)))
		if g.low > 0 {
			rate = math.Sqrt(g.low * g.high)
		}
		// One failure at the rate below which it cannot win puts it out. The first
		// run is lower still, so that it stays out if long runs show that the leader was overrated.
		if least := s.leastToWin(d, g, toBeat); least > g.low && (g.low == 0 || least > rate) {
			rate = least
			if g.low == 0 && s.demand == 0 && g.role == sim.Aggregated {
				rate /= withinReach
			}
		}
		if rate > need || rate*resolution > need && s.demand > 0 {
			rate = need
		}
		p := probe{bracket: g.bracket, rate: rate}
		if g.role == sim.Prefill && s.traffic.perSession > 0 {
			p.decode = d.serve.bracket
		}
		if p.decode == nil || p.decode.low > 0 {
			probes = append(probes, p)
		}
	}
	return probes
}

// leastToWin returns the rate that each of a side's replicas needs, for its design to cost less than some amount.
func (s *search) leastToWin(d *design, g *group, cost float64) float64 {
	if s.demand == 0 {
		return d.hourly() / cost / float64(g.replicas)
	}
	further := math.Floor((cost*s.demand - d.hourly()) / (float64(g.gpus) * g.price))
	return s.demand / (float64(g.replicas) + further)
}

// finalists returns the winners of all categories, cheapest first, at the rates that they have shown.
func (s *search) finalists() []design {
	designs := sizer{s, proven}.designs()
	var winners []design
	for _, c := range s.categories {
		winners = append(winners, c.leaders(designs)...)
	}
	return slices.DeleteFunc(designs, func(d design) bool { return !slices.Contains(winners, d) })
}

// cheapest screens with a budget of runs, and returns the cheapest finalist if there is one.
func (s *search) cheapest(ctx context.Context, budget int) (*design, error) {
	if _, err := s.run(ctx, budget, func() {}); err != nil {
		return nil, err
	}
	if finalists := s.finalists(); len(finalists) > 0 {
		return &finalists[0], nil
	}
	return nil, nil
}
