package chart

import (
	"bytes"
	"image/png"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"moesim/sim"
)

func drawn(t *testing.T, f Figure) drawing {
	t.Helper()
	return readSVG(t, render(t, f, SVG))
}

func near(t *testing.T, what string, got []float64, want ...float64) {
	t.Helper()
	if !slices.EqualFunc(got, want, func(g, w float64) bool { return math.Abs(g-w) <= 0.01*math.Abs(w) }) {
		t.Errorf("%s read %.4g off the axis, want %v", what, got, want)
	}
}

// reach reads the furthest coordinate of each outline.
func reach(outlines [][][2]float64, coordinate int, scale func(float64) float64) []float64 {
	return column(outlines, func(o [][2]float64) float64 {
		return scale(slices.Max(column(o, func(p [2]float64) float64 { return p[coordinate] })))
	})
}

// centres reads the middle of each outline.
func centres(outlines [][][2]float64, coordinate int, scale func(float64) float64) []float64 {
	return column(outlines, func(o [][2]float64) float64 {
		var sum float64
		for _, p := range o {
			sum += p[coordinate]
		}
		return scale(sum / float64(len(o)))
	})
}

func TestPercentilesAreMarkedAtTheirValues(t *testing.T) {
	for _, c := range []struct {
		n        int
		log      bool
		p50, p99 float64
	}{{11, false, 6, 10.9}, {201, true, 101, 199}} {
		for _, f := range Run(&sim.Result{TTFT: evenly(c.n, time.Millisecond)}) {
			d := drawn(t, f)
			x := d.scale(t, across, c.log)
			near(t, f.Name+" p99", reach(d.last(t, "stroke", vermilion), across, x), c.p99)
			d.paths = slices.DeleteFunc(d.paths, func(p svgPath) bool { return !strings.Contains(p.style, "dasharray") })
			near(t, f.Name+" p50", reach(d.last(t, "stroke", ink), across, x), c.p50)
		}
	}
}

func TestHistogramHoldsEverySample(t *testing.T) {
	ms := time.Millisecond
	d := drawn(t, named(t, Run(&sim.Result{TPOT: distributionOf(10*ms, 10*ms, 10*ms, 20*ms)}), LatencyHistogram))
	near(t, "bars", reach(d.last(t, "fill", skyBlue), up, d.scale(t, up, false)), 75, 25)
}

func TestCurvesFollowTheDistribution(t *testing.T) {
	figures := Run(&sim.Result{TTFT: evenly(1000, time.Millisecond)})
	cdf, tail := drawn(t, named(t, figures, LatencyCDF)), drawn(t, named(t, figures, LatencyTail))
	x, y := cdf.scale(t, across, true), cdf.scale(t, up, false)
	for _, p := range cdf.last(t, "stroke", blue)[0] {
		if math.Abs(y(p[up])-x(p[across])/10) > 1 {
			t.Fatalf("the CDF passes through %.1f%% at %.1f ms", y(p[up]), x(p[across]))
		}
	}
	x, y = tail.scale(t, across, true), tail.scale(t, up, true)
	for _, p := range tail.last(t, "stroke", blue)[0] {
		if math.Abs(y(p[up])-(100-x(p[across])/10)) > 2 {
			t.Fatalf("the tail passes through %.1f%% at %.1f ms", y(p[up]), x(p[across]))
		}
	}
}

func TestBarsReachTheirValues(t *testing.T) {
	figures := Run(result())
	d := drawn(t, named(t, figures, ExpertLoad))
	y := d.scale(t, up, false)
	near(t, "overloaded experts", reach(d.last(t, "fill", vermilion), up, y), 2)
	near(t, "other experts", reach(d.last(t, "fill", skyBlue), up, y), 1, 0.6, 0.4)
	near(t, "threshold", reach(d.last(t, "stroke", vermilion), up, y), 1.5)

	d = drawn(t, named(t, figures, RankTime))
	y = d.scale(t, up, false)
	near(t, "experts", reach(d.last(t, "fill", blue), up, y), 70, 25)
	near(t, "attention above them", reach(d.last(t, "fill", skyBlue), up, y), 100, 55)

	d = drawn(t, named(t, Layer(result().Skew.Typical), LayerTimeline))
	x := d.scale(t, across, false)
	near(t, "end of GEMMs", reach(d.last(t, "fill", blue), across, x), 80, 40)
	near(t, "end of waiting", reach(d.last(t, "fill", vermilion), across, x), 80, 80)
	near(t, "end of combine", reach(d.last(t, "fill", tint(green)), across, x), 100, 100)
}

