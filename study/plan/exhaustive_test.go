package plan

import (
	"math"
	"slices"
	"testing"

	"moesim/sim"
)

// everySpec bounds all tunings of all layouts, with all batch limits.
func everySpec(t *testing.T, p *planner) []*replicaSpec {
	t.Helper()
	var all []trial
	for _, pf := range p.platforms {
		for _, n := range sizes(pf.gpu(), p.MaxGPUs) {
			for _, l := range p.layouts(pf, n) {
				for _, plain := range pf.choices(l) {
					for _, tuned := range append(p.expertTunings(plain), plain) {
						for _, c := range append(draftTunings(tuned), tuned) {
							all = append(all, trial{[]choice{c}, roles, false}, trial{[]choice{c}, []sim.Role{sim.Aggregated, sim.Decode}, true})
						}
					}
				}
			}
		}
	}
	if _, err := p.boundAll(t.Context(), all); err != nil {
		t.Fatal(err)
	}
	return p.specs
}

// everyDesign lists every spec, and all pairs of sides, with all counts of replicas.
func everyDesign(t *testing.T, p *planner) (designs []design) {
	t.Helper()
	var brackets []*bracket
	for _, s := range everySpec(t, p) {
		brackets = append(brackets, newBracket(s, p.slo))
	}
	for _, serve := range brackets {
		for n := 1; n*serve.gpus <= p.MaxGPUs; n++ {
			if serve.role == sim.Aggregated {
				designs = append(designs, design{serve: group{serve, n}})
			}
			for _, prefill := range brackets {
				if serve.role != sim.Decode || prefill.role != sim.Prefill || !serve.pairsWith(prefill.replicaSpec) {
					continue
				}
				for k := 1; n*serve.gpus+k*prefill.gpus <= p.MaxGPUs; k++ {
					designs = append(designs, design{serve: group{serve, n}, prefill: group{prefill, k}})
				}
			}
		}
	}
	return slices.DeleteFunc(designs, func(d design) bool { return !p.affords(&d) })
}

// The exhaustive search uses no bound and no short run. It asks of every design
// whether long runs carry a load that would make it 2% cheaper than the pick. Of
// thousands, some pass by chance, so those that do are set against the pick in runs ten times as long.
func TestNoDesignIsMuchCheaperThanThePick(t *testing.T) {
	for name, request := range exhaustiveSpaces(t) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			best := mustSearch(t, request).Best
			p, err := newPlanner(t.Context(), request)
			if err != nil {
				t.Fatal(err)
			}
			designs := everyDesign(t, p)
			if len(designs) < 15 {
				t.Fatalf("only %d designs", len(designs))
			}
			for _, d := range designs {
				hourly := d.hourly()
				if d.rate = p.traffic.rate; d.rate == 0 {
					d.rate = 1.02 * slices.Min(best.HighestRate.Samples) * hourly / best.hourly()
				} else if hourly >= best.hourly() {
					continue
				}
				resolved, carries := carriesOnEverySeed(t, p, d)
				if carries && (p.traffic.rate > 0 || trueCost(t, p, best.design) > 1.02*trueCost(t, p, d)) {
					t.Errorf("%s %v carries %.3g requests/s, and the pick is %s %v with %.3g", resolved, d.settings(), d.rate, best.Layout, best.Settings, best.Rate)
				}
			}
			t.Logf("%s %v, of %d designs", best.Layout, best.Settings, len(designs))
		})
	}
}

// trueCost returns a design's price for each request a second, at its highest rate in a very long run.
func trueCost(t *testing.T, p *planner, d design) float64 {
	t.Helper()
	c, _, err := p.stressed(&d)
	if err != nil {
		t.Fatal(err)
	}
	c.Workload.Requests *= 10
	rate, err := (&rateSearch{planner: p, step: 1.005}).highest(t.Context(), c, d.rate)
	if err != nil {
		t.Fatal(err)
	}
	t.Logf("%s %v carries up to %.4g requests/s", d.layoutName(), d.settings(), rate)
	return d.hourly() / rate
}

func carriesOnEverySeed(t *testing.T, p *planner, d design) (layout string, carries bool) {
	t.Helper()
	if p.traffic.rate == 0 {
		d.rate /= 1 + p.headroom // which stress adds again
	}
	c, repeats, err := p.stressed(&d)
	if err != nil {
		t.Fatal(err)
	}
	c.Workload = p.traffic.heavier(c.Workload, 1+p.headroom)
	c = p.traffic.atRate(c, c.Workload.Rate)
	for range repeats {
		r, err := p.try(t.Context(), c, probeAbortShare)
		if err != nil {
			t.Fatal(err)
		} else if !holds(r) {
			return "", false
		}
		c.Seed++
	}
	return c.LayoutName(), true
}

func TestNoReplicaCarriesMoreThanItsCeiling(t *testing.T) {
	for name, request := range exhaustiveSpaces(t) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p, err := newPlanner(t.Context(), request)
			if err != nil {
				t.Fatal(err)
			}
			p.traffic.rate = 0 // so that each design runs at its own
			for _, d := range everyDesign(t, p) {
				if d.prefill.bracket != nil || d.serve.replicas > 1 {
					continue
				}
				d.rate = math.Max(1.01*d.serve.ceiling, 0.5)
				if layout, carries := carriesOnEverySeed(t, p, d); carries {
					t.Errorf("%s %v carries more than its ceiling of %.3g requests/s", layout, d.settings(), d.serve.ceiling)
				}
			}
		})
	}
}
