package collective

import "moesim/topology"

// A Backend is a way to bring tokens to their experts and back.
type Backend string

// The backends.
const (
	AllGather Backend = "allgather"     // every token to every rank, then a reduce-scatter
	DeepEPHT  Backend = "deepep-ht"     // one copy for each domain, forwarded to each rank
	DeepEPLL  Backend = "deepep-ll"     // one copy for each expert
	OneSided  Backend = "nvl-one-sided" // one copy for each rank, inside one domain
	DeepEPV2  Backend = "deepep-v2"     // as DeepEPHT, but quick to start, and fit for CUDA graphs
	MoRI      Backend = "mori"          // likewise, on AMD's GPUs
	MegaMoE   Backend = "mega-moe"      // one kernel that sends, multiplies and returns, inside one domain
	M2N       Backend = "m2n"           // from attention GPUs to FFN GPUs, with one copy for each expert
)

// Traits are how a backend moves tokens in some group.
type Traits struct {
	PerExpert bool // it sends a token once for each expert, and not once for each rank
	Forwarded bool // a token crosses the network once for each domain, and goes on over the scale-up links
	OneDomain bool // it cannot leave a scale-up domain
	Fused     bool // tokens travel while the same kernel multiplies others
	SMs       int  // that it takes from whatever computes beside it
}

// Traits returns how a backend moves tokens in a group.
func (b Backend) Traits(g topology.Group) Traits {
	switch b {
	case DeepEPHT:
		return Traits{Forwarded: true, SMs: 20} // the engines' default
	case DeepEPLL, M2N:
		return Traits{PerExpert: true}
	case OneSided:
		return Traits{OneDomain: true}
	case DeepEPV2: // DeepEP's README has 24 SMs in one node, 12 in two and 6 in four: the network needs fewer
		return Traits{Forwarded: true, SMs: max(24/max(g.Domains, 1), 6)}
	case MoRI:
		return Traits{Forwarded: true}
	case MegaMoE:
		return Traits{PerExpert: true, OneDomain: true, Fused: true}
	}
	return Traits{}
}

// Variant returns the name under which a backend's coefficients for such a
// group are filed. One-sided writes cannot leave a domain, so across domains
// they are priced as DeepEP's direct RDMA. A backend that has too few timings
// for a fit has that of the nearest, which [Backend.amend] then corrects.
func (b Backend) Variant(g topology.Group) string {
	switch {
	case g.Domains > 1 && b == DeepEPHT:
		return "deepep-ht network"
	case g.Domains > 1:
		return "deepep-ll network"
	case b == DeepEPV2 || b == MoRI || b == M2N:
		return string(DeepEPLL)
	case b == MegaMoE:
		return string(OneSided)
	}
	return string(b)
}

// legTerms are the coefficients of one direction of an exchange, as in exchangeTerms.
type legTerms struct{ floorUS, hopUS, wire, copyPS float64 }

// amend puts what is published of a backend in place of the coefficients that it has borrowed.
func (b Backend) amend(t legTerms, g topology.Group) legTerms {
	switch network := g.Domains > 1; {
	// ROCm/mori's README times 128 tokens a rank on 8, 16 and 32 GPUs. Dispatch and combine
	// differ in their bytes, which parts the fixed time from the rate.
	case b == MoRI && network:
		return legTerms{floorUS: 47, hopUS: 19.5, wire: 0.9}
	case b == MoRI:
		return legTerms{floorUS: 14, hopUS: 2, wire: 0.77}
	// DeepEP's README gives only rates, at 8,192 tokens a rank, which count a rank's copies for its own domain:
	// 81 to 90 GB/s on two Hopper nodes and 61 on four, and 643 to 675 in one Blackwell node.
	case b == DeepEPV2 && network:
		t.wire, t.copyPS = 0.88, 0
	case b == DeepEPV2:
		t.wire, t.copyPS = 0.64, 0
	}
	return t
}
