package gating

import (
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"moesim/input"
	"moesim/internal/order"
	"moesim/skew"
	"moesim/units"
)

func shape(layers, experts, topK int) Shape {
	s := Shape{ModelLayers: layers, Experts: experts, TopK: topK}
	for l := range layers {
		s.Layers = append(s.Layers, l)
	}
	return s
}

func deepSeek() Shape {
	s := shape(61, 256, 8)
	s.Layers, s.Gate, s.Groups, s.GroupsPerToken = s.Layers[3:], gateSigmoidBias, 8, 4
	s.Sigma, s.Cluster = 0.68, 0.65
	return s
}

func mustNew(t testing.TB, c skew.Config, s Shape, seed uint64) *Popularity {
	t.Helper()
	p, err := readAndNew(c, s, seed)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func writeFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func near(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	if !(math.Abs(got-want) <= tolerance) {
		t.Errorf("%s = %.5g, want %.5g within %.2g", what, got, want, tolerance)
	}
}

func rankLoads[T int64 | float64](loads []T, ranks int) []T {
	sums := make([]T, ranks)
	for e, l := range loads {
		sums[e*ranks/len(loads)] += l
	}
	return sums
}

// imbalance is max/mean over contiguous ranks, averaged over layers.
func imbalance(shares [][]float64, ranks int) (mean float64) {
	for _, layer := range shares {
		mean += MaxOverMean(rankLoads(layer, ranks)) / float64(len(shares))
	}
	return mean
}

func correlation(a, b [][]float64) (mean float64) {
	for l := range a {
		mean += stat.Correlation(a[l], b[l], nil) / float64(len(a))
	}
	return mean
}

func TestDeepSeekDefaultLooksLikeItsRecordings(t *testing.T) {
	var ep8, ep32 []float64
	for seed := range uint64(100) {
		shares := mustNew(t, skew.Config{}, deepSeek(), seed).Shares(0, 0)
		ep8, ep32 = append(ep8, imbalance(shares, 8)), append(ep32, imbalance(shares, 32))
		near(t, "EP8", ep8[seed], 1.85, 0.25)
		near(t, "EP32", ep32[seed], 2.55, 0.35)
	}
	t.Logf("EP8 %.2f to %.2f, EP32 %.2f to %.2f", slices.Min(ep8), slices.Max(ep8), slices.Min(ep32), slices.Max(ep32))

	// Published for independent log-normal draws with this sigma: 1.21 and 1.71.
	shares := mustNew(t, skew.Config{Kind: "lognormal"}, deepSeek(), 1).Shares(0, 0)
	near(t, "unclustered EP8", imbalance(shares, 8), 1.21, 0.04)
	near(t, "unclustered EP32", imbalance(shares, 32), 1.71, 0.08)
	near(t, "correlation between layers", correlation(shares[1:], shares), 0, 0.04)
}

func TestFamiliesHaveTheirSpread(t *testing.T) {
	const experts = 512
	cv := func(c skew.Config) float64 {
		return stat.PopStdDev(mustNew(t, c, shape(1, experts, 2), 1).Shares(0, 0)[0], nil) * experts
	}
	near(t, "uniform", cv(skew.Config{Kind: "uniform"}), 0, 1e-12)
	near(t, "log-normal", cv(skew.Config{Kind: "lognormal", Sigma: 0.5}), math.Sqrt(math.Expm1(0.25)), 0.01)
	near(t, "flattened", cv(skew.Config{Sigma: 1, Strength: 0.5}), math.Sqrt(math.Expm1(0.25)), 0.01)
	near(t, "Dirichlet", cv(skew.Config{Kind: "dirichlet", Alpha: 4}), 0.5, 0.01)

	zipf := mustNew(t, skew.Config{Kind: "zipf", Exponent: 1, Cluster: 1}, shape(1, 3, 1), 1).Shares(0, 0)[0]
	if want := []float64{6. / 11, 3. / 11, 2. / 11}; !floats.EqualApprox(zipf, want, 1e-12) {
		t.Errorf("Zipf shares = %v, want %v", zipf, want)
	}
}

// extremes are the corners of the settings' ranges.
var extremes = []skew.Config{
	{Kind: "uniform"},
	{Sigma: 10, Strength: 10},
	{Sigma: 3, PhaseShift: 1},
	{Kind: "zipf", Exponent: 10},
	{Kind: "dirichlet", Alpha: 0.01, Strength: 10},
	{Kind: "dirichlet", Alpha: 1e6, Strength: 1e-300},
}

// Under Zipf's law the commonest of n ids is one token in ln n + 0.577, and each of its experts gets them all.
func TestHashedLayersFollowTheCommonestToken(t *testing.T) {
	s := shape(3, 256, 6)
	s.Sigma, s.HashLayers, s.Vocab = 0.1, 2, 100_000
	shares := mustNew(t, skew.Config{}, s, 1).Shares(0, 0)
	harmonic := func(n float64) float64 { return math.Log(n) + 0.5772 + 0.5/n }
	commonest, rare := 1/harmonic(100_000), 1-harmonic(43)/harmonic(100_000) // 43 ids cover the experts
	near(t, "a hashed layer's hottest share", floats.Max(shares[1]), commonest/6+rare/256, 1e-4)
	near(t, "a scored layer's max/mean", MaxOverMean(shares[2]), 1.3, 0.05)
	near(t, "max/mean when asked for none", MaxOverMean(mustNew(t, skew.Config{Kind: "uniform"}, s, 1).Shares(0, 0)[0]), 1, 1e-9)
}

func TestSharesAreAlwaysPossible(t *testing.T) {
	for _, c := range extremes {
		for _, s := range []Shape{shape(2, 1, 1), shape(2, 8, 2), shape(2, 8, 8), shape(2, 512, 64)} {
			for _, layer := range mustNew(t, c, s, 1).Shares(0, 0.3) {
				near(t, "sum", floats.Sum(layer), 1, 1e-12)
				if most := slices.Max(layer) * float64(s.TopK); most > 1+1e-12 || slices.Min(layer) < 0 {
					t.Errorf("%+v, top-%d of %d: inclusion probability %g", c, s.TopK, s.Experts, most)
				}
			}
		}
	}
}

func TestDriftAndShift(t *testing.T) {
	s := deepSeek()
	c := skew.Config{Kind: "lognormal", Drift: units.Duration(time.Minute), ShiftAt: units.Duration(610 * time.Second)}
	p := mustNew(t, c, s, 1)
	at := func(seconds time.Duration) [][]float64 { return p.Shares(p.Epoch(seconds*time.Second), 0) }
	near(t, "within an epoch", correlation(at(0), at(14)), 1, 1e-12)
	near(t, "an epoch later", correlation(at(0), at(15)), 0.9, 0.03)
	near(t, "across a drift's end", correlation(at(59), at(60)), 0.9, 0.03)
	near(t, "a drift later", correlation(at(0), at(60)), 0, 0.04)
	near(t, "before the shift", correlation(at(599), at(609)), 0.9, 0.03)
	near(t, "across the shift", correlation(at(609), at(610)), 0, 0.04)
	near(t, "after the shift", correlation(at(610), at(615)), 0.9, 0.03)
	near(t, "skew after years", imbalance(at(1e8), 256), imbalance(at(0), 256), 1e-9)

	if epoch := mustNew(t, skew.Config{}, s, 1).Epoch(time.Hour); epoch != 0 {
		t.Errorf("a steady skew reached epoch %d", epoch)
	}
}

func TestPhases(t *testing.T) {
	p := mustNew(t, skew.Config{Kind: "lognormal", Sigma: 0.2, PhaseShift: 0.3}, deepSeek(), 1)
	near(t, "correlation of the phases", correlation(p.Shares(0, 0), p.Shares(0, 1)), 0.7, 0.03)

	p = mustNew(t, skew.Config{Loads: []float64{3, 1, 0}, PrefillFile: writeFile(t, "0,2,2\n1,1,2\n")}, shape(3, 3, 1), 1)
	want := []float64{0.375, 0.375, 0.25, 0.5, 0.25, 0.25, 0.375, 0.375, 0.25}
	if got := slices.Concat(p.Shares(0, 0.5)...); !p.Phased() || !floats.EqualApprox(got, want, 1e-12) {
		t.Errorf("half prefill: shares = %v, want %v", got, want)
	}
}

func TestGivenLoadsHoldUntilTheShift(t *testing.T) {
	loads := []float64{40, 64, 160, 64, 48, 64, 40, 32}
	p := mustNew(t, skew.Config{Loads: loads, ShiftAt: units.Duration(time.Second)}, shape(200, 8, 2), 1)
	for _, layer := range p.Shares(0, 0) {
		if floats.Scale(512, layer); !floats.EqualApprox(layer, loads, 1e-9) {
			t.Fatalf("loads = %v, want %v", layer, loads)
		}
	}
	near(t, "correlation", correlation(p.Shares(0, 0), p.Shares(1, 0)), 0, 0.1)
	near(t, "max/mean", imbalance(p.Shares(1, 0), 8), 2.5, 1e-9)
}

func TestBadSettingsAreRefused(t *testing.T) {
	counts := writeFile(t, "1,2,3,4\n")
	for _, tc := range []struct {
		c    skew.Config
		want string
	}{
		{skew.Config{Kind: "zipff"}, `skew.kind: unknown value "zipff"; did you mean "zipf"?`},
		{skew.Config{Sigma: math.NaN()}, "skew.sigma: found NaN"},
		{skew.Config{Cluster: 2}, "skew.cluster: found 2, expected 0 to 1"},
		{skew.Config{Overloaded: 0.5}, "skew.overloaded_above"},
		{skew.Config{Drift: 1}, "skew.drift"},
		{skew.Config{Kind: "zipf", Sigma: 1}, "skew.sigma: only"},
		{skew.Config{Alpha: 1}, "skew.alpha: only"},
		{skew.Config{Exponent: 1}, "skew.exponent: only"},
		{skew.Config{Kind: "uniform", ShiftAt: 1}, "skew.shift_at: a uniform"},
		{skew.Config{Cluster: 1, ShiftAt: 1}, "skew.shift_at: cluster"},
		{skew.Config{File: counts, Kind: "zipf"}, "skew.kind"},
		{skew.Config{File: counts, Cluster: 0.5}, "skew.cluster"},
		{skew.Config{File: counts, Routing: "replay"}, "skew.file: found counts, expected a per-token log"},
		{skew.Config{PrefillFile: counts + "x"}, "skew.prefill_file"},
		{skew.Config{Routing: "replay"}, "no log"},
		{skew.Config{Loads: []float64{1, 2}}, "skew.loads: found counts for 2 experts, expected the model's 4"},
		{skew.Config{Loads: []float64{0, 0, 0, 0}}, "only zeros"},
		{skew.Config{Loads: []float64{1, -1, 1, 1}}, "found -1 for expert 1"},
		{skew.Config{Loads: []float64{1, 1, 7, 1}}, "found 70% of the load on expert 2, expected at most 50%"},
	} {
		_, err := readAndNew(tc.c, shape(2, 4, 2), 1)
		if !input.IsProblem(err) || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%+v: got %v, want %q", tc.c, err, tc.want)
		}
	}
	if _, err := readAndNew(skew.Config{Sigma: 1}, Shape{ModelLayers: 2}, 1); err == nil {
		t.Error("a dense model took a skew")
	}
}

