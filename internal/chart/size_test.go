package chart

import (
	"bytes"
	"image/png"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/plot/vg"

	"moesim/input"
)

func sized(f Figure, size Size) Figure {
	f.Size = size
	return f
}

func TestNarrowFiguresStackTheirPanelsAndLoseNoWord(t *testing.T) {
	for _, f := range About("deepseek-v3 on 144 x h800 as dp144+ep, sglang; concurrency 12,672; decode only", gallery("tp8")...) {
		d := drawn(t, sized(f, Narrow))
		checkLabels(t, f.Name, d)
		if strings.Contains(d.text, "…") || !strings.Contains(d.text, "deepseek-v3 on") {
			t.Errorf("%s lost words:\n%s", f.Name, d.text)
		}
	}
	d := drawn(t, sized(named(t, Run(result()), LatencyCDF), Narrow))
	if ttft, tpot := d.label(t, "TTFT"), d.label(t, "TPOT"); ttft.x != tpot.x || ttft.y <= tpot.y {
		t.Errorf("TTFT is at %v, and not above TPOT at %v", ttft, tpot)
	}
}

func TestAPanelAloneHasItsSizeAndOnlyItsOwnKeys(t *testing.T) {
	panels := named(t, Run(result()), OverTime).Panels()
	want := []string{"over-time-time-to-first-token", "over-time-inter-token-latency", "over-time-queue", "over-time-kv-cache"}
	if got := column(panels, func(f Figure) string { return f.Name }); !slices.Equal(got, want) {
		t.Fatalf("the panels are %v", got)
	}
	for i, f := range panels {
		if got := strings.Contains(drawn(t, f).text, "Queued requests"); got != (i == 2) {
			t.Errorf("%s: the queue's key is there: %v", f.Name, got)
		}
	}
	config, err := png.DecodeConfig(bytes.NewReader(render(t, sized(panels[0], Size{3.5, 2.5}), PNG)))
	if err != nil || config.Width != 3.5*dpi || config.Height != 2.5*dpi {
		t.Errorf("it is %d by %d pixels, %v", config.Width, config.Height, err)
	}
}

func TestEveryPanelKeepsItsNumbers(t *testing.T) {
	figures := gallery("tp8")
	for _, f := range figures {
		for i, c := range f.sheet.charts {
			if !slices.ContainsFunc(c.series, func(s Series) bool { return anyShowable(s.X) && len(s.X) == len(s.Y) }) {
				t.Errorf("panel %d of %s has no numbers", i, f.Name)
			}
		}
	}
	if s := named(t, figures, RankTime).Numbers()[1]; s.Name != "Attention" || !slices.Equal(s.Y, []float64{30, 30}) {
		t.Errorf("stacked bars keep %+v, and not their own heights", s)
	}
	// The axis of these is in seconds.
	e2e := named(t, figures, LatencyCDF).Panels()[3].Numbers()[0]
	if longest := slices.Max(e2e.X); !strings.HasSuffix(e2e.XLabel, "(ms)") || math.Abs(longest/200e3-1) > 0.01 {
		t.Errorf("the longest is %g of %s", longest, e2e.XLabel)
	}
}

func TestSVGHoldsEachLabelToItsWidthInAnyFont(t *testing.T) {
	svg := string(render(t, Gains([]Change{{"0000", 2, 1, 1}}, nil), SVG))
	// A digit of Liberation Sans is 1139/2048 of an em wide.
	if !regexp.MustCompile(`<text textLength="16.7" [^>]*>0000<`).MatchString(svg) || strings.Count(svg, "<text ") != strings.Count(svg, "textLength") {
		t.Errorf("got %s", svg)
	}
}

func TestGainsLabelsStayOffTheBars(t *testing.T) {
	const long = "periodic EPLB with 8 redundant experts and a backend"
	d := drawn(t, sized(Gains(nil, []Change{{"first", 1.5, 1.4, 0.5}, {long, 0.5, 0.6, 1.5}}), Narrow))
	for _, bar := range slices.Concat(d.last(t, "fill", blue), d.last(t, "fill", orange), d.last(t, "fill", green)) {
		ys := column(bar, func(p [2]float64) float64 { return p[up] })
		for _, l := range []svgLabel{d.label(t, "first"), d.label(t, long)} {
			if descent := l.size / 4; l.y-descent < slices.Max(ys) && slices.Min(ys) < l.y+l.size {
				t.Errorf("%q is level with a bar", l.text)
			}
		}
	}
}

func TestACrowdedFrontierLabelsEveryPoint(t *testing.T) {
	dots := []Dot{{11, 0.5, "h200", "3 x h200 as tp1/tp2"}, {29, 0.085, "h200", "4 x h200 as 2xtp1/dp2+ep"},
		{30, 0.083, "h200", "4 x h200 as tp1xpp2/dp2+ep"}, {31, 0.081, "h200", "4 x h200 as dp2+ep/dp2+ep"}}
	for _, size := range []Size{{}, Wide, Narrow} {
		d := drawn(t, sized(Frontier("x", "y", dots, dots, &dots[3], Limit{"SLO", 40}), size))
		checkLabels(t, FrontierName, d)
		for _, dot := range dots {
			d.label(t, dot.Label)
		}
	}
}

func TestASweepsBaselineIsClearOfTheFrameAndItsPanelsAreNamed(t *testing.T) {
	lines := []Line{{Label: "tp8", X: []float64{0, 1}, Y: []float64{1, 2}}}
	f := Sweep("sweep", "skew.sigma", []Panel{{"p99 ITL (ms)", lines}, {"p99 TTFT (ms)", lines}})
	if x := f.sheet.charts[0].x; x.position(0) < margin/2 {
		t.Errorf("the axis begins at %g", x.min)
	}
	if got := f.Numbers()[1].Panel; got != "p99 TTFT" {
		t.Errorf("the second panel's numbers are headed %q", got)
	}
}

func TestALongSeriesHasNoSymbolInItsKey(t *testing.T) {
	times := counting(make([]int, 2*sweptPoints))
	f := Sweep("series", "Time (s)", []Panel{{"y", []Line{{Label: "long", X: times, Y: times}}}})
	if got := f.sheet.legend[0].pen; !reflect.DeepEqual(got, seriesPen(0).lineOnly()) {
		t.Errorf("the key is drawn with %+v", got)
	}
}

func TestParseSize(t *testing.T) {
	for text, want := range map[string]vg.Point{
		"3.5in": {X: 252}, "127x50.8mm": {X: 360, Y: 144}, "4in X 3in": {X: 288, Y: 216}, "240×180 pt": {X: 240, Y: 180},
		"": {}, "3.5": {}, "1in": {}, "4x0in": {}, "4x99in": {}, "nanxnanin": {}, "4x3x2in": {}, "800px": {}, "4cmx3in": {},
	} {
		got, err := ParseSize(text)
		if refused := want == (vg.Point{}); input.IsProblem(err) != refused || !refused && got.points() != want {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
}
