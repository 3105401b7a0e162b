// Package collective gives the time of communication between GPUs.
//
// Inside a scale-up domain the formulas are fitted to measurements. Across
// domains, DeepEP is fitted too; all-reduce, all-gather and reduce-scatter are
// derived from the in-domain fits and the network's data sheet, and have not
// been validated. A group of one GPU takes no time.
//
// All-reduce, all-gather and reduce-scatter take the faster of two algorithms. For n
// GPUs, x is the time of (n-1)/n of the tensor on the scale-up link, twice for all-reduce:
//
//	floor + peer (n-1) + min(x/small, setup + x/large)
//
// Across d domains, each GPU also moves its share through its NIC, pipelined with the
// stage inside the domain. That adds d-1 hops, or 2 ceil(log2 d) for all-reduce.
//
// Dispatch and combine each take the time below, where parts counts the ranks. With several
// domains it counts those, and the bytes cross the NIC in place of the link:
//
//	floor + hop log2(parts) + smax2(link_bytes/(link_rate wire), copy bytes/10^6)
//
// Times are in microseconds, and smax2 is the root of a sum of squares.
package collective

import (
	_ "embed"
	"math"
	"sync"

	"moesim/internal/fitted"
	"moesim/topology"
	"moesim/units"
)

// A Table holds the coefficients of this package's formulas.
type Table = fitted.Table[catalog]

type catalog struct{}

func (catalog) Formulas() []*fitted.Formula {
	return []*fitted.Formula{AllReduceFormula, AllGatherFormula, ReduceScatterFormula, DispatchFormula, CombineFormula}
}

//go:embed shipped.toml
var shippedTOML string

var shipped = sync.OnceValue(func() *Table { return fitted.MustParse[catalog](shippedTOML) })

// Shipped returns the built-in coefficients. The caller must not change them.
func Shipped() *Table { return shipped() }

// Scale multiplies the kinds of time in a collective; 1 leaves one as
// fitted. The zero Scale leaves them all as fitted.
type Scale struct {
	Latency  float64 // what does not depend on the size
	Transfer float64 // what does, inside a scale-up domain
	Network  float64 // and between domains
}

// Assumed figures, for what no measurement covers.
const (
	networkHopUS      = 6   // one RDMA message between GPUs, through NCCL's proxy thread
	networkEfficiency = 0.9 // the share of a NIC's rate that large messages reach
)

// A Fabric is a cluster's links as one engine uses them.
type Fabric struct {
	gpu        topology.GPU
	generation string
	engine     string
	table      *Table
	scale      Scale

	allReduce, ncclAllReduce, allGather, reduceScatter ring
}

// New returns the fabric that the GPU is sold in. A nil table means the shipped one.
func New(gpu topology.GPU, engine string, t *Table, s Scale) *Fabric {
	if t == nil {
		t = Shipped()
	}
	if s == (Scale{}) {
		s = Scale{1, 1, 1}
	}
	gen := linkGeneration(gpu)
	return &Fabric{
		gpu: gpu, generation: gen, engine: engine, table: t, scale: s,
		allReduce:     newRing(t.Find(AllReduceFormula, gen, engine, ""), 2),
		ncclAllReduce: newRing(t.Find(AllReduceFormula, gen, "nccl", ""), 2),
		allGather:     newRing(t.Find(AllGatherFormula, gen, engine, ""), 1),
		reduceScatter: newRing(t.Find(ReduceScatterFormula, gen, engine, ""), 1),
	}
}

// linkGeneration returns the generation whose links are most like the GPU's.
// Ada's sets describe PCIe, and all others a dedicated fabric.
func linkGeneration(gpu topology.GPU) string {
	switch {
	case gpu.ScaleUp == topology.PCIe:
		return "ada"
	case gpu.Generation == "ada":
		return "ampere"
	default:
		return gpu.Generation
	}
}

// Bandwidth returns the data-sheet rate at which each GPU of the group can send
// to the others, over the slowest tier that the group spans.
func (f *Fabric) Bandwidth(g topology.Group) units.Bandwidth {
	switch {
	case g.GPUs <= 1:
		return 0
	case g.Domains <= 1:
		return f.scaleUp(g.GPUs)
	case g.Racks > 1 && f.gpu.RackBandwidth > 0:
		return min(f.gpu.NICBandwidth, f.gpu.RackBandwidth)
	default:
		return f.gpu.NICBandwidth
	}
}

// Send returns the time for one GPU to send to another over the slowest tier
// that the group spans.
func (f *Fabric) Send(g topology.Group, bytes float64) units.Micros {
	if g.GPUs <= 1 {
		return 0
	}
	latency := f.allGather.floorUS + f.allGather.peerUS // one step of a ring
	if g.Domains <= 1 {
		return f.time(latency, bytes*byteUS(f.scaleUp(2))/f.allGather.large, 0)
	}
	return f.time(latency+networkHopUS*switchLevels(g), 0, bytes*byteUS(f.Bandwidth(g))/networkEfficiency)
}

// scaleUp returns one GPU's bandwidth while n in its domain all send. On a mesh
// it can use only the links to its peers; on PCIe they share the host's tree.
func (f *Fabric) scaleUp(n int) units.Bandwidth {
	peers := units.Bandwidth(max(n-1, 1))
	switch {
	case f.gpu.ScaleUp == topology.Mesh && n < f.gpu.Domain():
		return f.gpu.ScaleUpBandwidth * peers / units.Bandwidth(f.gpu.Domain()-1)
	case f.gpu.ScaleUp == topology.PCIe:
		return f.gpu.ScaleUpBandwidth / peers
	default:
		return f.gpu.ScaleUpBandwidth
	}
}

// networkByteUS returns the time of a byte that leaves its domain for any other
// of the group. Only those bound for another rack cross the links between racks.
func (f *Fabric) networkByteUS(g topology.Group) float64 {
	us := byteUS(f.gpu.NICBandwidth)
	if g.Racks > 1 && f.gpu.RackBandwidth > 0 {
		us = max(us, others(g.Racks)/others(g.Domains)*byteUS(f.gpu.RackBandwidth))
	}
	return us
}

// time adds to a latency the longer of two transfers that run side by side.
func (f *Fabric) time(latencyUS, linkUS, networkUS float64) units.Micros {
	return units.Micros(latencyUS*f.scale.Latency + max(linkUS*f.scale.Transfer, networkUS*f.scale.Network))
}

// switchLevels returns a message's latency in units of networkHopUS, which is
// mostly spent in the hosts: two more switches between racks add a quarter.
func switchLevels(g topology.Group) float64 {
	if g.Racks > 1 {
		return 1.25
	}
	return 1
}

// perDomain returns the group's GPUs in each domain.
func perDomain(g topology.Group) int { return (g.GPUs-1)/max(g.Domains, 1) + 1 }

// others returns the share of n equal parts that are not one's own.
func others(n int) float64 { return 1 - 1/float64(n) }

func byteUS(bw units.Bandwidth) float64 { return 1e6 / float64(bw) }

func log2(n int) float64 { return math.Log2(float64(n)) }