func TestPointsSitAtTheirValues(t *testing.T) {
	d := drawn(t, Parity("", "ms", []Dot{{X: 2, Y: 3}, {X: 400, Y: 350}, {X: 0, Y: 1}}))
	dots := d.last(t, "fill", blue)
	near(t, "measured", centres(dots, across, d.scale(t, across, true)), 2, 400)
	near(t, "predicted", centres(dots, up, d.scale(t, up, true)), 3, 350)
	if !strings.Contains(d.text, "1 of 2 within 20%") {
		t.Errorf("the count is wrong:\n%s", d.text)
	}

	d = drawn(t, Sweep("", "x", []Panel{{"y", []Line{{X: []float64{3, 1, 2, 4}, Y: []float64{30, 10, math.NaN(), 35}}}}}))
	near(t, "sweep", centres(d.last(t, "fill", blue), up, d.scale(t, up, false)), 10, 30, 35)
	if line := d.last(t, "stroke", blue); len(line) != 1 || len(line[0]) != 2 {
		t.Errorf("the line crosses its gap: %v", line)
	}

	d = drawn(t, Frontier("x", "y", nil, []Dot{{X: 4, Y: 9}, {X: 8, Y: 5}}, &Dot{X: 8, Y: 5}, Limit{"SLO", 10}))
	near(t, "limit", reach(d.last(t, "stroke", vermilion), across, d.scale(t, across, false)), 10)
	near(t, "best", centres(d.last(t, "fill", yellow), across, d.scale(t, across, false)), 8)

	d = drawn(t, named(t, Run(result()), ImbalanceOverTime))
	near(t, "rebalance", reach(d.last(t, "stroke", orange), across, d.scale(t, across, false)), 4)
}

func TestWinnerIsNamedInItsCell(t *testing.T) {
	d := drawn(t, WinnerMap("", "x", "y", []string{"x0", "x1"}, []string{"y0", "y1"}, []string{"a", "b"}, [][]int{{0, 1}, {0, Tie}}))
	place := map[string]svgLabel{}
	for _, l := range d.labels {
		place[l.text] = l // cells come after the legend
	}
	if math.Abs(place["b"].x-place["x1"].x) > 5 || math.Abs(place["b"].y-place["y0"].y) > 1 {
		t.Errorf("b is at %v, not in the column of %v and the row of %v", place["b"], place["x1"], place["y0"])
	}
}

func TestHeatMapIsBrightAtHotExperts(t *testing.T) {
	f := named(t, Run(result()), ExpertHeatMap)
	img, err := png.Decode(bytes.NewReader(render(t, f, PNG)))
	if err != nil {
		t.Fatal(err)
	}
	d := drawn(t, f)
	label := func(text string, last bool) svgLabel {
		matches := slices.DeleteFunc(slices.Clone(d.labels), func(l svgLabel) bool { return l.text != text })
		if last {
			return slices.MaxFunc(matches, func(a, b svgLabel) int { return int(a.y - b.y) })
		}
		return matches[0]
	}
	greenAt := func(layer, expert string) uint32 {
		_, g, _, _ := img.At(int(label(expert, false).x*dpi/72), int((d.height-label(layer, true).y)*dpi/72)).RGBA()
		return g
	}
	if greenAt("3", "0") < 2*greenAt("4", "0") || greenAt("4", "3") < 2*greenAt("3", "3") {
		t.Error("the hot experts are not the bright cells")
	}
}

func TestLongTimesAreInSeconds(t *testing.T) {
	d := drawn(t, named(t, Run(&sim.Result{E2E: evenly(11, 10*time.Second)}), LatencyCDF))
	near(t, "p99", reach(d.last(t, "stroke", vermilion), across, d.scale(t, across, false)), 109)
	if !strings.Contains(d.text, "latency (s)") {
		t.Errorf("the unit is wrong:\n%s", d.text)
	}
}
