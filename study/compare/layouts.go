package compare

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"moesim/input"
	"moesim/internal/layout"
	"moesim/scenarios"
	"moesim/sim"
)

func twoSided(name string) bool { return strings.Contains(name, sim.LayoutSeparator) }

// chooseLayouts takes the scenario's layouts, as their usual names, or else finds some.
func (c *Comparison) chooseLayouts(base *scenarios.Resolved) error {
	for _, given := range base.Spec.Compare.Layouts {
		sides := strings.SplitN(given, sim.LayoutSeparator, 2)
		for i, side := range sides {
			l, err := layout.Parse(side)
			if p, ok := errors.AsType[*input.Problem](err); ok {
				p.Key = "compare.layouts"
				return p
			}
			sides[i] = l.String()
		}
		c.Layouts = append(c.Layouts, strings.Join(sides, sim.LayoutSeparator))
	}
	if c.Layouts = distinct(c.Layouts); len(c.Layouts) > 0 {
		return nil
	}
	own, err := base.Scenario.Without("engine.dp_padding", "engine.dp_prefill_wait", "engine.low_latency_tokens", "engine.overlap_tokens").Resolve()
	if err != nil {
		return err
	}
	gpus := own.Config.Serve.Layout.GPUs()
	if gpus == 1 { // one GPU has one layout
		gpus = own.Config.Serve.GPU.GPUsPerNode
	}
	if c.Layouts, err = UsualLayouts(&own.Config, gpus); err != nil {
		return err
	}
	if len(c.Layouts) == 0 {
		c.Layouts = []string{own.Config.Serve.Layout.String()}
	}
	c.Warnings = append(c.Warnings, fmt.Sprintf("no layouts given: comparing those that fit on %d GPUs; choose others with --layouts", gpus))
	return nil
}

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
		_ = slices.ContainsFunc(degrees, func(tp int) bool { return add(with(tp)) })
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
