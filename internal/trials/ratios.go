package trials

import (
	"slices"

	"moesim/internal/layout"
	"moesim/sim"
)

const (
	maxRatios = 8
	// A replica of at least this many nodes is divided by whole nodes.
	wholeNodes = 4
)

// Ratios returns ways to divide the GPUs of a layout that has FFN GPUs between attention
// and the experts, with the fewest FFN GPUs first. All fit, and the layout's own is among them.
func Ratios(c *sim.Config) (names []string, err error) {
	longest, err := c.Longest()
	if err != nil {
		return nil, err
	}
	side, own, unit := c.Serve, c.Serve.Layout, 1
	if own.Ranks() >= wholeNodes*side.GPU.GPUsPerNode {
		unit = side.GPU.GPUsPerNode
	}
	with := func(ffn int) layout.Layout {
		l := own
		l.DP, l.FFN, l.EP = (own.Ranks()-ffn)/own.TP, ffn, ffn
		return l
	}
	var fitting []int
	for ffn := unit; ffn < own.Ranks(); ffn += unit {
		side.Layout = with(ffn)
		f, err := side.Fit(&c.Model)
		if err == nil && side.Layout.Ranks() == own.Ranks() && f.Budget.Fits(longest) {
			fitting = append(fitting, ffn)
		}
	}
	chosen := []int{own.FFN}
	for i, n := 0, min(len(fitting), maxRatios); i < n; i++ {
		chosen = append(chosen, fitting[i*len(fitting)/n])
	}
	slices.Sort(chosen)
	for _, ffn := range slices.Compact(chosen) {
		names = append(names, with(ffn).String())
	}
	return names, nil
}
