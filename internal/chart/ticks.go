package chart

import (
	"math"
	"slices"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"
)

// A ticker chooses the ticks of an axis of a known length: the densest round
// ones whose labels stay apart. gonum's tickers do not know the length, and on a
// log axis label only powers of ten.
type ticker struct {
	axis
	length   vg.Length
	vertical bool
	text     *typesetter
}

const (
	logPitch    = 16 // the least points between labelled ticks on a log axis
	labelGap    = 6  // points between neighbouring labels
	longestName = 90 // points
)

// ticks returns the ticks by their position from 0 to 1, and whether their
// labels must be turned on end.
func (r ticker) ticks() (ticks []plot.Tick, turned bool) {
	switch {
	case r.names != nil:
		return r.nameTicks()
	case r.cells > 0:
		return r.cellTicks(strconv.Itoa), false
	}
	if given := r.at(r.values); len(given) > 1 && r.fits(given, 0) {
		return given, false
	}
	const logRatio = 6 // a narrower range may hold only two of 1, 2, 5, 10
	if r.log && r.max/r.min > logRatio {
		return r.logTicks(), false
	}
	return r.evenTicks(), false
}

// at labels those of the rising values that lie on the axis.
func (r ticker) at(values []float64) []plot.Tick {
	var ticks []plot.Tick
	for _, v := range values {
		if slack := 1e-9 * math.Abs(v); v >= r.min-slack && v <= r.max+slack {
			ticks = append(ticks, plot.Tick{Value: r.position(v), Label: r.format(v)})
		}
	}
	return ticks
}

// format abbreviates thousands on the whole of a linear axis, or on none of it.
func (r ticker) format(v float64) string {
	size := max(r.max, -r.min)
	if r.inThousands {
		v, size = v/1e3, size/1e3
	}
	if !r.log && size < 1e5 && math.Abs(v) >= 1 {
		return digits(v, 6)
	}
	return number(v, 6)
}

// fits reports whether the labels stay apart, with ticks at least pitch from each other.
func (r ticker) fits(ticks []plot.Tick, pitch vg.Length) bool {
	for i := 1; i < len(ticks); i++ {
		need := tickFont.Size + labelGap/2.0
		if !r.vertical {
			need = (r.text.width(ticks[i-1].Label, tickFont)+r.text.width(ticks[i].Label, tickFont))/2 + labelGap
		}
		if vg.Length(math.Abs(ticks[i].Value-ticks[i-1].Value))*r.length < max(need, pitch) {
			return false
		}
	}
	return true
}

func (r ticker) widest(ticks []plot.Tick) (width vg.Length) {
	for _, t := range ticks {
		width = max(width, r.text.width(t.Label, tickFont))
	}
	return width
}

// pitch is the least distance between the ticks of a linear axis.
func (r ticker) pitch() vg.Length {
	if r.vertical {
		return min(18, r.length/5)
	}
	return min(40, r.length/8)
}

func (r ticker) evenTicks() []plot.Tick {
	for decade := math.Floor(math.Log10((r.max - r.min) / 20)); ; decade++ {
		for _, multiple := range []float64{1, 2, 5} {
			step := multiple * math.Pow(10, decade)
			var values []float64
			for i := math.Floor(r.min / step); i <= math.Ceil(r.max/step); i++ {
				values = append(values, i*step)
			}
			// Of five ticks, the next step might leave only one.
			if ticks := r.at(values); r.fits(ticks, r.pitch()) || len(ticks) <= 5 && r.fits(ticks, 0) {
				return ticks
			}
		}
	}
}

func (r ticker) logTicks() []plot.Tick {
	first, last := int(math.Floor(math.Log10(r.min))), int(math.Ceil(math.Log10(r.max)))
	every := func(stride int, multiples ...float64) []plot.Tick {
		var values []float64
		for decade := first; decade <= last; decade++ {
			for _, m := range multiples {
				if decade%stride == 0 {
					values = append(values, m*math.Pow10(decade))
				}
			}
		}
		return r.at(values)
	}
	ticks := every(1, 1, 2, 5)
	if !r.fits(ticks, logPitch) {
		ticks = every(1, 1, 3)
	}
	for stride := 1; !r.fits(ticks, logPitch); stride++ {
		ticks = every(stride, 1)
	}
	minor := every(1, 1, 2, 3, 4, 5, 6, 7, 8, 9)
	if vg.Length(len(minor)) > r.length/3 {
		return ticks
	}
	for _, t := range minor {
		if !slices.ContainsFunc(ticks, func(major plot.Tick) bool { return major.Value == t.Value }) {
			ticks = append(ticks, plot.Tick{Value: t.Value})
		}
	}
	return ticks
}

// cellTicks labels every cell, or every second, fourth and so on: ranks and
// experts come in powers of two.
func (r ticker) cellTicks(name func(int) string) []plot.Tick {
	for stride := 1; ; stride *= 2 {
		if stride < r.cells && vg.Length(r.cells/stride)*labelGap > r.length {
			continue
		}
		var ticks []plot.Tick
		for i := 0; i < r.cells; i += stride {
			ticks = append(ticks, plot.Tick{Value: r.position(float64(i)), Label: name(i)})
		}
		if r.fits(ticks, 0) {
			return ticks
		}
	}
}

func (r ticker) nameTicks() (ticks []plot.Tick, turned bool) {
	room := vg.Length(longestName)
	name := func(i int) string {
		if i >= len(r.names) {
			return ""
		}
		return r.text.fit(r.names[i], tickFont, room)
	}
	if !r.vertical {
		room = max(r.length/vg.Length(r.cells)-labelGap, longestName)
	}
	ticks = r.cellTicks(name)
	if r.vertical || len(ticks) == r.cells {
		return ticks, false
	}
	r.vertical = true
	return r.cellTicks(name), true
}

// digits writes a value to so many significant digits, without an exponent.
func digits(v float64, significant int) string {
	v, _ = strconv.ParseFloat(strconv.FormatFloat(v, 'g', significant, 64), 64)
	if v == 0 {
		return "0" // and not -0
	}
	return strconv.FormatFloat(v, 'f', -1, 64)
}

// number writes a value briefly: 0.25, 4096, 20k, 1.5M, 1e-06.
func number(v float64, significant int) string {
	switch size := math.Abs(v); {
	case size >= 1e9 || size != 0 && size < 0.99e-5:
		return strconv.FormatFloat(v, 'g', min(significant, 4), 64)
	case size >= 1e6:
		return digits(v/1e6, significant) + "M"
	case size >= 1e4 && digits(v, significant) == digits(v, 3): // but 16384 stays whole
		return digits(v/1e3, significant) + "k"
	}
	return digits(v, significant)
}
