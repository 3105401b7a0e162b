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
	// Saved, if set, returns the blocks that keep a request's windows and state after some tokens, for another to go on from.
	Saved func(tokens int) int
	// Recurrent means that there is a state, so that a prefix is of use only as far as one was saved.
	Recurrent bool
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
