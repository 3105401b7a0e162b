package topology_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"moesim/input"
	"moesim/topology"
	"moesim/units"
)

func ExampleGPU_Group() {
	gpu, _ := topology.Preset("H200")
	fmt.Printf("%+v\n", gpu.Group(4, 8, 1))
	// Output: {GPUs:8 Domains:2 Racks:1}
}

func TestPresetsAreCompleteAndSourced(t *testing.T) {
	if n := len(topology.Presets()); n < 14 {
		t.Fatalf("only %d presets", n)
	}
	for _, name := range topology.Presets() {
		g, ok := topology.Preset(strings.ToUpper(name))
		if !ok || g.Name != name || g.Source == "" || g.Checked == "" || g != g.WithDefaults() {
			t.Errorf("%s is incomplete: %+v", name, g)
		}
		if err := g.Validate(); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	for _, name := range []string{"", "h10", "../presets/h100"} {
		if _, ok := topology.Preset(name); ok {
			t.Errorf("found a preset %q", name)
		}
	}
}

func TestPeakIsTheArithmeticThatRuns(t *testing.T) {
	for _, c := range []struct {
		gpu    string
		p      units.Precision
		tflops float64
	}{
		{"a100", units.FP8, 312},
		{"h100", units.FP8Tensor, 1979},
		{"h100", units.NVFP4, 989},
		{"h100", units.MXFP4, 989},
		{"b200", units.NVFP4, 9000},
		{"b200", units.MXFP4, 4500},
		{"b200", units.INT4, 2250},
		{"mi355x", units.MXFP4, 10066},
	} {
		g, _ := topology.Preset(c.gpu)
		if got := float64(g.Peak(c.p)) / 1e12; math.Abs(got-c.tflops) > 0.01 {
			t.Errorf("%s %s runs at %v TFLOP/s, want %v", c.gpu, c.p, got, c.tflops)
		}
	}
}

func TestGroupMatchesCounting(t *testing.T) {
	g := topology.GPU{GPUsPerNode: 4, DomainSize: 6, GPUsPerRack: 18}
	for first := range 20 {
		for n := 1; n < 12; n++ {
			for stride := 1; stride < 21; stride++ {
				domains, racks := map[int]bool{}, map[int]bool{}
				for i := range n {
					domains[(first+i*stride)/6], racks[(first+i*stride)/18] = true, true
				}
				want := topology.Group{GPUs: n, Domains: len(domains), Racks: len(racks)}
				if got := g.Group(first, n, stride); got != want {
					t.Fatalf("Group(%d, %d, %d) = %+v, want %+v", first, n, stride, got, want)
				}
			}
		}
	}
}

func TestThreeFiguresMakeAGPU(t *testing.T) {
	for want, g := range map[string]topology.GPU{"ampere": {}, "hopper": {FP8: 2e15}, "blackwell": {FP8: 2e15, FP4: 4e15}} {
		g.HBM, g.HBMBandwidth, g.BF16 = 80*units.GiB, 3e12, 1e15
		g = g.WithDefaults()
		if err := g.Validate(); err != nil || g.Generation != want {
			t.Errorf("got generation %q and %v, want %q", g.Generation, err, want)
		}
	}
}

func TestValidateNamesTheKey(t *testing.T) {
	for key, spoil := range map[string]func(*topology.GPU){
		"hbm":            func(g *topology.GPU) { g.HBM = 0 },
		"hbm_bandwidth":  func(g *topology.GPU) { g.HBMBandwidth = 3350 },
		"fp8_flops":      func(g *topology.GPU) { g.FP8 = units.FLOPRate(math.Inf(1)) },
		"generation":     func(g *topology.GPU) { g.Generation = "hoper" },
		"price_per_hour": func(g *topology.GPU) { g.PricePerHour = math.NaN() },
		"rack_bandwidth": func(g *topology.GPU) { g.RackBandwidth = 1e10 },
		"gpus_per_rack":  func(g *topology.GPU) { g.GPUsPerRack = 12 },
	} {
		g, _ := topology.Preset("h100")
		spoil(&g)
		if err := g.Validate(); !input.IsProblem(err) || !strings.HasPrefix(err.Error(), "cluster."+key+":") {
			t.Errorf("%s: got %v", key, err)
		}
	}
}
