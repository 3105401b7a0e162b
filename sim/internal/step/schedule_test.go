package step

import (
	"math"
	"math/rand/v2"
	"testing"

	"moesim/internal/collective"
	"moesim/topology"
	"moesim/units"
)

// passStations moves micro-batches through four stations in turn, one at a time, and returns when the last is done.
func passStations(times [4]units.Micros, microBatches, layers int) units.Micros {
	var free [4]units.Micros
	ready := make([]units.Micros, microBatches)
	for range layers {
		for i := range ready {
			for station, t := range times {
				ready[i] = max(ready[i], free[station]) + t
				free[station] = ready[i]
			}
		}
	}
	return ready[microBatches-1]
}

func TestPingPongKeepsToAPlainPipeline(t *testing.T) {
	gpu, _ := topology.Preset("h100")
	// A group of one has no latency, and FP8 tokens come back about twice as large.
	x := exchange{Exchange: collective.New(gpu, "vllm", nil, collective.Scale{}).Exchange(collective.M2N, topology.Group{GPUs: 1}, 1024, units.FP8)}
	rng := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		m, layers := 1+rng.IntN(5), 1+rng.IntN(12)
		own, experts, links := units.Micros(rng.ExpFloat64()), units.Micros(rng.ExpFloat64()), units.Micros(rng.ExpFloat64())
		n := units.Micros(m * layers)
		p := stageParts{own: n * own, experts: n * experts, links: n * links, exchange: &x, layers: float64(layers), microBatches: m}
		e := pingPong{}.expose(&p)
		out, back := x.directions(links)
		for what, pair := range map[string][2]units.Micros{
			"in all":          {e.own*p.own + e.experts*p.experts + e.links*p.links, passStations([4]units.Micros{own, out, experts, back}, m, layers)},
			"with free links": {e.own*p.own + e.experts*p.experts, passStations([4]units.Micros{own, 0, experts, 0}, m, layers)},
		} {
			if math.Abs(float64(pair[0]-pair[1])) > 1e-9 {
				t.Fatalf("%d micro-batches of %v, %v and %v in %d layers take %v %s, want %v", m, own, links, experts, layers, pair[0], what, pair[1])
			}
		}
	}
}
