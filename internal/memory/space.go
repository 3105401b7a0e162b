package memory

import "moesim/units"

// Space is the size of one DP rank's KV cache.
type Space struct {
	Blocks      int
	BlockTokens int
	// Bounded, if set, returns the blocks that a request of the given final
	// length holds from the start, for windows and recurrent state.
	Bounded func(tokens int) int
	// Windowed means that no layer keeps every token, so Bounded is all.
	Windowed bool
}

// BlocksFor returns the blocks that hold the first tokens of a request of the given length.
func (s *Space) BlocksFor(tokens, length int) int {
	n := 0
	if !s.Windowed {
		n = units.CeilDiv(tokens, s.BlockTokens)
	}
	if s.Bounded != nil {
		n += s.Bounded(length)
	}
	return n
}
