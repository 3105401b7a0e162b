package collective_test

import (
	"fmt"
	"math"
	"testing"

	"moesim/internal/collective"
	"moesim/topology"
	"moesim/units"
)

func Example() {
	gpu, _ := topology.Preset("h100")
	fabric := collective.New(gpu, "vllm", collective.Shipped(), collective.Scale{})
	node, twoNodes := gpu.Group(0, 8, 1), gpu.Group(4, 8, 1)
	fmt.Println(fabric.AllReduce(node, 1e6) < fabric.AllReduce(twoNodes, 1e6))
	fmt.Println(fabric.Exchange(collective.DeepEPLL, node, 7168, units.FP8).CopyBytes())
	// Output:
	// true
	// 7408 14336
}

func within(t *testing.T, name string, got units.Micros, want, tolerance float64) {
	t.Helper()
	off := float64(got)/want - 1
	t.Logf("%s: %.1f us for %.1f (%+.0f%%)", name, got, want, 100*off)
	if !(math.Abs(off) <= tolerance) {
		t.Errorf("%s is off by more than %.2g%%", name, 100*tolerance)
	}
}

// idealFabric has 700 GB/s links that are fully used, 50 GB/s NICs and racks of 16.
func idealFabric(wiring topology.Wiring, s collective.Scale) (topology.GPU, *collective.Fabric) {
	gpu := topology.GPU{
		Generation: "hopper", ScaleUp: wiring, ScaleUpBandwidth: 700e9, GPUsPerNode: 8,
		NICBandwidth: 50e9, GPUsPerRack: 16, RackBandwidth: 10e9,
	}
	const ring = "floor=2 peer=1 small=0.5 setup=10 large=1"
	return gpu, collective.New(gpu, "vllm", &collective.Table{Sets: map[string]string{
		"all-reduce hopper nccl": ring, "all-gather hopper nccl": ring, "reduce-scatter hopper nccl": ring,
		"dispatch hopper vllm deepep-ll":         "floor=10 hop=1 wire=1 copy=0",
		"dispatch hopper vllm deepep-ll network": "floor=20 hop=5 wire=1 copy=0",
		"combine hopper vllm deepep-ll":          "floor=7 hop=0 wire=1 copy=0",
	}}, s)
}

func TestClosedForms(t *testing.T) {
	gpu, f := idealFabric(topology.Switched, collective.Scale{})
	_, mesh := idealFabric(topology.Mesh, collective.Scale{})
	_, pcie := idealFabric(topology.PCIe, collective.Scale{})
	_, scaled := idealFabric(topology.Switched, collective.Scale{Latency: 2, Transfer: 3, Network: 3})
	of := func(n int) topology.Group { return gpu.Group(0, n, 1) }
	inNode, overNodes := f.Exchange(collective.DeepEPLL, of(8), 4000, units.BF16), f.Exchange(collective.DeepEPLL, of(16), 4000, units.BF16)
	for _, c := range []struct {
		name string
		got  units.Micros
		want float64
	}{
		{"small all-reduce", f.AllReduce(of(8), 8e5), 9 + 2/0.5},
		{"large all-reduce", f.AllReduce(of(8), 8e8), 19 + 2000},
		{"scaled", scaled.AllReduce(of(8), 8e8), 2*19 + 3*2000},
		{"all-gather", f.AllGather(of(8), 8e8), 19 + 1000},
		{"two on a mesh", mesh.ReduceScatter(of(2), 2e8), 13 + 1000},
		{"eight on a mesh", mesh.AllGather(of(8), 8e8), 19 + 1000},
		{"eight on PCIe", pcie.AllGather(of(8), 8e8), 19 + 7000},
		{"two nodes", f.AllReduce(of(16), 8e8), 19 + 2*6 + 2*1e8/2/45e3},
		{"two racks", f.AllGather(of(32), 8e8), 19 + 3*7.5 + 1e8/2/9e3},
		{"send in a node", f.Send(of(2), 7e8), 3 + 1000},
		{"send on a mesh", mesh.Send(of(8), 7e8), 3 + 7000},
		{"send between racks", f.Send(gpu.Group(0, 2, 16), 9e6), 3 + 7.5 + 1000},
		{"dispatch in a node", inNode.Dispatch(collective.Traffic{Copies: 1000}), 13 + 10},
		{"dispatch over nodes", overNodes.Dispatch(collective.Traffic{Copies: 1000, Remote: 500}), 25 + 80},
		{"latency", inNode.Latency(), 13 + 7},
		{"gathered combine", f.Exchange(collective.AllGather, of(8), 4000, units.FP8).Combine(collective.Traffic{Copies: 1e5}), 19 + 1000},
	} {
		within(t, c.name, c.got, c.want, 1e-9)
	}
}

