package topology

import (
	"cmp"
	"errors"
	"slices"

	"moesim/input"
	"moesim/internal/spelling"
	"moesim/units"
)

const defaultGPUsPerNode = 8

// Limits on a data sheet. They lie far outside any real GPU, catch a slip of
// the unit, and keep every time that derives from it finite.
const (
	minHBM          units.Bytes     = units.MiB
	maxHBM          units.Bytes     = 1 << 50
	minHBMBandwidth units.Bandwidth = 1e9
	minLinkRate     units.Bandwidth = 1e7
	maxBandwidth    units.Bandwidth = 1e16
	minFLOPRate     units.FLOPRate  = 1e11
	maxFLOPRate     units.FLOPRate  = 1e19
	maxCount                        = 1 << 20 // SMs, or GPUs in a node, domain or rack
	maxPowerW                       = 1e6
	maxPricePerHour                 = 1e6
)

// WithDefaults fills in what a data sheet leaves out. The generation follows
// from the number formats that the GPU has, and the SM count and links are
// those of that generation's usual eight-GPU server.
func (g GPU) WithDefaults() GPU {
	usual := GPU{Generation: "ampere", SMs: 108, ScaleUpBandwidth: 300e9, NICBandwidth: 25e9, HostBandwidth: 32e9}
	switch {
	case g.FP4 > 0:
		usual = GPU{Generation: "blackwell", SMs: 148, ScaleUpBandwidth: 900e9, NICBandwidth: 50e9, HostBandwidth: 64e9}
	case g.FP8 > 0:
		usual = GPU{Generation: "hopper", SMs: 132, ScaleUpBandwidth: 450e9, NICBandwidth: 50e9, HostBandwidth: 64e9}
	}
	g.Generation = cmp.Or(g.Generation, usual.Generation)
	g.SMs = cmp.Or(g.SMs, usual.SMs)
	g.HostBandwidth = cmp.Or(g.HostBandwidth, usual.HostBandwidth)
	g.ScaleUp = cmp.Or(g.ScaleUp, Switched)
	if g.ScaleUp == PCIe {
		usual.ScaleUpBandwidth = g.HostBandwidth
	}
	g.ScaleUpBandwidth = cmp.Or(g.ScaleUpBandwidth, usual.ScaleUpBandwidth)
	g.GPUsPerNode = cmp.Or(g.GPUsPerNode, defaultGPUsPerNode)
	g.NICBandwidth = cmp.Or(g.NICBandwidth, usual.NICBandwidth)
	return g
}

// Validate reports every figure that is missing, implausible or without
// effect. It expects the result of [GPU.WithDefaults].
func (g GPU) Validate() error {
	return errors.Join(
		required("hbm", g.HBM, minHBM, maxHBM),
		required("hbm_bandwidth", g.HBMBandwidth, minHBMBandwidth, maxBandwidth),
		required("bf16_flops", g.BF16, minFLOPRate, maxFLOPRate),
		optional("fp8_flops", g.FP8, minFLOPRate, maxFLOPRate),
		optional("fp4_flops", g.FP4, minFLOPRate, maxFLOPRate),
		required("sms", g.SMs, 1, maxCount),
		oneOf("generation", g.Generation, Generations()),
		oneOf("scale_up", string(g.ScaleUp), []string{string(Switched), string(Mesh), string(PCIe)}),
		required("scale_up_bandwidth", g.ScaleUpBandwidth, minLinkRate, maxBandwidth),
		required("nic_bandwidth", g.NICBandwidth, minLinkRate, maxBandwidth),
		required("host_bandwidth", g.HostBandwidth, minLinkRate, maxBandwidth),
		optional("host_memory", g.HostMemory, minHBM, maxHBM),
		optional("rack_bandwidth", g.RackBandwidth, minLinkRate, maxBandwidth),
		required("gpus_per_node", g.GPUsPerNode, 1, maxCount),
		optional("domain_size", g.DomainSize, 1, maxCount),
		optional("gpus_per_rack", g.GPUsPerRack, 1, maxCount),
		optional("power_w", g.PowerW, 0, maxPowerW),
		optional("price_per_hour", g.PricePerHour, 0, maxPricePerHour),
		g.validateRacks(),
	)
}

func (g GPU) validateRacks() error {
	switch {
	case g.GPUsPerRack == 0 && g.RackBandwidth > 0:
		return input.Problemf("cluster.rack_bandwidth", "has no effect on a flat network").
			Try("set cluster.gpus_per_rack too")
	case g.GPUsPerRack%g.Domain() != 0:
		return input.Problemf("cluster.gpus_per_rack", "%d splits a scale-up domain of %d GPUs", g.GPUsPerRack, g.Domain()).
			Try("use a multiple of %d", g.Domain())
	}
	return nil
}

type figure interface{ ~int | ~int64 | ~float64 }

func required[T figure](key string, v, lo, hi T) error {
	if v == 0 {
		return input.Problemf("cluster."+key, "is missing").Try("give it from the data sheet, or name a preset in cluster.gpu")
	}
	return optional(key, v, lo, hi)
}

func optional[T figure](key string, v, lo, hi T) error {
	if v == 0 || v >= lo && v <= hi {
		return nil
	}
	return input.Problemf("cluster."+key, "%v is implausible", v).Try("check the unit; the limits are %v and %v", lo, hi)
}

func oneOf(key, v string, known []string) error {
	if slices.Contains(known, v) {
		return nil
	}
	return input.Problemf("cluster."+key, "unknown value %q", v).Try("%s", spelling.Suggest(v, known))
}
