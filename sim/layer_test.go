package sim_test

import (
	"fmt"
	"testing"

	"moesim/sim"
)

func TestTheStragglerNeverWaits(t *testing.T) {
	for _, layout := range []string{"layout=dp16+ep layout.all2all=deepep", "layout=tp2xdp8+ep", "layout=tp8"} {
		for seed := range 12 {
			settings := []string{smallDeepSeek, "cluster.gpu=h200", layout, fmt.Sprint("seed=", seed)}
			if layout != "layout=tp8" && seed%2 == 0 {
				settings = append(settings, "balance.eplb=static balance.redundant_experts=16")
			}
			l, err := sim.Layer(configure(t, settings...), 1761)
			if err != nil {
				t.Fatal(err)
			}
			straggler := l.Ranks[l.StragglerRank]
			equal(t, fmt.Sprint("the straggler's wait in ", settings), straggler.IdleUS, 0)
			for _, r := range l.Ranks {
				near(t, "a rank's phases", r.DispatchUS+r.ExpertsUS+r.IdleUS+r.CombineUS, l.LayerUS, 1e-6)
				between(t, "a rank's experts", r.ExpertsUS, 0, straggler.ExpertsUS)
			}
		}
	}
}

func TestTheTypicalLayerShowsALastingFault(t *testing.T) {
	typical := func(faults string) *sim.LayerResult {
		return run(t, smallMixtral, "layout=dp8+ep skew.kind=uniform", closedLoop(64, 300, 200, 50), faults).Skew.Typical
	}
	sound, slow := typical(""), typical("faults=[{rank=5,slowdown=3}]")
	equal(t, "the straggler", slow.StragglerRank, 5)
	between(t, "its experts' slowdown", slow.Ranks[5].ExpertsUS/slow.Ranks[4].ExpertsUS, 2, 3.5)
	brief := typical(`faults=[{rank=5,slowdown=3,for="1ms"}]`)
	near(t, "the layer after a brief fault", brief.LayerUS/sound.LayerUS, 1, 0.1)
	links := typical("faults=[{rank=5,link_slowdown=4}]")
	near(t, "dispatch over slow links", links.Ranks[0].DispatchUS/sound.Ranks[0].DispatchUS, 4, 0.3)
}

func TestTheLayerThatIsDrawnHasTheCostliestExpertOnItsRank(t *testing.T) {
	for seed := range 4 {
		s := run(t, "model.name=qwen3-30b-a3b model.layers=8 layout=tp2xpp2+ep", closedLoop(16, 32, 200, 10), fmt.Sprint("seed=", seed)).Skew
		top, first := s.OverloadedExperts[0], s.Typical.Ranks[0].Rank
		equal(t, "the layer", s.Typical.Layer, top.Layer)
		equal(t, "the stage of its ranks", first/2, top.Rank/2)
		equal(t, "the GPUs in all", s.Typical.GPUs, 4)
	}
}
