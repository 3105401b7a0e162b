package chart

import (
	"image/color"

	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// A key explains one pen. A pen with neither line nor symbol is a filled area.
type key struct {
	label string
	pen   pen
}

func areaKey(label string, colour color.NRGBA) key { return key{label, pen{colour: colour}} }

// Lengths of a legend, in points.
const (
	keyHeight = 12
	keyGap    = 11
	sampleGap = 4
)

func (k key) sampleWidth() vg.Length {
	if k.pen.width > 0 {
		return 16
	}
	return 8
}

// A legend is keys that flow in rows above the charts, where they cover nothing.
type legend struct {
	keys    []key
	offsets []vg.Point // of each key's left middle, from the top left corner
	height  vg.Length
}

func layOutLegend(keys []key, t *typesetter, width vg.Length) legend {
	var l legend
	at := vg.Point{Y: -keyHeight / 2}
	for _, k := range keys {
		if k.label == "" {
			continue
		}
		k.label = t.fit(k.label, tickFont, width-k.sampleWidth()-sampleGap)
		w := k.sampleWidth() + sampleGap + t.width(k.label, tickFont)
		if at.X > 0 && at.X+w > width {
			at = vg.Point{Y: at.Y - keyHeight}
		}
		l.keys, l.offsets = append(l.keys, k), append(l.offsets, at)
		l.height = -at.Y + keyHeight/2 + sampleGap
		at.X += w + keyGap
	}
	return l
}

func (l legend) draw(c draw.Canvas, corner vg.Point, t *typesetter) {
	for i, k := range l.keys {
		left := corner.Add(l.offsets[i])
		right := left.Add(vg.Point{X: k.sampleWidth()})
		stroke(c, k.pen, []vg.Point{left, right})
		if k.pen.symbol != nil {
			fill(c, k.pen.colour, k.pen.symbol.at(left.Add(right).Scale(0.5), min(max(k.pen.radius, 2.3), 3)))
		} else if k.pen.width == 0 {
			half := vg.Point{Y: k.sampleWidth() / 2}
			fill(c, k.pen.colour, box(left.Sub(half), right.Add(half)))
		}
		c.FillText(t.style(tickFont, draw.XLeft, draw.YCenter), right.Add(vg.Point{X: sampleGap}), k.label)
	}
}
