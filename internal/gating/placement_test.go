package gating

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"moesim/input"
	"moesim/skew"
)

func TestBalanceMatchesDeepSeeksExample(t *testing.T) {
	got := skew.Balance([][]float64{
		{90, 132, 40, 61, 104, 165, 39, 4, 73, 56, 183, 86},
		{20, 107, 104, 64, 19, 197, 187, 157, 172, 86, 16, 27},
	}, 16, 8, 4, 2).Slots
	want := [][]int32{
		{5, 6, 5, 7, 8, 4, 3, 4, 10, 9, 10, 2, 0, 1, 11, 1},
		{7, 10, 6, 8, 6, 11, 8, 9, 2, 4, 5, 1, 5, 0, 3, 1},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("slots = %v, want %v", got, want)
	}
}

func TestBalanceLevelsDeepSeeksSteps(t *testing.T) {
	shares := mustNew(t, skew.Config{}, deepSeek(), 1).Shares(0, 0)
	p := skew.Balance(shares, 288, 32, 1, 1)
	rng, counts, rows := rand.New(rand.NewPCG(1, 2)), make([]int64, 256), make([]int64, 288)
	var before, after float64
	for layer := range shares {
		NewDrawer(shares[layer], 8).Draw(rng, 128*32, counts)
		p.Spread(layer, counts, rows)
		before += MaxOverMean(rankLoads(counts, 32)) / 58
		after += MaxOverMean(rankLoads(rows, 32)) / 58
	}
	// TensorRT-LLM measured 2.56 and 1.11.
	t.Logf("%.2f before, %.2f after", before, after)
	near(t, "before", before, 2.56, 0.3)
	near(t, "after", after, 1.1, 0.05)
}

func TestBalanceKeepsEveryExpertAndAssignment(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		experts, ranks := 4*(1+rng.IntN(6)), 1+rng.IntN(8)
		slots := experts + rng.IntN(2*experts)
		loads, counts, rows := make([]float64, experts), make([]int64, experts), make([]int64, slots)
		for e := range loads {
			counts[e] = rng.Int64N(3) * rng.Int64N(50)
			loads[e] = float64(counts[e])
		}
		p := skew.Balance([][]float64{loads}, slots, ranks, 1+rng.IntN(4), 1+rng.IntN(4))
		p.Spread(0, counts, rows)
		for e, count := range counts {
			var parts []int64
			for _, slot := range p.Copies(0, e) {
				if p.Slots[0][slot] == int32(e) {
					parts = append(parts, rows[slot])
				}
			}
			if len(parts) == 0 || rankLoads(parts, 1)[0] != count || slices.Max(parts)-slices.Min(parts) > 1 {
				t.Fatalf("loads %v in slots %v: expert %d has rows %v", loads, p.Slots, e, parts)
			}
		}
	}
}

func TestSpreadFavoursNoCopy(t *testing.T) {
	p, rows, totals := skew.Linear(1, 2, 2, 3), make([]int64, 5), make([]float64, 5)
	for other := range int64(3000) {
		p.Spread(0, []int64{1, other}, rows)
		for slot, n := range rows {
			totals[slot] += float64(n)
		}
	}
	for _, slot := range p.Copies(0, 0) {
		near(t, "rows of a copy", totals[slot], 1000, 90)
	}
}

func TestFixedPlacements(t *testing.T) {
	for _, tc := range []struct {
		p     *skew.Placement
		slots []int32
		first []int
	}{
		{skew.Linear(2, 5, 3, 0), []int32{0, 1, 2, 3, 4}, []int{0, 2, 4, 5}},
		{skew.Linear(2, 4, 2, 2), []int32{0, 1, 2, 3, 0, 1}, []int{0, 3, 6}},
		{skew.RoundRobin(2, 5, 3), []int32{0, 3, 1, 4, 2}, []int{0, 2, 4, 5}},
	} {
		if !slices.Equal(tc.p.Slots[1], tc.slots) || !slices.Equal(tc.p.First, tc.first) {
			t.Errorf("got %v from %v, want %v from %v", tc.p.Slots[1], tc.p.First, tc.slots, tc.first)
		}
	}
}

func TestMoves(t *testing.T) {
	var got [][2]int
	to := skew.NewPlacement([][]int32{{3, 3, 1, 0, 2, 1}}, 4, 2)
	Moves(skew.Linear(1, 4, 2, 2), to, 0, []int{0, 1}, func(expert, rank int) { got = append(got, [2]int{expert, rank}) })
	if want := [][2]int{{3, 0}, {2, 1}}; !slices.Equal(got, want) {
		t.Errorf("moves = %v, want %v", got, want)
	}
}

func TestPlacementFileRoundTrip(t *testing.T) {
	s := deepSeek()
	want := skew.Balance(mustNew(t, skew.Config{}, s, 1).Shares(0, 0), 290, 32, 8, 4)
	for _, written := range []*skew.Placement{want, want.WithDenseLayers(s.Layers, s.ModelLayers)} {
		var file strings.Builder
		if err := written.WriteJSON(&file); err != nil {
			t.Fatal(err)
		}
		got, err := readPlacement(writeFile(t, file.String()), s, 32)
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%d layers did not come back: %v", len(written.Slots), err)
		}
	}
}

func TestBadPlacementFiles(t *testing.T) {
	for text, want := range map[string]string{
		`[[0,1,1,1]]`:           "found no slot for expert 2",
		`[[0,1,2,3]]`:           "found expert 3 in slot 3, expected 0 to 2",
		`[[0,1,2,0],[0,1,2]]`:   "found 3 slots, expected 4",
		`[[0],[0],[0]]`:         "found 3 layers, expected the model's 2",
		`[[0,1,2]]`:             "at least one for each of 4 ranks",
		`{"counts": [[0,1,2]]}`: "found no expert map",
		``:                      "found 0 layers",
	} {
		_, err := readPlacement(writeFile(t, text), shape(2, 3, 1), 4)
		if !input.IsProblem(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func BenchmarkBalance(b *testing.B) {
	shares := mustNew(b, skew.Config{}, deepSeek(), 1).Shares(0, 0)
	for b.Loop() {
		skew.Balance(shares, 288, 32, 1, 1)
	}
}

func BenchmarkSpread(b *testing.B) {
	p, counts, rows := skew.Linear(1, 256, 32, 32), slices.Repeat([]int64{77}, 256), make([]int64, 288)
	b.ReportAllocs()
	for b.Loop() {
		p.Spread(0, counts, rows)
	}
}

func readPlacement(path string, s Shape, ranks int) (*skew.Placement, error) {
	m, err := ReadMap(path, s)
	if err != nil {
		return nil, err
	}
	return m.Place(ranks)
}
