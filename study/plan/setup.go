package plan

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"moesim/engine"
	"moesim/input"
	"moesim/internal/layout"
	"moesim/internal/spelling"
	"moesim/scenarios"
	"moesim/sim"
	"moesim/units"
	"moesim/workload"
)

// The SLO of a scenario that has none, on the 99th percentiles.
const (
	defaultTTFT = 2 * time.Second // for each defaultPrompt tokens that the longest prompts have to compute
	defaultTPOT = 50 * time.Millisecond

	defaultPrompt = 8192
	// patience times the default TTFT bounds the queue, under an SLO that limits only decoding.
	patience = 5
)

// Bounds that catch a slip.
const maxMargin, maxSpares = 1, 100

// unusedKeys describe one deployment or one kind of run, and so cannot carry over to the candidates.
var unusedKeys = []string{
	"prefill", "autoscale", "resizes", "faults", "measure", "fidelity", "engine.kv_tokens", "engine.first_token",
	"engine.low_latency_tokens", "engine.overlap_tokens", "balance.map", "balance.elastic", "balance.regroup", "balance.waterfill",
}

func (r *Request) validate() error {
	for _, o := range r.Options {
		if !slices.Contains(Options(), o) {
			var known []string
			for _, option := range Options() {
				known = append(known, string(option))
			}
			return input.Problemf("", "unknown value %q", o).Try("%s", spelling.Suggest(string(o), known)).At("--search", 0)
		}
	}
	switch {
	case r.MaxGPUs < 1 || r.MaxGPUs > layout.MaxGPUs:
		return input.Problemf("", "%d is outside 1 to %d", r.MaxGPUs, layout.MaxGPUs).At("--max-gpus", 0)
	case r.MaxPP < 1:
		return input.Problemf("", "it must be at least 1, which is no pipeline").At("--max-pp", 0)
	case len(r.Scenarios) == 0 || len(r.Scenarios) > maxGPUTypes:
		return input.Problemf("", "%d types of GPU are outside 1 to %d", len(r.Scenarios), maxGPUTypes).At("--gpus", 0)
	case r.Margin != nil && !(*r.Margin >= 0 && *r.Margin < maxMargin):
		return input.Problemf("", "%g is outside 0 to %d", *r.Margin, maxMargin).Try("write 10%% as 0.1").At("--margin", 0)
	case r.Spares < 0 || r.Spares > maxSpares:
		return input.Problemf("", "%d is outside 0 to %d", r.Spares, maxSpares).At("--spares", 0)
	case !(r.MaxKW >= 0) || math.IsInf(r.MaxKW, 1):
		return input.Problemf("", "%g is not a number of kilowatts", r.MaxKW).At("--max-kw", 0)
	}
	return nil
}

func newPlanner(ctx context.Context, r Request) (*planner, error) {
	if err := r.validate(); err != nil {
		return nil, err
	}
	p := &planner{Request: r, pools: new(sim.Pools), runs: new(atomic.Int64), margin: DefaultMargin, bounded: map[attempt][]*replicaSpec{}}
	if r.Margin != nil {
		p.margin = *r.Margin
	}
	p.headroom = max(p.margin, leastHeadroom)
	for _, s := range r.Scenarios {
		if err := p.addGPUType(ctx, s); err != nil {
			return nil, err
		}
	}
	p.choosePrices()
	for _, o := range Options() {
		if err := p.addOption(o); err != nil {
			return nil, err
		}
	}
	p.slo = scaled(loosest(&p.platforms[0].base.Config), 1/(1+p.margin))
	p.caching = p.cachings()[0]
	return p, nil
}

// scaled returns an SLO with every limit multiplied.
func scaled(slo sim.SLO, by float64) sim.SLO {
	for _, limit := range slo.Limits() {
		*limit.Value = units.Duration(math.Ceil(by * float64(*limit.Value)))
	}
	return slo
}

func (p *planner) addGPUType(ctx context.Context, s scenarios.Scenario) error {
	base, err := p.prepare(s)
	if err != nil {
		return err
	}
	if p.traffic == nil {
		p.traffic, err = describeTraffic(ctx, base)
		if err != nil {
			return base.Scenario.Locate(err)
		}
		if p.traffic.rate == 0 && base.Scenario.Has("workload.concurrency") {
			p.note("workload.concurrency is not used: plan finds the highest rate, or carries the one in --rate")
		}
	}
	pf, err := newPlatform(p.withWholeSLO(base))
	switch {
	case err != nil:
		return err
	case p.MaxKW > 0 && pf.gpu().PowerW == 0:
		return input.Problemf("", "the power of %s is not known", pf.gpu().Name).Try("set cluster.power_w").At("--max-kw", 0)
	}
	if !slices.ContainsFunc(p.platforms, func(known *platform) bool { return *known.gpu() == *pf.gpu() }) {
		p.platforms = append(p.platforms, pf)
	}
	return nil
}

