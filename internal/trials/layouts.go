package trials

import (
	"slices"

	"moesim/internal/layout"
	"moesim/sim"
)

// UsualLayouts returns those of the usual ways to use some GPUs that are legal
// and fit: the widest TP, replicas of the narrowest, TP+EP, and DP+EP.
func UsualLayouts(c *sim.Config, gpus int) (names []string, err error) {
	longest, err := c.Longest()
	if err != nil {
		return nil, err
	}
	add := func(l layout.Layout) bool {
		side := sim.Side{GPU: c.Serve.GPU, Engine: c.Serve.Engine, Layout: l.WithDefaults()}
		f, err := side.Fit(&c.Model)
		fits := err == nil && f.Budget.Fits(longest)
		if name := side.Layout.String(); fits && !slices.Contains(names, name) {
			names = append(names, name)
		}
		return fits
	}
	var degrees []int
	for tp := 1; tp <= min(gpus, layout.MaxReplicaGPUs); tp++ {
		if gpus%tp == 0 {
			degrees = append(degrees, tp)
		}
	}
	first := func(degrees []int, with func(tp int) layout.Layout) {
		for _, tp := range degrees {
			fits := add(with(tp))
			if fits {
				return
			}
		}
	}
	sliced := func(tp int) layout.Layout { return layout.Layout{TP: tp, Replicas: gpus / tp} }
	falling := slices.Clone(degrees)
	slices.Reverse(falling)
	first(falling, sliced)
	first(degrees, sliced)
	first(falling, func(tp int) layout.Layout { return layout.Layout{TP: tp, EP: tp, Replicas: gpus / tp} })
	first(degrees, func(tp int) layout.Layout { return layout.Layout{TP: tp, DP: gpus / tp, EP: gpus} })
	return names, nil
}
