package plan

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"moesim/input"
	"moesim/internal/layout"
	"moesim/scenarios"
	"moesim/sim"
)

// The SLO of a scenario that has none, on the 99th percentiles.
const (
	defaultTTFT = 2 * time.Second
	defaultTPOT = 50 * time.Millisecond
)

// unusedKeys describe one deployment or one kind of run, and so cannot carry over to the candidates.
var unusedKeys = []string{"engine.tuning",
	"prefill", "autoscale", "resizes", "balance.elastic", "balance.regroup", "balance.waterfill", "faults", "measure", "fidelity", "engine.kv_tokens", "engine.first_token",
	"engine.low_latency_tokens", "engine.overlap_tokens", "balance.map",
}

// A gpuType is one type of GPU, with the scenario on it.
type gpuType struct {
	base  *scenarios.Resolved // on a layout that keeps every setting
	price float64             // of one GPU; 1 if candidates are ranked by their GPUs

	tooLarge int // legal layouts that do not fit in memory
}

// fixes reports whether the scenario sets any of these keys, which the search then leaves alone.
func (gt *gpuType) fixes(keys ...string) bool { return slices.ContainsFunc(keys, gt.base.Scenario.Has) }

func newPlanner(ctx context.Context, r Request) (*planner, error) {
	switch {
	case r.MaxGPUs < 1 || r.MaxGPUs > layout.MaxGPUs:
		return nil, input.Problemf("", "%d is outside 1 to %d", r.MaxGPUs, layout.MaxGPUs).At("--max-gpus", 0)
	case r.MaxPP < 1:
		return nil, input.Problemf("", "it must be at least 1, which is no pipeline").At("--max-pp", 0)
	case len(r.Scenarios) == 0 || len(r.Scenarios) > maxGPUTypes:
		return nil, input.Problemf("", "%d types of GPU are outside 1 to %d", len(r.Scenarios), maxGPUTypes).At("--gpus", 0)
	}
	p := &planner{Request: r, pools: new(sim.Pools)}
	for _, s := range r.Scenarios {
		if err := p.addGPUType(s); err != nil {
			return nil, err
		}
	}
	p.choosePrices()
	base := p.gpuTypes[0].base
	p.slo = base.Config.SLO
	var err error
	p.traffic, err = describeTraffic(ctx, &base.Config)
	if err != nil {
		return nil, base.Scenario.Locate(err)
	}
	if p.traffic.rate == 0 && base.Scenario.Has("workload.concurrency") {
		p.note("workload.concurrency is not used: plan finds the highest rate, or carries the one in --rate")
	}
	return p, nil
}

func (p *planner) addGPUType(s scenarios.Scenario) error {
	if unused := slices.DeleteFunc(slices.Clone(unusedKeys), func(key string) bool { return !s.Has(key) }); len(unused) > 0 {
		p.note("plan chooses the deployment and its runs, and does not use %s", strings.Join(unused, ", "))
	}
	s = s.Without(unusedKeys...).Without("compare", "description")
	if !s.Has("slo") {
		s = s.With(origin, scenarios.Setting{Key: "slo.ttft_p99", Value: defaultTTFT.String()}, scenarios.Setting{Key: "slo.tpot_p99", Value: defaultTPOT.String()})
		p.note("no SLO given: assuming a p99 TTFT of %v and a p99 TPOT of %v; set yours with --ttft and --tpot", defaultTTFT, defaultTPOT)
	}
	s, err := s.WithLayout(origin, "dp2+ep")
	if err != nil {
		return err
	}
	base, err := s.Resolve()
	if err == nil && base.Config.Workload.Recorded != nil && base.Config.Workload.Recorded.Flat {
		p.note("plan takes the trace's turns as independent requests")
		base, err = s.With(origin, scenarios.Setting{Key: "workload.independent", Value: true}).Resolve()
	}
	if err != nil {
		return err
	}
	base, err = p.withoutClassSLOs(base)
	if err != nil {
		return err
	}
	s = base.Scenario
	if base.Config.Model.CountsOnly() {
		return s.Locate(input.Problemf("model", "parameter counts give no kernels to time").Try("use place, or give the model's sizes"))
	}
	if base.Config.SLO == (sim.SLO{}) {
		return s.Locate(input.Problemf("slo", "it sets no limit").Try("give one above 0, like --tpot 50ms"))
	}
	for _, note := range base.Notes {
		p.note("%s", note)
	}
	if !slices.ContainsFunc(p.gpuTypes, func(gt *gpuType) bool { return gt.base.Config.Serve.GPU == base.Config.Serve.GPU }) {
		p.gpuTypes = append(p.gpuTypes, &gpuType{base: base})
	}
	return nil
}

// choosePrices ranks by dollars if every GPU has a price, and otherwise by GPUs.
func (p *planner) choosePrices() {
	var unpriced []string
	for _, gt := range p.gpuTypes {
		if gpu := &gt.base.Config.Serve.GPU; gpu.PricePerHour == 0 {
			unpriced = append(unpriced, gpu.Name)
		}
	}
	for _, gt := range p.gpuTypes {
		gt.price = gt.base.Config.Serve.GPU.PricePerHour
		if unpriced != nil {
			gt.price = 1
		}
	}
	p.priced = unpriced == nil
	if !p.priced {
		p.note("no price for %s, so candidates are ranked by their GPUs; give dollars an hour like --gpus %s=2.50", strings.Join(unpriced, ", "), unpriced[0])
	}
}

// note tells the user something, once.
func (p *planner) note(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(p.notes, text) {
		p.notes = append(p.notes, text)
	}
}

// withoutClassSLOs drops the classes' own limits, since the search's bounds hold for one SLO.
func (p *planner) withoutClassSLOs(base *scenarios.Resolved) (*scenarios.Resolved, error) {
	var cleared []scenarios.Setting
	for i, class := range base.Spec.Workload.Classes {
		if class.SLO != (sim.SLO{}) {
			cleared = append(cleared, scenarios.Setting{Key: fmt.Sprintf("workload.classes.%d.slo", i), Value: "{}"})
		}
	}
	if cleared == nil {
		return base, nil
	}
	p.note("plan holds all requests to one SLO, and does not use those of the classes")
	return base.Scenario.With(origin, cleared...).Resolve()
}
