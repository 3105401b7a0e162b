package chart

import (
	"bytes"
	"errors"
	"image/color"
	"image/png"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"gonum.org/v1/plot/vg"

	"moesim/input"
	"moesim/internal/metrics"
	"moesim/sim"
)

func TestPNGsHaveInkAndClearEdges(t *testing.T) {
	for _, f := range gallery(strings.Repeat("A long name. ", 30)) {
		img, err := png.Decode(bytes.NewReader(render(t, f, PNG)))
		if err != nil {
			t.Fatal(err)
		}
		b, coloured := img.Bounds(), 0
		for y := range b.Dy() {
			for x := 0; x < b.Dx(); x += 7 {
				c := color.NRGBAModel.Convert(img.At(x, y)).(color.NRGBA)
				if c.R != c.B {
					coloured++
				}
				if c != paper && (min(x, y) < 3 || x >= b.Dx()-3 || y >= b.Dy()-3) {
					t.Fatalf("%s is clipped at %d,%d", f.Name, x, y)
				}
			}
		}
		if coloured < 20 {
			t.Errorf("%s has only %d coloured pixels", f.Name, coloured)
		}
	}
}

func TestLabelsDoNotCollide(t *testing.T) {
	for _, name := range []string{"tp8", strings.Repeat("专家", 200)} {
		for _, f := range gallery(name) {
			checkLabels(t, f.Name, drawn(t, f))
		}
	}
}

func checkLabels(t *testing.T, name string, d drawing) {
	t.Helper()
	var boxes []vg.Rectangle
	for _, l := range d.labels {
		corner := vg.Point{X: vg.Length(l.x), Y: vg.Length(l.y)}
		r := vg.Rectangle{Min: corner, Max: corner.Add(vg.Point{X: vg.Length(l.width), Y: vg.Length(digitHeight * l.size)})}
		if r.Min.X < 0 || r.Max.X.Points() > d.width || covers(boxes, r) || l.size < 7 {
			t.Errorf("%s: %q is cut off, covers another label or is too small", name, l.text)
		}
		boxes = append(boxes, r)
	}
}

func TestSameBytesEachTimeAndConcurrently(t *testing.T) {
	figures := gallery("µ é Ж 专")
	for _, name := range []string{ExpertHeatMap, "winners"} {
		for format, magic := range map[Format]string{PNG: "\x89PNG", SVG: "<?xml", PDF: "%PDF"} {
			var outputs [3][]byte
			var group sync.WaitGroup
			for i, f := range []Figure{named(t, figures, name), named(t, figures, name), named(t, gallery("µ é Ж 专"), name)} {
				group.Go(func() { outputs[i] = render(t, f, format) })
			}
			group.Wait()
			if !bytes.HasPrefix(outputs[0], []byte(magic)) || !bytes.Equal(outputs[0], outputs[1]) || !bytes.Equal(outputs[0], outputs[2]) {
				t.Errorf("%s.%s is not repeatable, or not of its format", name, format)
			}
		}
	}
	if pdf := render(t, figures[0], PDF); !bytes.Contains(pdf, []byte("CreationDate (D:1970")) {
		t.Error("the PDF's date depends on the clock")
	}
}

func TestUsersTextStaysText(t *testing.T) {
	const text = `"><b>&专`
	for _, f := range gallery(text + "\x00\xff\n") {
		svg, err := f.InlineSVG()
		if err != nil {
			t.Fatal(err)
		}
		if !strings.HasPrefix(svg, "<svg ") || strings.Contains(svg, " id=") || strings.Contains(svg, "<b>") || strings.Contains(svg, "font-variant") {
			t.Errorf("%s cannot be inlined: %.300s", f.Name, svg)
		}
		fromRun := slices.ContainsFunc(Run(result()), func(r Figure) bool { return r.Name == f.Name })
		if d := readSVG(t, []byte(svg)); d.elements["b"] || !fromRun && !strings.Contains(d.text, text) {
			t.Errorf("%s lost the text:\n%s", f.Name, d.text)
		}
	}
}

func TestMissingGlyphsAreSpelledOut(t *testing.T) {
	figure := func(label string) Figure { return Parity("", label, []Dot{{X: 1, Y: 1}}) }
	for _, format := range []Format{PNG, PDF} {
		if !bytes.Equal(render(t, figure("专😀"), format), render(t, figure("[U+4E13][U+1F600]"), format)) {
			t.Errorf("%s does not spell out what its font lacks", format)
		}
		if bytes.Equal(render(t, figure("Ж"), format), render(t, figure("[U+0416]"), format)) {
			t.Errorf("%s spells out what its font has", format)
		}
	}
}

