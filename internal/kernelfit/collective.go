package kernelfit

import (
	"math/bits"

	"moesim/internal/collective"
	"moesim/internal/fitted"
	"moesim/internal/kernel"
	"moesim/topology"
	"moesim/units"
)

const (
	// eagerLaunchUS is what nccl-tests pays to launch each call and an engine
	// that replays a graph does not. It is assumed.
	eagerLaunchUS = 2

	// maxNotifyUS caps DeepEP's exchange of counts. Longer ones are ranks that
	// wait for each other, which a simulation accounts for by itself.
	maxNotifyUS = 100

	deepEPSMs     = 20 // what engines give the high-throughput kernels
	deepEPDomains = 4  // the most that a token could reach in the benchmark
)

func (t target) fabric(table *collective.Table) *collective.Fabric {
	return collective.New(*t.gpu, t.engine, table, collective.Scale{})
}

var rings = map[string]struct {
	formula *fitted.Formula
	time    func(*collective.Fabric, topology.Group, float64) units.Micros
}{
	"all_reduce":     {collective.AllReduceFormula, (*collective.Fabric).AllReduce},
	"all_gather":     {collective.AllGatherFormula, (*collective.Fabric).AllGather},
	"reduce_scatter": {collective.ReduceScatterFormula, (*collective.Fabric).ReduceScatter},
}

// readCollective keeps one domain's rows, and of eager ones only NCCL's own, which run no Python.
func readCollective(r *row) {
	op, ok := rings[r.text("op")]
	on, g, bytes, eager := r.on, r.on.gpu.Group(0, r.size("gpus"), 1), r.amount("bytes"), r.text("timing") == "eager"
	if !ok || g.GPUs == 1 || g.Domains > 1 || eager && on.engine != "nccl" || r.text("dtype") == "int8" {
		return
	}
	s := sample{
		shape:    [4]int{bits.Len64(uint64(bytes))},
		deployed: bytes >= 4<<10 && bytes <= 512<<20,
		predict:  func(t trial) units.Micros { return op.time(on.fabric(t.collectives), g, bytes) },
	}
	if eager {
		s.rest = func(*kernel.Table) units.Micros { return eagerLaunchUS }
	}
	r.add(op.formula, "", s)
}

var (
	backends = map[string]collective.Backend{
		"deepep_normal": collective.DeepEPHT, "deepep_low_latency": collective.DeepEPLL, "nvlink_one_sided": collective.OneSided,
	}
	legs = map[string]struct {
		formula *fitted.Formula
		time    func(collective.Exchange, collective.Traffic) units.Micros
	}{
		"dispatch": {collective.DispatchFormula, collective.Exchange.Dispatch},
		"combine":  {collective.CombineFormula, collective.Exchange.Combine},
	}
)

func readExchange(r *row) {
	backend, knownBackend := backends[r.text("kernel")]
	leg, knownLeg := legs[r.text("phase")]
	p, knownFormat := weightFormats[r.text("dtype")]
	on, g := r.on, r.on.gpu.Group(0, r.size("gpus"), 1)
	hidden, topK, experts, tokens := r.size("hidden"), r.size("top_k"), r.size("experts"), r.size("tokens_per_gpu")
	if !knownBackend || !knownLeg || !knownFormat || g.GPUs == 1 || experts < 128 || tokens > 16384 ||
		backend == collective.DeepEPHT && r.count("sms") != deepEPSMs {
		return
	}
	if r.text("notify_us") != "" {
		r.latencyUS += min(r.amount("notify_us"), maxNotifyUS)
	}
	traffic := uniformTraffic(backend, g, tokens, topK, experts)
	r.add(leg.formula, backend.Variant(g), sample{
		shape:    [4]int{tokens},
		deployed: backend != collective.DeepEPLL || tokens <= 256,
		predict: func(t trial) units.Micros {
			return leg.time(on.fabric(t.collectives).Exchange(backend, g, hidden, p), traffic)
		},
	})
}

// uniformTraffic returns one rank's copies under the benchmarks' routing.
func uniformTraffic(b collective.Backend, g topology.Group, tokens, topK, experts int) collective.Traffic {
	n, away := float64(tokens), 1-1/float64(g.Domains)
	switch b {
	case collective.DeepEPLL:
		return collective.Traffic{Copies: n * float64(topK), Remote: n * float64(topK) * away}
	case collective.OneSided: // round-robin
		return collective.Traffic{Copies: n * float64(min(topK, g.GPUs))}
	default:
		open := float64(min(g.Domains, deepEPDomains)) / float64(g.Domains)
		reached := func(parts int) float64 { return distinctParts(open*float64(parts), open*float64(experts), topK) }
		return collective.Traffic{Copies: n * reached(g.GPUs), Remote: n * reached(g.Domains) * away}
	}
}

// distinctParts returns how many of the equal parts of the experts a token's k
// distinct choices are expected to reach.
func distinctParts(parts, experts float64, k int) float64 {
	missed := 1.0
	for i := 0.0; i < float64(k) && missed > 0; i++ {
		missed *= max(0, 1-experts/parts/(experts-i))
	}
	return parts * (1 - missed)
}
