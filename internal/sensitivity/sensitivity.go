// Package sensitivity finds what more of each hardware resource would gain a deployment.
package sensitivity

import (
	"context"
	"slices"

	"moesim/internal/trials"
	"moesim/sim"
	"moesim/study"
	"moesim/topology"
	"moesim/units"
)

// Factor is how much of a resource each trial has, over what the GPU has.
// It is about the gain from one generation of GPUs to the next, and far above a run's noise.
const Factor = 1.5

// A resource is a figure of a GPU's data sheet.
type resource struct {
	key, name string
	scale     func(*topology.GPU)
}

var resources = []resource{
	{"hbm_bandwidth", "HBM bandwidth", func(g *topology.GPU) { g.HBMBandwidth *= Factor }},
	{"hbm", "HBM space", func(g *topology.GPU) { g.HBM = units.Bytes(Factor * float64(g.HBM)) }},
	{"flops", "FLOP rate", func(g *topology.GPU) { g.BF16, g.FP8, g.FP4 = Factor*g.BF16, Factor*g.FP8, Factor*g.FP4 }},
	{"scale_up_bandwidth", "scale-up bandwidth", func(g *topology.GPU) { g.ScaleUpBandwidth *= Factor }},
	{"nic_bandwidth", "NIC bandwidth", func(g *topology.GPU) { g.NICBandwidth, g.RackBandwidth = Factor*g.NICBandwidth, Factor*g.RackBandwidth }},
}

// More returns a configuration whose GPUs have [Factor] times the resource of some key.
// The engine keeps its batch limits, whose defaults would follow the HBM.
func More(c sim.Config, key string) sim.Config {
	r := resources[slices.IndexFunc(resources, func(r resource) bool { return r.key == key })]
	c.OnRequest, c.OnProgress, c.TimelineSteps = nil, nil, nil
	if c.Prefill != nil {
		c.Prefill = new(*c.Prefill)
	}
	for _, side := range c.Sides() {
		if f, err := c.FitSide(side); err == nil {
			side.Engine = f.Profile
		}
		r.scale(&side.GPU)
	}
	return c
}

// Of repeats a run once for each resource.
func Of(ctx context.Context, c sim.Config, base *sim.Result) ([]study.Sensitivity, error) {
	if c.Pools == nil {
		c.Pools = new(sim.Pools)
	}
	gains := make([]study.Sensitivity, len(resources))
	err := trials.Each(ctx, len(gains), func(ctx context.Context, i int) error {
		r := resources[i]
		result, err := sim.Run(ctx, More(c.Repeating(base), r.key))
		if err == nil {
			gains[i] = study.Sensitivity{Resource: r.key, Name: r.name, Factor: Factor, Effect: sim.NewEffect(result, base)}
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return gains, nil
}
