package collective_test

import (
	"fmt"
	"math"
	"testing"

	"moesim/internal/collective"
	"moesim/topology"
	"moesim/units"
)

// forwarded returns an exchange of DeepSeek-V3's tokens, and one rank's copies when each goes to 8 experts at random.
func forwarded(b collective.Backend, gpuName string, gpus int, tokens float64) (collective.Exchange, collective.Traffic) {
	gpu, _ := topology.Preset(gpuName)
	g := gpu.Group(0, gpus, 1)
	reached := func(n int) float64 { return float64(n) * (1 - math.Pow(1-1/float64(n), 8)) }
	traffic := collective.Traffic{Copies: tokens * reached(gpus), Remote: tokens * reached(g.Domains) * (1 - 1/float64(g.Domains))}
	return collective.New(gpu, "vllm", nil, collective.Scale{}).Exchange(b, g, 7168, units.FP8), traffic
}

func TestMoRIsPublishedTimes(t *testing.T) {
	for _, c := range []struct {
		gpu               string
		gpus              int
		dispatch, combine float64
	}{{"mi300x", 8, 35, 47}, {"mi300x", 16, 76, 122}, {"mi355x", 8, 31, 36}, {"mi355x", 16, 84, 108}, {"mi355x", 32, 152, 187}} {
		x, traffic := forwarded(collective.MoRI, c.gpu, c.gpus, 128)
		within(t, fmt.Sprint("dispatch ", c), x.Dispatch(traffic), c.dispatch, 0.16)
		within(t, fmt.Sprint("combine ", c), x.Combine(traffic), c.combine, 0.16)
	}
}

func TestDeepEPV2sPublishedRates(t *testing.T) {
	for _, c := range []struct {
		gpu               string
		gpus              int
		dispatch, combine float64 // GB/s
	}{{"h100", 16, 90, 81}, {"h100", 32, 61, 61}, {"b200", 8, 643, 675}} {
		x, traffic := forwarded(collective.DeepEPV2, c.gpu, c.gpus, 8192)
		copies := traffic.Copies
		if c.gpus > 8 { // a token counts once for each node, its own too
			copies = traffic.Remote / (1 - 8/float64(c.gpus))
		}
		out, back := x.CopyBytes()
		within(t, fmt.Sprint("dispatch ", c), x.Dispatch(traffic), copies*out/c.dispatch/1e3, 0.1)
		within(t, fmt.Sprint("combine ", c), x.Combine(traffic), copies*back/c.combine/1e3, 0.1)
	}
}
