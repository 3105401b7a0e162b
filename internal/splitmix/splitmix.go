// Package splitmix is the SplitMix64 generator of Steele, Lea and Flood (2014), with Vigna's constants.
package splitmix

// Next advances a state and returns its next 64 bits.
func Next(state *uint64) uint64 {
	*state += 0x9e3779b97f4a7c15
	z := *state
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}
