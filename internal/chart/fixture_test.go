package chart

import (
	"bytes"
	"encoding/xml"
	"errors"
	"image/color"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"moesim/internal/metrics"
	"moesim/sim"
)

// evenly is the distribution of n latencies of 1, 2, ... n steps.
func evenly(n int, step time.Duration) metrics.Distribution {
	samples := make([]time.Duration, n)
	for i := range samples {
		samples[i] = time.Duration(i+1) * step
	}
	return distributionOf(samples...)
}

func distributionOf(latencies ...time.Duration) metrics.Distribution {
	h := metrics.NewHistogram()
	for _, latency := range latencies {
		h.Add(latency, 1)
	}
	return h.Distribution()
}

// result has data for every figure. Expert 0 of layer 3 and expert 3 of layer 4 are hot.
func result() *sim.Result {
	r := &sim.Result{
		TTFT: evenly(200, time.Millisecond), TPOT: evenly(10, time.Millisecond),
		ITL: evenly(500, 50*time.Microsecond), E2E: evenly(200, time.Second), OutputTokensPerSPerGPU: new(500.0),
		Skew: &sim.SkewResult{
			OverloadedAbove: 1.5, ExpertLoads: [][]int64{{200, 100, 60, 40}, {50, 50, 50, 250}},
			Layers: []sim.LayerSkew{{Layer: 3}, {Layer: 4}}, Rebalances: []sim.Rebalance{{StartS: 3, DoneS: 4}},
			RankLoadsBefore: []float64{1.5, 0.5}, RankLoadsAfter: []float64{1.1, 0.9},
			Typical: &sim.LayerResult{
				Layer: 3, Tokens: 200, Loads: []int64{200, 100, 60, 40}, OverloadedAbove: 1.5, LayerUS: 100, BalancedLayerUS: 80,
				Ranks: []sim.LayerRank{
					{Rank: 0, DispatchUS: 10, ExpertsUS: 70, CombineUS: 20},
					{Rank: 1, DispatchUS: 10, ExpertsUS: 30, IdleUS: 40, CombineUS: 20},
				},
			},
		},
		Ranks: []sim.Rank{
			{Rank: 0, Time: metrics.Shares{Experts: 0.7, Attention: 0.3}},
			{Rank: 1, Time: metrics.Shares{Experts: 0.25, Attention: 0.3, Wait: 0.45}},
		},
	}
	for i := range 10 {
		x := float64(i)
		r.Series = append(r.Series, metrics.Point{Seconds: x + 0.5, Running: x, Queued: 1, KVUse: x / 10, TTFT: new(x + 20), ITL: new(5.0), Imbalance: new(2 - x/10)})
	}
	return r
}

// gallery has every kind of figure, with the text wherever a caller can put its own.
func gallery(text string) []Figure {
	dots := []Dot{{10, 11, text, text}, {20, 15, "b", ""}, {40, 9, "b", "far"}}
	return slices.Concat(
		Run(result()),
		Compare(text, []Candidate{{text, []float64{1, 8}, []*sim.Result{result(), result()}}, {"b", []float64{1, 8}, []*sim.Result{result(), nil}}}),
		[]Figure{
			Sweep("sweep", text, []Panel{{text, []Line{{Label: text, Ticks: []string{text, "b", "c", "d", "e", "f"}, Y: []float64{1, 2, 3, 4, 5, 6}}}}}),
			WinnerMap("winners", text, text, []string{text, "b"}, []string{text, "d"}, []string{text, "f"}, [][]int{{0, 1}, {Tie, None}}),
			Gains([]Change{{text, 1.2, 0.9, 1.1}}, []Change{{text, 1.1, 1, 0.5}}),
			Parity("parity", text, dots), Frontier(text, text, dots, dots, &dots[0], Limit{text, 30}),
		})
}

func named(t *testing.T, figures []Figure, name string) Figure {
	t.Helper()
	i := slices.IndexFunc(figures, func(f Figure) bool { return f.Name == name })
	if i < 0 {
		t.Fatalf("no figure %s", name)
	}
	return figures[i]
}

func render(t *testing.T, f Figure, format Format) []byte {
	t.Helper()
	var b bytes.Buffer
	if err := f.Write(&b, format); err != nil {
		t.Error(err)
	}
	return b.Bytes()
}

// A drawing is an SVG as a reader would take it in, with y running upward.
type drawing struct {
	elements      map[string]bool
	labels        []svgLabel // those that are not rotated
	text          string     // all of it
	paths         []svgPath
	width, height float64
}

