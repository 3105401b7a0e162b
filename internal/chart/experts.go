package chart

import (
	"fmt"
	"image"
	"image/color"
	"math"
	"slices"
	"strconv"

	"gonum.org/v1/plot/palette/moreland"
	"gonum.org/v1/plot/vg"

	"moesim/sim"
)

var meanPen = guide(ink, nil)

// overMean returns the loads as multiples of their mean, and the mean. Without load, all are zero.
func overMean(loads []int64) (ratios []float64, mean float64) {
	for _, n := range loads {
		mean += float64(n)
	}
	if mean == 0 {
		return make([]float64, len(loads)), 0
	}
	mean /= float64(len(loads))
	return column(loads, func(n int64) float64 { return float64(n) / mean }), mean
}

// hottestLayer draws the layer of the expert that a summary names first.
func hottestLayer(s *sim.SkewResult) Figure {
	if s.HottestLayer >= min(len(s.ExpertLoads), len(s.Layers)) {
		return Figure{}
	}
	var costliest *sim.OverloadedExpert
	layer := s.Layers[s.HottestLayer].Layer
	if all := s.OverloadedExperts; len(all) > 0 && all[0].Layer == layer {
		costliest = &all[0]
	}
	return expertLoad(layer, s.ExpertLoads[s.HottestLayer], s.OverloadedAbove, costliest)
}

// expertLoad draws a layer's loads. Its note names the costliest expert, if that is known, and the hottest.
func expertLoad(layer int, loads []int64, threshold float64, costliest *sim.OverloadedExpert) Figure {
	ratios, mean := overMean(loads)
	if mean == 0 {
		return Figure{}
	}
	usual, hot, overloaded := slices.Clone(ratios), make([]float64, len(ratios)), 0
	for i, r := range ratios {
		if r > threshold {
			usual[i], hot[i] = 0, r
			overloaded++
		}
	}
	limit, hottest := guide(vermilion, dashed), slices.Max(ratios)
	c := chart{
		note: fmt.Sprintf("expert %d has %s× the mean; %d of %d overloaded", slices.Index(ratios, hottest), digits(hottest, 3), overloaded, len(loads)),
		x:    cellAxis("Expert", len(loads)), y: zeroAxis("Load / mean", []float64{hottest, threshold}),
		marks: []mark{bars(skyBlue, upward, usual), bars(vermilion, upward, hot), hline(meanPen, 1), hline(limit, threshold)},
	}
	if e := costliest; e != nil && ratios[e.Expert] < hottest {
		c.note = fmt.Sprintf("expert %d costs most, at %s×; %s", e.Expert, digits(ratios[e.Expert], 3), c.note)
	}
	c.keep("", counting(ratios), ratios)
	keys := []key{areaKey("Expert", skyBlue)}
	if overloaded > 0 {
		keys = append(keys, areaKey("Overloaded expert", vermilion))
	}
	keys = append(keys, key{fmt.Sprintf("Mean (%s assignments)", number(mean, 3)), meanPen}, key{fmt.Sprintf("Threshold (%s×)", digits(threshold, 3)), limit})
	return Figure{
		Name: ExpertLoad, Title: fmt.Sprintf("Expert load in layer %d", layer),
		Caption: "The tokens routed to each expert, as a multiple of the layer's mean.",
		sheet:   single(c, keys...),
	}
}

func expertHeatMap(s *sim.SkewResult) Figure {
	layers := min(len(s.ExpertLoads), len(s.Layers))
	rows := column(s.ExpertLoads[:layers], func(loads []int64) []float64 {
		ratios, _ := overMean(loads)
		return ratios
	})
	all := slices.Concat(rows...)
	if !slices.ContainsFunc(all, func(r float64) bool { return r > 0 }) {
		return Figure{}
	}
	// A few very hot experts would leave all the others one colour.
	slices.Sort(all)
	scale := axis{label: "Load / layer's mean", max: max(2, math.Ceil(all[len(all)*99/100]))}

	names := column(s.Layers[:layers], func(l sim.LayerSkew) string { return strconv.Itoa(l.Layer) })
	c := chart{x: cellAxis("Expert", len(rows[0])), y: namedAxis("Layer", names).downward(), marks: []mark{heat(rows, scale)}}
	if hottest := all[len(all)-1]; hottest > scale.max {
		c.note = fmt.Sprintf("colours stop at %s×; the hottest has %s×", digits(scale.max, 3), digits(hottest, 3))
	}
	for i, row := range rows {
		c.series = append(c.series, Series{Name: "Layer " + names[i], YLabel: "Load / mean", X: counting(row), Y: row})
	}
	sh := single(c)
	sh.rowHeight = min(max(vg.Length(xAxisHeight+8*layers), 90), 230)
	ramp := make([]float64, shades)
	for i := range ramp {
		ramp[i] = scale.value((float64(i) + 0.5) / shades)
	}
	sh.colourBar = &chart{x: scale, y: cellAxis("", 1), marks: []mark{heat([][]float64{ramp}, scale)}}
	return Figure{
		Name: ExpertHeatMap, Title: "Expert load in every layer", sheet: sh,
		Caption: "The tokens routed to each expert over the run, as a multiple of its layer's mean. Bright cells are hot experts.",
	}
}

// shades is the number of colours in a heat map.
const shades = 64

// heat fills the frame with an image of the rows, the first on top.
func heat(rows [][]float64, scale axis) mark {
	return func(f frame) {
		img := image.NewPaletted(image.Rect(0, 0, len(rows[0]), len(rows)), viridis())
		for y, row := range rows {
			for x, v := range row {
				img.SetColorIndex(x, y, uint8(min(scale.position(v)*shades, shades-1)))
			}
		}
		f.DrawImage(f.Rectangle, img)
	}
}

// viridis interpolates between five colours of van der Walt and Smith's map.
func viridis() color.Palette {
	ramp, err := moreland.NewLuminance([]color.Color{rgb(0x440154), rgb(0x3B528B), rgb(0x21918C), rgb(0x5EC962), rgb(0xFDE725)})
	if err != nil {
		panic(err) // the colours rise in luminance
	}
	return ramp.Palette(shades).Colors()
}
