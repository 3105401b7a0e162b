package gating

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/combin"

	"moesim/skew"
)

// inclusion routes tokens, ten a request, and returns the share that pick each expert.
func inclusion(t *testing.T, p *Popularity, tokens int) []float64 {
	t.Helper()
	router, rates := p.NewRouter(1), make([]float64, p.shape.Experts)
	for request := range tokens / 10 {
		picks := router.Route(0, 0, Run{Request: int64(request), Tokens: 10}, nil)
		for token := range slices.Chunk(picks, p.shape.TopK) {
			if distinct(token, 1) != p.shape.TopK {
				t.Fatalf("a token picked %v", token)
			}
			for _, e := range token {
				rates[e] += 1 / float64(tokens)
			}
		}
	}
	return rates
}

// distinct counts the blocks of the given size that a token's experts are in.
func distinct(experts []int32, size int32) int {
	blocks := make([]int32, len(experts))
	for i, e := range experts {
		blocks[i] = e / size
	}
	slices.Sort(blocks)
	return len(slices.Compact(blocks))
}

func TestRoutingKeepsTheShares(t *testing.T) {
	const tokens = 100_000
	for _, tc := range []struct {
		c skew.Config
		s Shape
	}{
		{skew.Config{Loads: []float64{160, 64, 64, 64, 48, 40, 40, 32}}, shape(1, 8, 2)},
		{skew.Config{Loads: []float64{100, 0, 99, 98, 2, 1}}, shape(1, 6, 3)},
		{skew.Config{Sigma: 1.3}, shape(1, 128, 8)},
		{skew.Config{Sigma: 1}, shape(1, 16, 1)},
		{skew.Config{Sigma: 1, Correlation: 0.3}, shape(1, 32, 4)},
	} {
		p := mustNew(t, tc.c, tc.s, 1)
		shares := p.Shares(0, 0)[0]
		for e, rate := range inclusion(t, p, tokens) {
			want := min(shares[e]*float64(tc.s.TopK), 1)
			noise := math.Sqrt(want * (1 - want) * (1 + 9*tc.c.Correlation) / tokens)
			near(t, fmt.Sprintf("inclusion of expert %d of %d", e, tc.s.Experts), rate, want, 4*noise+1e-9)
		}
	}
}

// meanBlocks is the mean number of blocks of the given size that a token reaches.
func meanBlocks(p *Popularity, size int32, tokens int) (mean float64) {
	for token := range slices.Chunk(p.NewRouter(1).Route(0, 0, Run{Tokens: tokens}, nil), p.shape.TopK) {
		mean += float64(distinct(token, size)) / float64(tokens)
	}
	return mean
}

func TestUniformRoutingReachesHypergeometricRanks(t *testing.T) {
	p := mustNew(t, skew.Config{Kind: "uniform"}, deepSeek(), 1)
	for _, ranks := range []float64{2, 8, 32, 128} {
		want := ranks * (1 - combin.GeneralizedBinomial(256-256/ranks, 8)/combin.GeneralizedBinomial(256, 8))
		near(t, fmt.Sprintf("ranks reached of %g", ranks), meanBlocks(p, int32(256/ranks), 50_000), want, 0.015)
	}
}

func TestCorrelationHoldsWithinARequestOnly(t *testing.T) {
	const requests, experts, correlation = 40_000, 64, 0.15
	router := mustNew(t, skew.Config{Kind: "uniform", Correlation: correlation}, shape(1, experts, 1), 1).NewRouter(1)
	pick := func(request int64) int32 { return router.Route(0, 0, Run{Request: request, Tokens: 1}, nil)[0] }
	var within, across float64
	for request := range int64(requests) {
		first := pick(request)
		if pick(request+1) == first {
			across++
		}
		if pick(request) == first {
			within++
		}
	}
	near(t, "agreement within a request", within/requests, correlation+(1-correlation)/experts, 0.007)
	near(t, "agreement across requests", across/requests, 1./experts, 0.003)
}