func TestShippedTimesGrowFromNothing(t *testing.T) {
	if err := collective.Shipped().Validate(); err != nil {
		t.Fatal(err)
	}
	for _, name := range topology.Presets() {
		gpu, _ := topology.Preset(name)
		f := collective.New(gpu, "vllm", nil, collective.Scale{})
		times := func(g topology.Group, copies float64) []units.Micros {
			all := []units.Micros{f.AllReduce(g, 1e4*copies), f.Send(g, 1e4*copies)}
			traffic := collective.Traffic{Copies: copies, Remote: copies * (1 - 1/float64(g.Domains))}
			for _, b := range []collective.Backend{collective.AllGather, collective.DeepEPHT, collective.DeepEPLL, collective.OneSided} {
				e := f.Exchange(b, g, 4096, units.FP8)
				all = append(all, e.Dispatch(traffic), e.Combine(traffic))
			}
			return all
		}
		for _, n := range []int{1, 2, 8, 9, 72, 320} {
			few, many := times(gpu.Group(0, n, 1), 1), times(gpu.Group(0, n, 1), 1e4)
			for i := range few {
				if grows := few[i] > 0 && many[i] > few[i] && many[i] < 1e6; n == 1 && many[i] != 0 || n > 1 && !grows {
					t.Errorf("%d x %s: collective %d takes %v, then %v us", n, name, i, few[i], many[i])
				}
			}
		}
	}
}

// published is a row of a benchmark at hidden size 7168 and top-8, which the fit never saw.
type published struct {
	gpus, tokens      int
	dispatch, combine float64
}

func checkPublished(t *testing.T, preset string, b collective.Backend, p units.Precision, row published, perToken collective.Traffic, tolerance float64) {
	t.Helper()
	gpu, _ := topology.Preset(preset)
	e := collective.New(gpu, "sglang", nil, collective.Scale{}).Exchange(b, gpu.Group(0, row.gpus, 1), 7168, p)
	traffic := collective.Traffic{Copies: perToken.Copies * float64(row.tokens), Remote: perToken.Remote * float64(row.tokens)}
	name := fmt.Sprintf("EP%d, %d tokens", row.gpus, row.tokens)
	within(t, name+", dispatch", e.Dispatch(traffic), row.dispatch, tolerance)
	within(t, name+", combine", e.Combine(traffic), row.combine, tolerance)
}

// Microseconds on H800, from DeepEP's README.
func TestPublishedLowLatency(t *testing.T) {
	for _, row := range []published{{8, 128, 77, 114}, {16, 128, 118, 195}, {32, 128, 155, 273}, {64, 128, 173, 314}, {128, 128, 192, 369}, {256, 128, 194, 360}} {
		checkPublished(t, "h800", collective.DeepEPLL, units.FP8, row, collective.Traffic{Copies: 8, Remote: 8 - 64/float64(row.gpus)}, 0.25)
	}
}

// DeepEP's README gives GB/s on H800 over the slowest tier, local copies
// included and the exchange of counts left out. A token reaches at most 4 nodes.
func TestPublishedHighThroughput(t *testing.T) {
	for _, c := range []struct {
		gpus                                    int
		ranks, nodes, dispatchGBps, combineGBps float64
	}{{8, 5.29, 1, 153, 158}, {16, 6.52, 1.99, 43, 43}, {32, 7.27, 3.61, 58, 57}, {64, 7.36, 3.63, 51, 50}} {
		counted := c.nodes
		if c.gpus == 8 {
			counted = c.ranks
		}
		row := published{c.gpus, 4096, 4096 * counted * 7392 / c.dispatchGBps / 1e3, 4096 * counted * 14336 / c.combineGBps / 1e3}
		checkPublished(t, "h800", collective.DeepEPHT, units.FP8, row, collective.Traffic{Copies: c.ranks, Remote: c.nodes * (1 - 8/float64(c.gpus))}, 0.45)
	}
}

// Microseconds on GB200 NVL72, from TensorRT-LLM's technical blog 18.
func TestPublishedOneSided(t *testing.T) {
	for _, row := range []published{
		{8, 8, 17.6, 31.4}, {32, 8, 19.4, 32.2}, {64, 8, 20.4, 33.3},
		{8, 128, 31.7, 38.1}, {32, 128, 37.8, 41.1}, {64, 128, 41.6, 44.5},
		{8, 512, 89.5, 91.7}, {32, 512, 109.6, 102.5}, {64, 512, 115.7, 106.7},
		{8, 2048, 311.8, 322.6}, {32, 2048, 373.7, 369.5}, {64, 2048, 399.2, 372.1},
	} {
		checkPublished(t, "gb200", collective.OneSided, units.BF16, row, collective.Traffic{Copies: 8}, 0.3)
	}
}