func TestFiguresWithoutDataAreLeftOut(t *testing.T) {
	dense, sliced := result(), result()
	dense.Skew = nil
	sliced.Skew.RankLoadsBefore, sliced.Skew.RankLoadsAfter = nil, nil
	for i := range sliced.Series {
		sliced.Series[i].Imbalance = new(1.0)
	}
	all := []string{LatencyHistogram, LatencyCDF, LatencyTail, RankTime, OverTime, ExpertLoad, ExpertHeatMap, LayerTimeline, ImbalanceOverTime, RankLoadsEPLB}
	for name, c := range map[string]struct {
		figures []Figure
		want    []string
	}{
		"everything":       {Run(result()), all},
		"no EP":            {Run(sliced), all[:8]},
		"dense":            {Run(dense), all[:5]},
		"nothing ran":      {Run(&sim.Result{Skew: &sim.SkewResult{ExpertLoads: [][]int64{{0, 0}}, Layers: []sim.LayerSkew{{}}}, Series: []metrics.Point{{}}}), nil},
		"empty layer":      {Layer(&sim.LayerResult{}), nil},
		"every run failed": {Compare("", []Candidate{{"a", []float64{1, 2}, []*sim.Result{nil}}}), nil},
		"one load ran":     {Compare("", []Candidate{{"a", []float64{1, 2}, []*sim.Result{nil, dense}}}), []string{LatencyThroughput, CDFLowLoad}},
		"two loads":        {Compare("", []Candidate{{"a", []float64{2, 1}, []*sim.Result{dense, dense}}}), []string{LatencyThroughput, LoadSweep, CDFLowLoad, CDFHighLoad}},
	} {
		if got := column(c.figures, func(f Figure) string { return f.Name }); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestDegenerateDataIsDrawn(t *testing.T) {
	awkward := []float64{0, 1, 1, 1 + 1e-15, -3, 7e5, 1e-320, 1e-90, 1e90, math.MaxFloat64, math.NaN(), math.Inf(1), math.Inf(-1)}
	random := rand.New(rand.NewPCG(1, 2))
	value := func() float64 { return awkward[random.IntN(len(awkward))] }
	values := func() []float64 { return column(make([]int, random.IntN(5)), func(int) float64 { return value() }) }
	names := func() []string { return make([]string, random.IntN(4)) }
	for round := range 60 {
		dots := column(values(), func(x float64) Dot { return Dot{X: x, Y: value(), Label: "a"} })
		figures := slices.Concat(Run(&sim.Result{TTFT: evenly(round%3, time.Duration(round%4)*time.Hour)}), []Figure{
			{},
			Sweep("", "", []Panel{{Lines: []Line{{X: values(), Y: values(), Low: values(), High: values(), Ticks: names()}}}}),
			Parity("", "", dots), Frontier("", "", dots, dots, &Dot{X: value(), Y: value()}, Limit{X: value()}),
			WinnerMap("", "", "", names(), names(), names(), [][]int{{0, 9, -7}, nil, {Tie}}),
			Distributions("", names(), make([]Latencies, round%3)),
		})
		for _, f := range figures {
			for _, p := range drawn(t, f).paths { // which refuses NaN
				if slices.ContainsFunc(slices.Concat(p.outlines...), func(xy [2]float64) bool { return xy[across] < 0 || xy[across] > pageWidth.Points() }) {
					t.Fatalf("round %d: %q leaves the page", round, f.Title)
				}
			}
			if round == 1 {
				render(t, f, PNG)
				render(t, f, PDF)
			}
		}
	}
}

func TestEveryAxisCanBeRead(t *testing.T) {
	random, text := rand.New(rand.NewPCG(3, 4)), newTypesetter(keepMissing)
	for range 1000 {
		lo := math.Pow(10, 9*random.Float64()-3)
		values := []float64{lo, lo * math.Pow(10, 6*math.Pow(random.Float64(), 3))}
		for _, a := range []axis{linearAxis("", values), zeroAxis("", values), logAxis("", values)} {
			for _, r := range []ticker{{a, 170, false, text}, {a, 110, true, text}} {
				ticks, _ := r.ticks()
				var labels []string
				for _, tick := range ticks {
					if !tick.IsMinor() {
						labels = append(labels, tick.Label)
					}
				}
				if len(labels) < 2 || len(distinct(labels)) < len(labels) {
					t.Fatalf("%g to %g (log %v, vertical %v) is labelled %q", a.min, a.max, a.log, r.vertical, labels)
				}
			}
		}
	}
}

func TestLargeRunsGiveSmallSVGs(t *testing.T) {
	r, random := result(), rand.New(rand.NewPCG(5, 6))
	r.ITL = evenly(100_000, time.Microsecond)
	r.Ranks = column(make([]int, 10_000), func(int) sim.Rank {
		wait := random.Float64()
		return sim.Rank{Time: metrics.Shares{Experts: 1 - wait, Wait: wait}}
	})
	r.Skew.Layers = make([]sim.LayerSkew, 60)
	r.Skew.ExpertLoads = column(r.Skew.Layers, func(sim.LayerSkew) []int64 {
		return column(make([]int, 512), func(int) int64 { return random.Int64N(1000) })
	})
	for _, f := range Run(r) {
		if size := len(render(t, f, SVG)); size > 60_000 {
			t.Errorf("%s takes %d bytes", f.Name, size)
		}
	}
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, io.ErrShortWrite }

func TestWriteReportsFailures(t *testing.T) {
	f := Parity("parity", "ms", []Dot{{X: 1, Y: 1}})
	for _, format := range []Format{PNG, SVG, PDF} {
		if err := f.Write(fullDisk{}, format); !errors.Is(err, io.ErrShortWrite) {
			t.Errorf("%s: got %v", format, err)
		}
	}
	if f.Write(io.Discard, "gif") == nil {
		t.Error("an unknown format was accepted")
	}
}

func TestParseFormat(t *testing.T) {
	for name, want := range map[string]Format{"png": PNG, ".SVG": SVG, "Pdf": PDF, "jpeg": "", "": ""} {
		if got, err := ParseFormat(name); got != want || input.IsProblem(err) != (want == "") {
			t.Errorf("%q: got %q, %v", name, got, err)
		}
	}
}
