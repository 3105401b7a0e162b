package compare

import (
	"errors"
	"fmt"
	"strings"

	"moesim/input"
	"moesim/internal/layout"
	"moesim/internal/trials"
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
	c.Layouts = distinct(c.Layouts)
	if len(c.Layouts) > 0 {
		return nil
	}
	own, err := base.Scenario.Without("engine.dp_padding", "engine.dp_prefill_wait", "engine.low_latency_tokens", "engine.overlap_tokens").Resolve()
	if err != nil {
		return err
	}
	gpus := own.Config.Serve.Layout.GPUs()
	if own.Config.Serve.Layout.FFN > 0 {
		c.Warnings = append(c.Warnings, fmt.Sprintf("no layouts given: comparing ratios of attention to FFN GPUs on %d GPUs; choose others with --layouts", gpus))
		c.Layouts, err = trials.Ratios(&own.Config)
		return err
	}
	if gpus == 1 { // one GPU has one layout
		gpus = own.Config.Serve.GPU.GPUsPerNode
	}
	c.Layouts, err = trials.UsualLayouts(&own.Config, gpus)
	if err != nil {
		return err
	}
	if len(c.Layouts) == 0 {
		c.Layouts = []string{own.Config.Serve.Layout.String()}
	}
	c.Warnings = append(c.Warnings, fmt.Sprintf("no layouts given: comparing those that fit on %d GPUs; choose others with --layouts", gpus))
	return nil
}
