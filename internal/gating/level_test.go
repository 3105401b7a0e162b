package gating

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/optimize/convex/lp"

	"moesim/skew"
)

// leastBusiest solves the linear programme: its variables are the rows of
// each slot whose expert has copies, each rank's slack, and the busiest load.
func leastBusiest(t *testing.T, p *skew.Placement, counts []int64, slotRank []int) float64 {
	var slots, experts []int
	b := slices.Repeat([]float64{0}, p.Ranks)
	for slot, expert := range p.Slots[0] {
		if len(p.Copies(0, int(expert))) == 1 {
			b[slotRank[slot]] -= float64(counts[expert])
			continue
		}
		slots = append(slots, slot)
		if !slices.Contains(experts, int(expert)) {
			experts, b = append(experts, int(expert)), append(b, float64(counts[expert]))
		}
	}
	busiest := len(slots) + p.Ranks
	a, cost := mat.NewDense(len(b), busiest+1, nil), make([]float64, busiest+1)
	for i, slot := range slots {
		a.Set(slotRank[slot], i, 1)
		a.Set(p.Ranks+slices.Index(experts, int(p.Slots[0][slot])), i, 1)
	}
	for rank := range p.Ranks {
		a.Set(rank, len(slots)+rank, 1)
		a.Set(rank, busiest, -1)
	}
	cost[busiest] = 1
	least, _, err := lp.Simplex(cost, a, b, 1e-9, nil)
	if err != nil {
		t.Fatal(err)
	}
	return least
}

func TestLevelerMatchesALinearProgramme(t *testing.T) {
	var leveler Leveler
	worst, helped := 0.0, 0
	const cases = 40
	for seed := range uint64(cases) {
		rng := rand.New(rand.NewPCG(seed, 1))
		ranks := 4 << rng.IntN(4)
		experts, slots := 8*ranks, (8+1+rng.IntN(2))*ranks
		expected, counts, scale := make([]float64, experts), make([]int64, experts), []float64{30, 3000}[rng.IntN(2)]
		for e := range counts { // a step strays from what EPLB expected
			expected[e] = math.Exp(rng.NormFloat64())
			counts[e] = int64(scale * expected[e] * math.Exp(0.4*rng.NormFloat64()))
		}
		p := skew.Balance([][]float64{expected}, slots, ranks, 1, 1)
		rows, slotRank := make([]int64, slots), make([]int, slots)
		for slot := range slotRank {
			slotRank[slot] = slot / (slots / ranks)
		}
		even := slices.Max(p.RankRows(0, counts, rows, make([]int64, ranks)))
		leveler.Level(p, 0, counts, rows, slotRank)
		loads, dealt := make([]int64, ranks), make([]int64, experts)
		for slot, n := range rows {
			loads[slotRank[slot]] += n
			dealt[p.Slots[0][slot]] += n
		}
		if !slices.Equal(dealt, counts) || slices.Min(rows) < 0 {
			t.Fatalf("seed %d: the rows %v do not divide the counts %v", seed, rows, counts)
		}
		excess := float64(slices.Max(loads))/leastBusiest(t, p, counts, slotRank) - 1
		if excess < -1e-9 || excess > 0.01 {
			t.Errorf("seed %d: the busiest rank is %.2f%% above the optimum", seed, 100*excess)
		}
		worst, helped = max(worst, excess), helped+int(min(max(even-slices.Max(loads), 0), 1))
	}
	if t.Logf("at worst %.2f%% above the optimum", 100*worst); helped < cases/2 {
		t.Errorf("only %d of %d cases beat an even division", helped, cases)
	}
}

func TestWaterLevel(t *testing.T) {
	for amount, want := range map[float64]float64{0: 1, 1: 2, 4: 4, 19: 11} {
		if got := WaterLevel([]float64{10, 1, 3}, amount); got != want {
			t.Errorf("%g fills to %g, want %g", amount, got, want)
		}
	}
}
