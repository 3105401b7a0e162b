package gating

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"moesim/skew"
)

var thorough = flag.Bool("thorough", false, "compare Draw with routed tokens on 20 times the samples")

// batchStats are the features of a batch's counts that decide its time.
type batchStats [3]struct{ n, sum, squares float64 }

var statNames = [...]string{"experts hit", "busiest of 8 ranks", "busiest expert"}

func (s *batchStats) add(counts []int64) {
	hit := int64(0)
	for _, c := range counts {
		hit += min(c, 1)
	}
	for i, v := range [...]int64{hit, slices.Max(rankLoads(counts, 8)), slices.Max(counts)} {
		s[i].n++
		s[i].sum += float64(v)
		s[i].squares += float64(v * v)
	}
}

func (s *batchStats) meanAndSD(i int) (mean, sd float64) {
	mean = s[i].sum / s[i].n
	return mean, math.Sqrt(max(s[i].squares/s[i].n-mean*mean, 0))
}

func TestDrawMatchesRoutedTokens(t *testing.T) {
	budget := 250_000 // assignments routed for each case
	if *thorough {
		budget *= 20
	}
	var worst [len(statNames)]float64
	for _, s := range []Shape{shape(1, 8, 2), shape(1, 16, 1), shape(1, 32, 4), shape(1, 128, 8), shape(1, 512, 10)} {
		for _, c := range []skew.Config{{Kind: "uniform"}, {Sigma: 0.68, Cluster: 0.65}, {Sigma: 1.3}} {
			p := mustNew(t, c, s, 1)
			for _, tokens := range []int{1, 5, 20, 40, 56, 80, 110, 180, 400, 1500, 10_000} {
				routed, drawn := sampleBatches(p, tokens, min(max(budget/(tokens*s.TopK), 8), budget/100))
				for i, name := range statNames {
					want, wantSD := routed.meanAndSD(i)
					got, sd := drawn.meanAndSD(i)
					noise := sd * math.Sqrt(1/routed[i].n+1/drawn[i].n)
					what := fmt.Sprintf("%s (sigma %g, %d tokens, top-%d of %d)", name, c.Sigma, tokens, s.TopK, s.Experts)
					near(t, "mean "+what, got, want, 0.01*want+3.5*noise)
					near(t, "deviation of "+what, sd, wantSD, 0.01*want+4*noise)
					worst[i] = max(worst[i], math.Abs(got/want-1))
				}
			}
		}
	}
	t.Logf("largest error in the mean of %q: %.4f", statNames, worst)
}

func sampleBatches(p *Popularity, tokens, batches int) (routed, drawn batchStats) {
	router, drawer := p.NewRouter(uint64(tokens)), NewDrawer(p.Shares(0, 0)[0], p.shape.TopK)
	rng, counts := rand.New(rand.NewPCG(1, uint64(tokens))), make([]int64, p.shape.Experts)
	var picks []int32
	for range batches {
		clear(counts)
		picks = router.Route(0, 0, Run{Tokens: tokens}, picks[:0])
		for _, e := range picks {
			counts[e]++
		}
		routed.add(counts)
	}
	for range max(batches, 500) {
		drawer.Draw(rng, int64(tokens), counts)
		drawn.add(counts)
	}
	return routed, drawn
}

func TestDrawnCountsHaveBinomialMoments(t *testing.T) {
	const batches = 20_000
	rng := rand.New(rand.NewPCG(1, 2))
	for _, s := range []Shape{shape(1, 8, 2), shape(1, 64, 8)} {
		shares := mustNew(t, skew.Config{Sigma: 1}, s, 1).Shares(0, 0)[0]
		drawer, counts := NewDrawer(shares, s.TopK), make([]int64, s.Experts)
		for _, n := range []float64{3, 50, 250, 1000, 1e12} {
			sums, squares := make([]float64, s.Experts), make([]float64, s.Experts)
			for range batches {
				drawer.Draw(rng, int64(n), counts)
				for e, c := range counts {
					d := float64(c) - n*shares[e]*float64(s.TopK)
					sums[e] += d
					squares[e] += d * d
				}
			}
			for e, share := range shares {
				p := share * float64(s.TopK)
				variance := max(n*p*(1-p), 1e-6)
				what := fmt.Sprintf(" of expert %d of %d at %g tokens", e, s.Experts, n)
				near(t, "bias"+what, sums[e]/batches, 0, 4.5*math.Sqrt(variance/batches))
				near(t, "variance"+what, squares[e]/batches, variance, 0.1*variance+0.01)
			}
		}
	}
}

func TestDrawConservesAssignments(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for _, c := range extremes {
		for _, s := range []Shape{shape(1, 1, 1), shape(1, 2, 1), shape(1, 8, 7), shape(1, 8, 8), shape(1, 64, 6), shape(1, 512, 64)} {
			drawer, counts := NewDrawer(mustNew(t, c, s, 1).Shares(0, 0.5)[0], s.TopK), make([]int64, s.Experts)
			for tokens := int64(0); tokens < 2e12; tokens += tokens/3 + 1 {
				drawer.Draw(rng, tokens, counts)
				if rankLoads(counts, 1)[0] != tokens*int64(s.TopK) || slices.Min(counts) < 0 || slices.Max(counts) > tokens {
					t.Fatalf("%+v, %d tokens, top-%d: counts %v", c, tokens, s.TopK, counts)
				}
			}
		}
	}
}

func BenchmarkDraw(b *testing.B) {
	drawer := NewDrawer(mustNew(b, skew.Config{}, deepSeek(), 1).Shares(0, 0)[0], 8)
	rng, counts := rand.New(rand.NewPCG(1, 2)), make([]int64, 256)
	for _, tokens := range []int64{1, 32, 64, 80, 128, 256, 4096, 1e12} {
		b.Run(fmt.Sprint(tokens), func(b *testing.B) {
			for b.Loop() {
				drawer.Draw(rng, tokens, counts)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(counts)), "ns/expert")
		})
	}
}

func BenchmarkNewDrawer(b *testing.B) {
	shares := mustNew(b, skew.Config{}, deepSeek(), 1).Shares(0, 0)[0]
	for b.Loop() {
		NewDrawer(shares, 8)
	}
}