// prepare takes from a scenario what describes one deployment, and tunes it as recipes do unless it says otherwise.
func (p *planner) prepare(s scenarios.Scenario) (*scenarios.Resolved, error) {
	if unused := slices.DeleteFunc(slices.Clone(unusedKeys), func(key string) bool { return !s.Has(key) }); len(unused) > 0 {
		p.note("plan chooses the deployment and its runs, and does not use %s", strings.Join(unused, ", "))
	}
	s = s.Without(unusedKeys...).Without("compare", "description")
	if !s.Has("engine.tuning") {
		s = s.With(origin, scenarios.Setting{Key: "engine.tuning", Value: string(engine.Tuned)})
	}
	s, err := s.WithLayout(origin, anyLayout)
	if err != nil {
		return nil, err
	}
	base, err := s.Resolve()
	switch {
	case err != nil:
		return nil, err
	case base.Config.Model.CountsOnly():
		return nil, s.Locate(input.Problemf("model", "parameter counts give no kernels to time").Try("use place, or give the model's sizes"))
	case s.Has("slo") && base.Config.SLO == (sim.SLO{}):
		return nil, s.Locate(input.Problemf("slo", "it sets no limit").Try("give one above 0, like --tpot 50ms"))
	}
	for _, note := range base.Notes {
		if !strings.HasPrefix(note, "no engine.request_router given") { // the search chooses one
			p.note("%s", note)
		}
	}
	return base, nil
}

func limitsWaiting(slo sim.SLO) bool { return !math.IsInf(firstTokenLimit(slo), 1) }

// withClassesWaiting gives a limit on TTFT to each class whose own SLO would let any queue pass.
func (p *planner) withClassesWaiting(s scenarios.Scenario, classes []workload.Class, ttft time.Duration) scenarios.Scenario {
	for i, class := range classes {
		if class.SLO != (sim.SLO{}) && !limitsWaiting(class.SLO) {
			p.note("the class %s has no limit on TTFT, without which any queue would pass: assuming a p99 of %v", class.Name, ttft)
			s = s.With(origin, scenarios.Setting{Key: fmt.Sprintf("workload.classes.%d.slo.ttft_p99", i), Value: ttft.String()})
		}
	}
	return s
}

// withWholeSLO gives a scenario the default SLO if it has none, and a limit on waiting if it has none of that.
func (p *planner) withWholeSLO(base *scenarios.Resolved) scenarios.Scenario {
	s, slo := base.Scenario, base.Config.SLO
	ttft := defaultTTFT * time.Duration(math.Ceil(p.traffic.promptAt(0.99)/defaultPrompt))
	classes := base.Config.Workload.Classes
	s = p.withClassesWaiting(s, classes, ttft*patience)
	switch {
	case classes != nil && !slices.ContainsFunc(classes, func(k workload.Class) bool { return k.SLO == sim.SLO{} }):
		return s
	case slo == (sim.SLO{}):
		p.note("no SLO given: assuming a p99 TTFT of %v and a p99 TPOT of %v; set yours with --ttft and --tpot", ttft, defaultTPOT)
		s = s.With(origin, scenarios.Setting{Key: "slo.tpot_p99", Value: defaultTPOT.String()})
	case !limitsWaiting(slo):
		ttft *= patience
		p.note("no limit on TTFT given, without which any queue would pass: assuming a p99 of %v; set yours with --ttft", ttft)
	default:
		return s
	}
	return s.With(origin, scenarios.Setting{Key: "slo.ttft_p99", Value: ttft.String()})
}

// addOption adds each platform again under an option's changes, if the request asks for it.
func (p *planner) addOption(o Option) error {
	if !p.searches(o) || o == Designs {
		return nil
	}
	plain := len(p.platforms)
	for _, pf := range p.platforms[:plain] {
		for _, change := range o.changes(pf.base) {
			changed, err := pf.with(change)
			switch {
			case input.IsProblem(err):
				p.note("%s is left out: %v", spell(change), err)
			case err != nil:
				return err
			default:
				p.platforms = append(p.platforms, changed)
			}
		}
	}
	if len(p.platforms) == plain {
		p.note("--search %s adds nothing for this scenario and these GPUs", o)
	}
	return nil
}

// choosePrices ranks by dollars if every GPU has a price, and otherwise by GPUs.
func (p *planner) choosePrices() {
	var unpriced []string
	for _, pf := range p.platforms {
		if pf.gpu().PricePerHour == 0 {
			unpriced = append(unpriced, pf.gpu().Name)
		}
	}
	for _, pf := range p.platforms {
		pf.price = pf.gpu().PricePerHour
		if unpriced != nil {
			pf.price = 1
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
