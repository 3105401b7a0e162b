package calibration

import "cmp"

// A Margin is the lead, as a fraction, that one deployment needs over another:
// the error in the ratio of their figures is smaller in [Coverage] of such
// pairs. It is 0 where too few pairs were measured.
type Margin struct {
	Layouts     float64 `toml:"layouts"`
	AttentionDP float64 `toml:"attention_dp"` // if only one of the two has it
	Hardware    float64 `toml:"hardware"`     // if their GPUs or engines differ
}

// Margins has a margin for each figure.
type Margins map[Figure]Margin

// between returns the widest of the margins that apply to two kinds.
func (m Margin) between(a, b *Kind) float64 {
	margin := m.Layouts
	if a.AttentionDP != b.AttentionDP {
		margin = max(margin, m.AttentionDP)
	}
	if a.GPU != b.GPU || a.Engine != b.Engine {
		margin = max(margin, m.Hardware)
	}
	return margin
}

// Margin returns the lead in a figure that orders deployments of two kinds.
// validated says that measured runs cover both.
func (c *Calibration) Margin(figure Figure, a, b *Kind, validated bool) float64 {
	if len(c.Margins) == 0 {
		c = Shipped()
	}
	margin := c.Margins[figure].between(a, b)
	if !validated {
		margin = max(margin, c.UnvalidatedMargins[figure].between(a, b))
	}
	return margin
}

// over returns the margins, with those of base where it has none.
func (m Margins) over(base Margins) Margins {
	merged := Margins{}
	for _, figure := range Figures() {
		a, b := m[figure], base[figure]
		both := Margin{cmp.Or(a.Layouts, b.Layouts), cmp.Or(a.AttentionDP, b.AttentionDP), cmp.Or(a.Hardware, b.Hardware)}
		if both != (Margin{}) {
			merged[figure] = both
		}
	}
	return merged
}

// marginsFromMedian converts a [Calibration.RankingError].
func marginsFromMedian(median float64) Margins {
	const medianTo80 = 1.9 // if errors are normal, 80% of them are below this many times their median
	return Margins{MeanTPOT: {Layouts: medianTo80 * median}}
}