func TestRouterFollowsEpochAndPhase(t *testing.T) {
	p := mustNew(t, skew.Config{Loads: []float64{0, 1, 0, 0, 0, 0}, PrefillFile: writeFile(t, "0,0,0,1,0,0"), ShiftAt: 1}, shape(4, 6, 1), 1)
	router := p.NewRouter(1)
	for _, epoch := range []int{0, 1, 0} {
		for phase := range 2 {
			for layer, shares := range p.Shares(epoch, float64(phase)) {
				if e := router.Route(epoch, layer, Run{Tokens: 1, Prefill: phase == 1}, nil)[0]; shares[e] != 1 {
					t.Errorf("epoch %d, phase %d: picked %d from %v", epoch, phase, e, shares)
				}
			}
		}
	}
}

func TestReplayKeepsTheLogsTokensInOrder(t *testing.T) {
	log := writeFile(t, `{"topk_ids":[0,1]} {"topk_ids":[3,2]} {"topk_ids":[4,0]}`)
	router := mustNew(t, skew.Config{File: log, Routing: "replay"}, shape(2, 5, 2), 1).NewRouter(1)
	picks := router.Route(0, 1, Run{Request: 7, Tokens: 1}, nil)
	picks = router.Route(0, 1, Run{Request: 7, Position: 1, Tokens: 3}, picks)
	looped := []int32{0, 1, 3, 2, 4, 0, 0, 1, 3, 2, 4, 0}
	if start := slices.Index(looped, picks[0]); !slices.Equal(picks, looped[start:][:8]) {
		t.Errorf("replayed %v", picks)
	}
}

func TestScoresFollowTheSharesAndTheGroupLimit(t *testing.T) {
	for _, gate := range []string{gateSoftmax, gateSigmoid} {
		s := shape(1, 32, 4)
		s.Gate = gate
		p := mustNew(t, skew.Config{Routing: "scores"}, s, 1)
		rates := inclusion(t, p, 30_000)
		floats.Scale(0.25, rates)
		near(t, gate+" distance from the shares", floats.Distance(rates, p.Shares(0, 0)[0], 1)/2, 0, 0.015)
	}
	p := mustNew(t, skew.Config{Routing: "scores"}, deepSeek(), 1)
	for token := range slices.Chunk(p.NewRouter(1).Route(0, 0, Run{Tokens: 2000}, nil), 8) {
		if distinct(token, 32) > 4 {
			t.Fatalf("a token reached over 4 groups: %v", token)
		}
	}
	near(t, "correlation with the shares", stat.Correlation(inclusion(t, p, 10_000), p.Shares(0, 0)[0], nil), 1, 0.05)
}

func TestGates(t *testing.T) {
	scores := []float64{0.9, 0.2, 0.75, 0.6, 0.8, 0.5} // in three groups, whose sums are 1.1, 1.35 and 1.3
	for _, tc := range []struct {
		gate    string
		groups  int
		experts []int32
	}{
		{gateSoftmax, 0, []int32{0, 4}},
		{gateSigmoid, 0, []int32{0, 4}},
		{gateSoftmax, 1, []int32{0, 1}},
		{gateSigmoidBias, 1, []int32{2, 3}},
		{gateSigmoidBias, 2, []int32{4, 2}},
	} {
		g, err := newGate(Shape{Experts: 6, TopK: 2, Gate: tc.gate, Groups: 3, GroupsPerToken: tc.groups})
		if err != nil {
			t.Fatal(err)
		}
		copy(g.scores, scores)
		if experts := g.pick(nil); !slices.Equal(experts, tc.experts) {
			t.Errorf("%+v: got %v", tc, experts)
		}
	}
	if _, err := newGate(Shape{Experts: 6, TopK: 3, Groups: 3, GroupsPerToken: 1}); err == nil {
		t.Error("a gate may pick 3 experts from a group of 2")
	}
}

func BenchmarkRoute(b *testing.B) {
	for _, c := range []skew.Config{{Sigma: 0.68}, {Sigma: 1.3}, {Correlation: 0.03}, {Routing: "scores"}} {
		b.Run(fmt.Sprintf("sigma=%g,correlation=%g,%s", c.Sigma, c.Correlation, c.Routing), func(b *testing.B) {
			router := mustNew(b, c, deepSeek(), 1).NewRouter(1)
			var picks []int32
			for i := 0; b.Loop(); i++ {
				picks = router.Route(0, i%58, Run{Tokens: 256}, picks[:0])
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*256), "ns/token")
			b.ReportAllocs()
		})
	}
}
