package plan

import (
	"math"
	"slices"
	"testing"

	"moesim/sim"
)

// everyDesign lists all tunings of all layouts, and all pairs of sides with all counts of replicas.
func everyDesign(t *testing.T, p *planner) (designs []design) {
	t.Helper()
	var brackets []*bracket
	for _, m := range p.gpuTypes {
		for _, plain := range p.layouts(m) {
			for _, side := range append(m.tunings(plain), plain) {
				specs, err := p.specsOf(m, side, roles)
				if err != nil {
					t.Fatal(err)
				}
				for _, s := range specs {
					brackets = append(brackets, newBracket(s, p.slo))
				}
			}
		}
	}
	for _, serve := range brackets {
		for n := 1; n*serve.gpus() <= p.MaxGPUs; n++ {
			if serve.role == sim.Aggregated {
				designs = append(designs, design{serve: group{serve, n}})
			}
			for _, prefill := range brackets {
				if serve.role != sim.Decode || prefill.role != sim.Prefill || prefill.gpuType != serve.gpuType {
					continue
				}
				for k := 1; n*serve.gpus()+k*prefill.gpus() <= p.MaxGPUs; k++ {
					designs = append(designs, design{serve: group{serve, n}, prefill: group{prefill, k}})
				}
			}
		}
	}
	return designs
}

// The exhaustive search uses no bound and no short run. It asks of every design
// whether long runs carry a load that would make it 2% cheaper than the pick.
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
				hourly := float64(d.gpus()) * d.serve.price
				if d.rate = p.traffic.rate; d.rate == 0 {
					d.rate = 1.02 * slices.Min(best.HighestRate.Samples) * hourly / best.hourly()
				} else if hourly >= best.hourly() {
					continue
				}
				if resolved, carries := carriesOnEverySeed(t, p, d); carries {
					t.Errorf("%s %v carries %.3g requests/s, and the pick is %s %v with %.3g", resolved, d.settings(), d.rate, best.Layout, best.Settings, best.Rate)
				}
			}
			t.Logf("%s %v, of %d designs", best.Layout, best.Settings, len(designs))
		})
	}
}

func carriesOnEverySeed(t *testing.T, p *planner, d design) (layout string, carries bool) {
	t.Helper()
	resolved, err := p.scenario(&d)
	if err != nil {
		t.Fatal(err)
	}
	c := resolved.Config
	if p.traffic.rate > 0 {
		c.Workload.Rate *= 1 + headroom
	}
	for range seeds {
		r, err := p.try(t.Context(), c)
		if err != nil {
			t.Fatal(err)
		} else if !met(r) {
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