func TestPublicRecordings(t *testing.T) {
	data := os.Getenv("MOESIM_DATA")
	if data == "" {
		t.Skip("MOESIM_DATA is not set")
	}
	for _, tc := range []struct {
		file              string
		shape             Shape
		expert, ep8, ep32 float64
	}{
		{"deepseek-v3_synthetic.json", deepSeek(), 5.51, 1.61, 2.06},
		{"gpt-oss-20b_math.csv", shape(24, 32, 4), 3.74, 1.71, 3.74},
		{"mixtral-8x7b_c4.csv", shape(30, 8, 2), 1.11, 1.11, 0},
		{"olmoe_github.csv", shape(18, 64, 8), 5.22, 1.57, 3.01},
		{"deepseek-v2-lite_layer12.jsonl", shape(26, 64, 6), 6.94, 2.20, 3.68},
	} {
		shares := mustNew(t, skew.Config{File: filepath.Join(data, "inputs", "expert-loads", tc.file)}, tc.shape, 1).Shares(0, 0)
		near(t, tc.file+" experts", imbalance(shares, tc.shape.Experts), tc.expert, 0.005)
		near(t, tc.file+" EP8", imbalance(shares, 8), tc.ep8, 0.005)
		if tc.ep32 > 0 {
			near(t, tc.file+" EP32", imbalance(shares, 32), tc.ep32, 0.005)
		}
	}
}

