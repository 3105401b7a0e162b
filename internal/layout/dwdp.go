package layout

import (
	"moesim/input"
	"moesim/units"
)

// fetchBuffers is how many layers' fetched experts a DWDP rank has room for: the one that runs, and the next.
const fetchBuffers = 2

// ExpertsKept returns the experts of a layer that stay in the fullest GPU's memory.
// A DWDP rank runs them all, and keeps only its part.
func (p *Plan) ExpertsKept() int { return units.CeilDiv(p.ExpertsPerRank(), max(p.DWDP, 1)) }

// FetchBytes returns the weights that a DWDP rank fetches from its peers for each MoE layer.
func (p *Plan) FetchBytes() units.Bytes {
	return units.Bytes(p.ExpertsPerRank()-p.ExpertsKept()) * p.ExpertBytes()
}

func (p *Plan) checkDWDP() *input.Problem {
	const key = "layout.dwdp"
	switch domain := p.GPU.Domain(); {
	case p.DWDP <= 1:
	case p.Model.Experts == 0:
		return input.Problemf(key, "a dense model has no experts to fetch").Try("use tp or replicas")
	case p.Model.CountsOnly():
		return input.Problemf(key, "it needs the model's sizes, and not only its parameter counts")
	case p.ReplicaGPUs() > 1 || p.EP > 1:
		return input.Problemf(key, "each DWDP rank is one GPU that runs the whole model").
			Try("remove the other degrees, as in dwdp%d", p.DWDP)
	case p.DWDP > p.Model.Experts:
		return input.Problemf(key, "dwdp (%d) is above the %d experts", p.DWDP, p.Model.Experts)
	case p.Replicas%p.DWDP != 0:
		return input.Problemf("layout.replicas", "each DWDP rank counts as a replica, and groups of %d do not divide %d", p.DWDP, p.Replicas).
			Try("use a multiple of %d, or remove the key", p.DWDP)
	case p.DWDP > domain:
		return input.Problemf(key, "ranks fetch over scale-up links, and a domain of %s has only %d GPUs", p.GPU.Name, domain).
			Try("lower it, or use a dp+ep layout")
	}
	return nil
}
