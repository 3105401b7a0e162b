// Package sensitivity finds what more of each hardware resource would gain a deployment.
package sensitivity

import (
	"context"

	"moesim/internal/trials"
	"moesim/sim"
	"moesim/topology"
	"moesim/units"
)

// Factor is how much of a resource each trial has, over what the GPU has.
const Factor = 1.5

// A Resource is a figure of a GPU's data sheet.
type Resource struct {
	Key  string // in the JSON
	Name string // in a sentence

	scale func(*topology.GPU)
}

var resources = []Resource{
	{"hbm_bandwidth", "HBM bandwidth", func(g *topology.GPU) { g.HBMBandwidth *= Factor }},
	{"hbm", "HBM space", func(g *topology.GPU) { g.HBM = units.Bytes(Factor * float64(g.HBM)) }},
	{"flops", "FLOP rate", func(g *topology.GPU) { g.BF16, g.FP8, g.FP4 = Factor*g.BF16, Factor*g.FP8, Factor*g.FP4 }},
	{"scale_up_bandwidth", "scale-up bandwidth", func(g *topology.GPU) { g.ScaleUpBandwidth *= Factor }},
	{"nic_bandwidth", "NIC bandwidth", func(g *topology.GPU) { g.NICBandwidth, g.RackBandwidth = Factor*g.NICBandwidth, Factor*g.RackBandwidth }},
}

// More returns a configuration whose GPUs have [Factor] times this resource.
// The engine keeps its batch limits, whose defaults would follow the HBM.
func (r Resource) More(c sim.Config) sim.Config {
	c.OnRequest, c.OnProgress, c.TimelineSteps = nil, nil, nil
	upgrade := func(side sim.Side) sim.Side {
		if f, err := side.Fit(&c.Model); err == nil {
			side.Engine = f.Profile
		}
		r.scale(&side.GPU)
		return side
	}
	if c.Serve = upgrade(c.Serve); c.Prefill != nil {
		c.Prefill = new(upgrade(*c.Prefill))
	}
	return c
}

// MarshalText writes the resource's key.
func (r Resource) MarshalText() ([]byte, error) { return []byte(r.Key), nil }

// A Gain is what more of one resource does to the same requests.
type Gain struct {
	Resource Resource `json:"resource"`
	Factor   float64  `json:"factor"`
	*sim.Effect
	// LoadRatio is the highest rate within the SLO, with over without. Only a plan finds it.
	LoadRatio *float64 `json:"load_ratio,omitempty"`
}

// Of repeats a run once for each resource.
func Of(ctx context.Context, c sim.Config, base *sim.Result) ([]Gain, error) {
	if c.Pools == nil {
		c.Pools = new(sim.Pools)
	}
	gains := make([]Gain, len(resources))
	err := trials.Each(ctx, len(gains), func(ctx context.Context, i int) error {
		result, err := sim.Run(ctx, resources[i].More(c.Repeating(base)))
		if err == nil {
			gains[i] = Gain{Resource: resources[i], Factor: Factor, Effect: sim.NewEffect(result, base)}
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return gains, nil
}