func TestCapacity(t *testing.T) {
	got := []int64{Capacity(1.25, 256, 2, 8), Capacity(1, 3, 2, 8), Capacity(1.1, 200, 2, 8), Capacity(1e300, 9, 2, 8)}
	if want := []int64{80, 1, 55, 9}; !slices.Equal(got, want) {
		t.Errorf("capacities = %v, want %v", got, want)
	}
}

func BenchmarkNew(b *testing.B) {
	for b.Loop() {
		mustNew(b, skew.Config{}, deepSeek(), 1)
	}
}

func BenchmarkShares(b *testing.B) {
	p := mustNew(b, skew.Config{}, deepSeek(), 1)
	for b.Loop() {
		p.Shares(0, 0)
	}
}

func readAndNew(c skew.Config, s Shape, seed uint64) (*Popularity, error) {
	recorded, err := Read(c, s)
	if err != nil {
		return nil, err
	}
	return New(c, recorded, s, seed)
}

func TestDealtDrawsFollowEachLayersShares(t *testing.T) {
	const tokens, epoch = 1_000_000, 5
	s := deepSeek()
	p := mustNew(t, skew.Config{Drift: units.Duration(time.Minute), PhaseShift: 0.5}, s, 1)
	for _, prefill := range []float64{0, 0.5, 1} {
		layers, shares, counts := p.Layers(epoch, prefill), p.Shares(epoch, prefill), make([]int64, s.Experts)
		for layer, drawn := range layers.Draws(rand.New(rand.NewPCG(1, 2)), tokens, make([]int64, s.Experts)) {
			Deal(layers[layer], drawn, counts)
			for e, n := range counts {
				if want := shares[layer][e] * tokens * float64(s.TopK); math.Abs(float64(n)-want) > 6*math.Sqrt(want) {
					t.Fatalf("prefill %g, layer %d: expert %d has %d, and its share is %.0f", prefill, layer, e, n, want)
				}
			}
		}
	}
}

func TestBinnedSortAgreesWithAGeneralOne(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for n := 1; n < 300; n++ {
		values := make([]float64, n)
		for i := range values {
			values[i] = math.Round(100*rng.NormFloat64()) * float64(n%7) // with ties, and sometimes nothing else
		}
		if !slices.EqualFunc(descending(values), order.Descending(values), func(a int32, b int) bool { return int(a) == b }) {
			t.Fatalf("%v is sorted wrongly", values)
		}
	}
}
