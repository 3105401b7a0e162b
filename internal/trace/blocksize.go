package trace

import "math/bits"

// The tokens for which one id usually stands.
const (
	mooncakeBlockTokens = 512
	wekaBlockTokens     = 64
	vllmBlockTokens     = 16 // as in Bailian's and Frontier's traces
)

// surveyRows is how many rows may show the size of a block.
const surveyRows = 256

// blockSizes are those from lo to hi.
type blockSizes struct{ lo, hi int }

// sizesFor returns the sizes at which there is an id for each full block of a prompt, and perhaps one for the rest.
func sizesFor(tokens, ids int) blockSizes {
	sizes := blockSizes{tokens/(ids+1) + 1, MaxTokens}
	if ids > 1 {
		sizes.hi = (tokens - 1) / (ids - 1)
	}
	return sizes
}

func (s blockSizes) has(size int) bool { return s.lo <= size && size <= s.hi }

// choose returns the usual size if it fits, or else a power of two, or else the only size that fits.
func (s blockSizes) choose(usual int) int {
	power := 1 << bits.Len(uint(s.lo-1))
	switch {
	case s.has(usual):
	case s.has(power):
		return power
	case s.lo == s.hi:
		return s.lo
	}
	return usual
}

// surveyBlockTokens finds the tokens for which one id stands from the first rows of a trace
// that does not say. Faults in those rows are left to the reading proper.
func surveyBlockTokens(path string, usual int) int {
	d, err := openDecoder(path)
	if err != nil {
		return usual
	}
	defer d.lines.Close()
	fit := blockSizes{1, MaxTokens}
	for range surveyRows {
		if !d.rows.Next() || fit.has(usual) && fit.hi < 2*fit.lo {
			break
		}
		tokens, _ := d.tokens(d.input)
		if _, ids := spansOf(d.rows.Text(d.prefix.hashIDs), 1); tokens > 0 && ids > 0 {
			row := sizesFor(int(tokens), ids)
			if row.lo > min(row.hi, fit.hi) || row.hi < fit.lo {
				break
			}
			fit = blockSizes{max(fit.lo, row.lo), min(fit.hi, row.hi)}
		}
	}
	return fit.choose(usual)
}
