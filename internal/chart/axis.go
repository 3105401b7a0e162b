package chart

import (
	"math"
	"strings"
)

// An axis maps a range of values onto one side of a chart.
type axis struct {
	label    string
	min, max float64
	log      bool
	reversed bool

	cells       int       // if positive, the axis has this many equal cells, centred on 0, 1, 2...
	names       []string  // of the cells; without them cells are numbered
	values      []float64 // to put ticks at, if they fit
	inThousands bool      // ticks are labelled with a thousandth of their value
}

const (
	// margin is the part of the range added at each end, to keep symbols off the frame.
	margin = 0.05
	// wideRatio is the span from which values are better seen on a log scale.
	wideRatio = 12
	// Ranges stay within these magnitudes, so that padding them cannot overflow.
	tiniest, hugest = 1e-100, 1e100
)

// showable reports whether a value has a place on a linear axis.
func showable(v float64) bool { return math.Abs(v) <= hugest }

// extent returns the range of the showable values of at least floor. With none, lo > hi.
func extent(values []float64, floor float64) (lo, hi float64) {
	lo, hi = math.Inf(1), math.Inf(-1)
	for _, v := range values {
		if showable(v) && v >= floor {
			lo, hi = min(lo, v), max(hi, v)
		}
	}
	return lo, hi
}

// linearAxis spans the values. It spans at least a twentieth of their size,
// so that differences in the third digit do not look large.
func linearAxis(label string, values []float64) axis {
	lo, hi := extent(values, -hugest)
	size := max(math.Abs(lo), math.Abs(hi))
	if lo > hi || size < tiniest {
		return axis{label: label, max: 1}
	}
	pad := max(margin*(hi-lo), (size/20-(hi-lo))/2)
	a := axis{label: label, min: lo - pad, max: hi + pad}
	if lo >= 0 {
		a.min = max(a.min, 0)
	}
	return a
}

// zeroAxis spans the values and zero.
func zeroAxis(label string, values []float64) axis {
	return linearAxis(label, append([]float64{0}, values...))
}

// logAxis spans the positive values.
func logAxis(label string, values []float64) axis {
	lo, hi := extent(values, tiniest)
	if lo > hi {
		lo, hi = 1, 10
	}
	pad := max(math.Pow(hi/lo, margin), 1.05)
	return axis{label: label, min: lo / pad, max: hi * pad, log: true}
}

// wideOr returns a log axis if the values are positive and far apart, or else the
// narrow one. A label that ends in "(ms)" turns to seconds when the times are long.
func wideOr(narrow func(string, []float64) axis, label string, values []float64) axis {
	a := narrow(label, values)
	if lo, hi := extent(values, -hugest); lo >= tiniest && hi >= wideRatio*lo {
		a = logAxis(label, values)
	}
	a.inThousands = strings.HasSuffix(label, "(ms)") && a.max >= 1e4
	return a
}

// title returns the label, with the unit of the ticks.
func (a axis) title() string {
	if a.inThousands {
		return strings.TrimSuffix(a.label, "(ms)") + "(s)"
	}
	return a.label
}

// cellAxis has n numbered cells.
func cellAxis(label string, n int) axis {
	n = max(n, 1)
	return axis{label: label, min: -0.5, max: float64(n) - 0.5, cells: n}
}

// namedAxis has a cell for each name.
func namedAxis(label string, names []string) axis {
	a := cellAxis(label, len(names))
	a.names = names
	return a
}

// downward puts the axis's first value at the top.
func (a axis) downward() axis {
	a.reversed = true
	return a
}

func (a axis) shows(v float64) bool { return showable(v) && (!a.log || v > 0) }

// position returns how far along the axis a value lies, clamped to 0 and 1.
func (a axis) position(v float64) float64 {
	v = min(max(v, a.min), a.max)
	p := (v - a.min) / (a.max - a.min)
	if a.log {
		p = math.Log(v/a.min) / math.Log(a.max/a.min)
	}
	if a.reversed {
		return 1 - p
	}
	return p
}

// value is the inverse of position, on an axis that is not reversed.
func (a axis) value(position float64) float64 {
	if a.log {
		return a.min * math.Pow(a.max/a.min, position)
	}
	return a.min + position*(a.max-a.min)
}
