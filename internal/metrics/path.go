package metrics

import "moesim/units"

// A Path divides the time of steps by what held up the slowest rank.
type Path struct {
	HBM         units.Micros // kernels that wait on memory, or are too small to fill the GPU
	Compute     units.Micros
	Links       units.Micros
	Skew        units.Micros // beyond what uniform routing would take; negative if skew helps
	DPImbalance units.Micros // the busiest DP rank's own work beyond the average rank's
	SlowRank    units.Micros // beyond what healthy GPUs would take
	Rebalancing units.Micros // stalls in which EPLB moves weights
	Host        units.Micros

	// Covered is the part of Host in which kernels run while the host launches
	// more. Neither faster kernels nor a faster host alone would save it.
	Covered units.Micros
}

// Add adds a multiple of another path's times.
func (p *Path) Add(o *Path, times units.Micros) {
	p.HBM += times * o.HBM
	p.Compute += times * o.Compute
	p.Links += times * o.Links
	p.Skew += times * o.Skew
	p.DPImbalance += times * o.DPImbalance
	p.SlowRank += times * o.SlowRank
	p.Rebalancing += times * o.Rebalancing
	p.Host += times * o.Host
	p.Covered += times * o.Covered
}

// Total returns the time of all steps.
func (p *Path) Total() units.Micros {
	return p.HBM + p.Compute + p.Links + p.Skew + p.DPImbalance + p.SlowRank + p.Rebalancing + p.Host
}
