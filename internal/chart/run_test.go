package chart

import (
	"slices"
	"strings"
	"testing"

	"moesim/internal/metrics"
	"moesim/sim"
)

func TestEveryTimeAxisMarksFaultsRebalancesAndTheWindow(t *testing.T) {
	r := result()
	r.Window, r.Faults = sim.Window{FromS: 2, UntilS: 10}, []sim.FaultSpan{{Kind: sim.Outage, Ranks: []int{2, 3}, FromS: 5, UntilS: 8}}
	r.Scaling, r.Cache = []sim.Scaling{{Changes: []sim.FleetChange{{Serving: 2}}}}, &sim.CacheResult{}
	r.Series[0].Cache = &metrics.CachePoint{GPUFilled: new(0.5)}
	timed := 0
	for _, f := range Run(r) {
		if f.sheet.charts[0].x.label != "Time (s)" {
			continue
		}
		timed++
		for _, panel := range append(f.Panels(), f) {
			if len(panel.sheet.charts) > 1 {
				continue
			}
			d := drawn(t, panel)
			d.label(t, "Ranks 2 and 3 down")
			d.labels = slices.DeleteFunc(d.labels, func(l svgLabel) bool { return l.x < 40 }) // those of the y axis
			x := d.scale(t, across, false)
			near(t, panel.Name+": the end of the warm-up", reach(d.last(t, "fill", grey), across, x), 2)
			near(t, panel.Name+": the end of the outage", reach(d.last(t, "fill", vermilion), across, x), 8)
			d.paths = slices.DeleteFunc(d.paths, func(p svgPath) bool { return strings.Contains(p.style, "stroke-width:1.2") }) // the curves
			near(t, panel.Name+": the rebalance", reach(d.last(t, "stroke", orange), across, x), 4)
		}
	}
	if timed != 4 {
		t.Errorf("%d figures are over time", timed)
	}
}

func TestATimelineWithoutWaitingHasNoBalancedEnd(t *testing.T) {
	l := result().Skew.Typical
	for i := range l.Ranks {
		l.Ranks[i].IdleUS = 0
	}
	if text := drawn(t, layerTimeline(l)).text; strings.Contains(text, "balanced") {
		t.Errorf("it says\n%s", text)
	}
}

func TestImbalanceStopsAtTheDrain(t *testing.T) {
	r := result()
	for i, running := range []float64{10, 100, 20, 100, 100, 100, 90, 50, 10, 1} {
		p := &r.Series[i]
		p.Running, p.Imbalance = running, new(1+4/running)
		if i <= 5 {
			p.ArrivalsPerS = 1
		}
	}
	drawn := named(t, Run(r), ImbalanceOverTime).Numbers()[0].Y
	if end := slices.IndexFunc(drawn, func(v float64) bool { return !showable(v) }); end != 7 || anyShowable(drawn[end:]) {
		t.Errorf("the line is %v", drawn)
	}
}

func TestOnePhaseDrawsOnlyItsOwnLatencies(t *testing.T) {
	for role, foreign := range map[sim.Role][]string{sim.Decode: {"TTFT", "E2E"}, sim.Prefill: {"TPOT", "E2E", "Output tokens"}} {
		r := result()
		r.Sides = []sim.SideResult{{Role: role, InputTokensPerSPerGPU: new(7000.0)}}
		for _, f := range append(Run(r), Compare("load", []Candidate{{"a", []float64{1, 2}, []*sim.Result{r, r}}})...) {
			if text := drawn(t, f).text; slices.ContainsFunc(foreign, func(name string) bool { return strings.Contains(text, name) }) {
				t.Errorf("%s of a %s run has one of %v", f.Name, role, foreign)
			}
		}
	}
}

func TestFiguresNameWhatTheSummaryDoes(t *testing.T) {
	r := result()
	r.Model, r.Layout, r.Skew.Typical.GPUs = "mixtral-8x7b", "4xtp2", 8
	r.Skew.ExpertLoads[0], r.Skew.OverloadedExperts = []int64{200, 180, 10, 10}, []sim.OverloadedExpert{{Layer: 3, Expert: 1}}
	r.Classes = []sim.ClassResult{{Name: "chat", TTFT: r.TTFT}, {Name: "batch", TTFT: r.E2E}}
	for name, want := range map[string]string{
		ExpertLoad: "expert 1 costs most, at 1.8×", LayerTimeline: "2 of the 8 ranks", RankTime: "mixtral-8x7b as 4xtp2", LatencyByClass: "batch",
	} {
		if text := drawn(t, named(t, Run(r), name)).text; !strings.Contains(text, want) {
			t.Errorf("%s lacks %q:\n%s", name, want, text)
		}
	}
}