type svgLabel struct {
	text              string
	x, y, size, width float64
}

type svgPath struct {
	style    string
	outlines [][][2]float64
}

func readSVG(t *testing.T, svg []byte) drawing {
	t.Helper()
	d, groups := drawing{elements: map[string]bool{}}, 0
	number := func(s string) float64 {
		v, err := strconv.ParseFloat(s, 64)
		if err != nil || math.IsNaN(v) || math.IsInf(v, 0) {
			t.Fatalf("%q is not a coordinate", s)
		}
		return v
	}
	for decoder := xml.NewDecoder(bytes.NewReader(svg)); ; {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return d
		} else if err != nil {
			t.Fatal(err)
		}
		if end, ok := token.(xml.EndElement); ok && end.Name.Local == "g" {
			groups--
		}
		start, ok := token.(xml.StartElement)
		if !ok {
			continue
		}
		attributes := map[string]string{}
		for _, a := range start.Attr {
			attributes[a.Name.Local] = a.Value
		}
		switch d.elements[start.Name.Local] = true; start.Name.Local {
		case "svg":
			box := strings.Fields(attributes["viewBox"])
			d.width, d.height = number(box[2]), number(box[3])
		case "g":
			groups++
		case "text":
			_, size, _ := strings.Cut(attributes["style"], "font-size:")
			size, _, _ = strings.Cut(size, "px")
			l := svgLabel{x: number(attributes["x"]), y: -number(attributes["y"]), size: number(size), width: number(attributes["textLength"])}
			if err := decoder.DecodeElement(&l.text, &start); err != nil {
				t.Fatal(err)
			}
			if d.text += l.text + "\n"; groups == 1 {
				d.labels = append(d.labels, l)
			}
		case "path":
			p := svgPath{style: attributes["style"]}
			for outline := range strings.FieldsFuncSeq(attributes["d"], func(r rune) bool { return r == 'M' || r == 'Z' }) {
				p.outlines = append(p.outlines, column(strings.Split(outline, "L"), func(pair string) [2]float64 {
					x, y, _ := strings.Cut(pair, ",")
					return [2]float64{number(x), number(y)}
				}))
			}
			d.paths = append(d.paths, p)
		}
	}
}

func (d drawing) label(t *testing.T, text string) svgLabel {
	t.Helper()
	i := slices.IndexFunc(d.labels, func(l svgLabel) bool { return l.text == text })
	if i < 0 {
		t.Fatalf("no label %q among\n%s", text, d.text)
	}
	return d.labels[i]
}

// last returns the outlines last painted in a colour, which the legend's come before.
func (d drawing) last(t *testing.T, paint string, c color.NRGBA) [][][2]float64 {
	t.Helper()
	for _, p := range slices.Backward(d.paths) {
		_, hex, _ := strings.Cut(p.style, paint+":#")
		if len(hex) < 6 {
			continue
		}
		// A translucent colour may come out one lower in each channel.
		n, _ := strconv.ParseUint(hex[:6], 16, 32)
		if got := rgb(uint32(n)); max(c.R-got.R, c.G-got.G, c.B-got.B) <= 1 {
			return p.outlines
		}
	}
	t.Fatalf("nothing has %s %v", paint, c)
	return nil
}

// The coordinates of a point.
const across, up = 0, 1

// scale returns a function that reads a coordinate off the printed tick labels
// of a figure with one chart. It knows nothing of how they were placed.
func (d drawing) scale(t *testing.T, coordinate int, log bool) func(float64) float64 {
	t.Helper()
	text := newTypesetter(keepMissing)
	aligned := map[float64][][2]float64{} // place and value, by the edge that labels share
	var best [][2]float64
	for _, l := range d.labels {
		value, err := strconv.ParseFloat(l.text, 64)
		if err != nil || l.size != tickFont.Size.Points() {
			continue
		}
		if log {
			value = math.Log(value)
		}
		width := text.width(l.text, tickFont).Points()
		edge, place := l.y, l.x+width/2
		if coordinate == up {
			edge, place = math.Round((l.x+width)/2), l.y+0.35*l.size
		}
		if aligned[edge] = append(aligned[edge], [2]float64{place, value}); len(aligned[edge]) > len(best) {
			best = aligned[edge]
		}
	}
	if len(best) < 2 {
		t.Fatalf("the axis has %d labels", len(best))
	}
	a, b := best[0], best[len(best)-1]
	return func(place float64) float64 {
		value := a[1] + (place-a[0])/(b[0]-a[0])*(b[1]-a[1])
		if log {
			return math.Exp(value)
		}
		return value
	}
}
