package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"moesim/internal/collective"
	"moesim/internal/layout"
	"moesim/internal/trials"
	"moesim/scenarios"
	"moesim/sim"
)

type settings []scenarios.Setting

func (s *settings) add(chosen bool, key string, value any) {
	if chosen {
		*s = append(*s, scenarios.Setting{Key: key, Value: value})
	}
}

func (d *design) layoutName() string {
	name := d.serve.wholeLayout().String()
	if d.prefill.bracket != nil {
		name = d.prefill.wholeLayout().String() + sim.LayoutSeparator + name
	}
	return name
}

// settings returns what a design chooses beside its layouts.
func (d *design) settings() (s settings) {
	if d.mixed() {
		gpu := d.prefill.gpu()
		s.add(true, "prefill.gpu", gpu.Name)
		s.add(!gpu.HasPresetPrice(), "prefill.price_per_hour", gpu.PricePerHour)
	}
	d.addExperts(&s)
	given, chosen := d.serve.sideFor(d.serve.role).Engine, &d.serve.side.Engine
	s.add(chosen.DraftTokens != d.serve.base.Config.Serve.Engine.DraftTokens, "engine.draft_tokens", chosen.DraftTokens)
	s.add(chosen.DPPrefillWait != given.DPPrefillWait, "engine.dp_prefill_wait", chosen.DPPrefillWait)
	s.add(chosen.AdmitInterval != given.AdmitInterval, "engine.admit_interval", chosen.AdmitInterval)
	budget := chosen.MaxBatchedTokens != given.MaxBatchedTokens
	// Under live sessions, tuning would set a limit of its own.
	running := chosen.MaxRunningRequests != given.MaxRunningRequests || given.MaxRunningRequests == 0 && d.serve.base.Config.Workload.HasSessions()
	s.add(budget, "engine.max_batched_tokens", chosen.MaxBatchedTokens)
	s.add(running, "engine.max_running_requests", d.serve.fit.Profile.MaxRunningRequests)
	if g := &d.prefill; g.bracket != nil { // what neither it nor tuning sets, it takes from the decode side
		tuned, own := g.sideFor(sim.Prefill).Engine, &g.fit.Profile
		s.add(own.MaxBatchedTokens != tuned.MaxBatchedTokens && (budget || g.side.Engine.MaxBatchedTokens > 0), "prefill.max_batched_tokens", own.MaxBatchedTokens)
		s.add(own.MaxRunningRequests != tuned.MaxRunningRequests && running, "prefill.max_running_requests", own.MaxRunningRequests)
	}
	c := d.config()
	router := c.Serve.Engine.RequestRouter
	matters := d.routes() || router == given.Defaults().RequestRouter // an engine may refuse the default for sessions even on a lone rank
	s.add(matters && router != d.serve.base.Config.Serve.Engine.RequestRouter, "engine.request_router", string(router))
	s.add(c.Cache.Host != d.serve.base.Config.Cache.Host, "cache.host", fmt.Sprintf("%.0fGiB", c.Cache.Host.GiB()))
	return s
}

// addExperts adds how the experts are placed and reached. Both sides share one EPLB mode, under which each needs its slots even.
func (d *design) addExperts(s *settings) {
	balanced := slices.ContainsFunc(d.groups(), func(g *group) bool { return g.balanced() })
	s.add(balanced, "balance.eplb", string(sim.PeriodicEPLB))
	spares := func(g *group) int {
		if balanced && g.layout.EP > 1 {
			return layout.SpareSlots(g.base.Config.Model, g.layout.EP, g.balance.RedundantExperts)
		}
		return 0
	}
	s.add(spares(&d.serve) > 0, "balance.redundant_experts", spares(&d.serve))
	if g := &d.prefill; g.bracket != nil {
		s.add(g.layout.EP > 1 && spares(g) != spares(&d.serve), "prefill.redundant_experts", spares(g))
	}
	for i, g := range d.groups() {
		table, l := []string{"layout", "prefill"}[i], g.layout
		ownWay := l.Ranks() > g.gpu().GPUsPerNode || g.side.Engine.AllToAlls() != nil // of tuning, or of the engine
		s.add(l.WholeExperts() && (l.AllToAll != collective.AllGather || ownWay), table+".all2all", string(l.AllToAll))
		s.add(l.Overlap, table+".overlap", true)
		s.add(l.SingleBatchOverlap, table+".single_batch_overlap", true)
		s.add(l.MicroBatches > 0, table+".micro_batches", l.MicroBatches)
	}
}

// scenario returns a design with its load, in a run that is long enough to confirm it.
func (p *planner) scenario(d *design) (*scenarios.Resolved, error) {
	s, chosen := p.withLoad(d), d.settings()
	periodic := slices.ContainsFunc(d.groups(), func(g *group) bool { return g.balance.EPLB == sim.PeriodicEPLB })
	chosen.add(periodic, "measure.rebalanced", true)
	s, _, err := s.Without("layout.all2all", "layout.overlap", "layout.single_batch_overlap").With(origin, chosen...).ForLayout(origin, d.layoutName())
	if err != nil {
		return nil, err
	}
	return s.Resolve()
}

// withLoad returns a design's scenario at its rate, with the length of a long run.
func (p *planner) withLoad(d *design) scenarios.Scenario {
	base, t := d.serve.base, p.traffic
	s, w, rate := base.Scenario, &base.Config.Workload, d.rate
	own := d.rate == t.rate // the load is the scenario's
	if own && (t.replayed || w.Schedule != nil || w.Duration > 0) {
		return s
	}
	if !own { // the length is the same at every rate that is tried
		s, rate = trials.AtLoad(base, t.load(d.rate)).Without("workload.schedule"), cmp.Or(d.capacity(proven), d.rate)
	}
	asked := 0
	if base.Scenario.Has("workload.requests") || w.Trace != "" && own && !w.HasSessions() {
		asked = cmp.Or(w.Requests, t.most)
	}
	run := longRun
	if d.glanced {
		run = mediumRun
	}
	requests := max(run.requests(d.serve.bracket, rate), asked)
	if d.doubled {
		requests *= 2
	}
	var length settings
	length.add(w.HasSessions(), "workload.duration", sessionWindow(rate, requests).Std().String())
	length.add(!w.HasSessions(), "workload.requests", min(requests, t.most))
	window := t.window(d.serve.bracket, d.rate, requests)
	length.add(window.Steady, "measure.steady", true)
	length.add(window.From > 0, "measure.from", window.From.Std().Round(time.Millisecond).String())
	length.add(window.Until > 0, "measure.until", window.Until.Std().Round(time.Millisecond).String())
	return s.With(origin, length...)
}
