package collective

import (
	"math/bits"

	"moesim/internal/fitted"
	"moesim/topology"
	"moesim/units"
)

var ringTerms = []fitted.Term{
	fitted.Cost("floor", 5),
	fitted.Cost("peer", 0.5),        // us for each other GPU
	fitted.Efficiency("small", 0.4), // of the low-latency algorithm
	fitted.Cost("setup", 25),        // us that the high-bandwidth algorithm takes longer to start
	fitted.Efficiency("large", 0.75),
}

// The coefficients of [Fabric.AllReduce], [Fabric.AllGather] and [Fabric.ReduceScatter].
var (
	AllReduceFormula     = &fitted.Formula{Name: "all-reduce", Terms: ringTerms, Variants: []string{""}}
	AllGatherFormula     = &fitted.Formula{Name: "all-gather", Terms: ringTerms, Variants: []string{""}}
	ReduceScatterFormula = &fitted.Formula{Name: "reduce-scatter", Terms: ringTerms, Variants: []string{""}}
)

// A ring is a collective in which each of n GPUs sends (n-1)/n of the tensor,
// passes times over. Libraries pick the faster of two algorithms for it.
type ring struct {
	floorUS, peerUS, small, setupUS, large float64
	passes                                 float64
}

func newRing(c fitted.Values, passes float64) ring {
	return ring{floorUS: c[0], peerUS: c[1], small: c[2], setupUS: c[3], large: c[4], passes: passes}
}

// AllReduce returns the time to sum a tensor of this size over the group.
// Engines' own kernels work only inside a domain; across domains NCCL reduces
// up a tree and broadcasts back down.
func (f *Fabric) AllReduce(g topology.Group, bytes float64) units.Micros {
	if g.Domains <= 1 {
		return f.run(&f.allReduce, g, bytes, 0)
	}
	return f.run(&f.ncclAllReduce, g, bytes, 2*bits.Len(uint(g.Domains-1)))
}

// AllGather returns the time for every GPU to collect all pieces, totalBytes together.
func (f *Fabric) AllGather(g topology.Group, totalBytes float64) units.Micros {
	return f.run(&f.allGather, g, totalBytes, g.Domains-1)
}

// ReduceScatter returns the time to sum a tensor of totalBytes and leave each GPU one piece.
func (f *Fabric) ReduceScatter(g topology.Group, totalBytes float64) units.Micros {
	return f.run(&f.reduceScatter, g, totalBytes, g.Domains-1)
}

// run prices a hierarchical collective. Inside each domain it is a ring; between
// domains each GPU moves its own share through its own NIC, in hops messages
// one after another. The two stages are pipelined, so the slower sets the pace.
func (f *Fabric) run(r *ring, g topology.Group, bytes float64, hops int) units.Micros {
	if g.GPUs <= 1 {
		return 0
	}
	local := perDomain(g)
	latency := r.floorUS + r.peerUS*float64(local-1)
	link := r.passes * bytes * others(local) * byteUS(f.scaleUp(local))
	var network float64
	if g.Domains > 1 {
		latency += float64(hops) * networkHopUS * switchLevels(g)
		network = r.passes * bytes / float64(local) * others(g.Domains) * f.networkByteUS(g) / networkEfficiency
	}
	// The low-latency protocol sends a flag with every word, which doubles the bytes on the network.
	return min(f.time(latency, link/r.small, 2*network), f.time(latency+r.setupUS, link/r.large, network))
}
