package explain

import (
	"fmt"
	"strings"

	"moesim/engine"
	"moesim/internal/collective"
	"moesim/internal/layout"
	"moesim/internal/trials"
	"moesim/scenarios"
	"moesim/sim"
	"moesim/units"
)

const (
	layoutKind   = "layout"
	eplbKind     = "eplb"
	combinedKind = "combined"
)

// noticeable is the share of a step, or of the time, below which a cause is not worth a run.
const noticeable = 0.03

// A proposer lists the changes that might help one run.
type proposer struct {
	*sim.Config
	scenario scenarios.Scenario
	result   *sim.Result
	profile  engine.Profile // with the engine's defaults filled in
	remedies []*Remedy
}

// candidates returns the remedies to try. Those that turn out to be illegal are dropped then.
func candidates(base *scenarios.Resolved, r *sim.Result) []*Remedy {
	p := &proposer{Config: &base.Config, scenario: base.Scenario, result: r}
	if f, err := p.FitSide(&p.Serve); err == nil {
		p.profile = f.Profile
	}
	for _, propose := range []func(){p.router, p.tiers, p.memory, p.host, p.batching, p.queue, p.scaling, p.speculation, p.backends, p.eplb, p.dispatch, p.elastic, p.layouts, p.designs} {
		propose()
	}
	return p.remedies
}

func (p *proposer) add(when bool, kind, name, cost string, set ...string) {
	if when {
		p.remedies = append(p.remedies, &Remedy{kind: kind, Name: name, Cost: cost, Set: set})
	}
}

func setting(key string, value any) string { return fmt.Sprintf("%s=%v", key, value) }

func (p *proposer) share(resource sim.Resource) float64 { return p.result.Limit.StepShares[resource] }

func (p *proposer) eplb() {
	const kind = eplbKind
	l, b := p.Serve.Layout, p.Serve.Balance
	if b.EPLB == sim.PeriodicEPLB {
		p.add(b.Blocking || b.Interval > 0 && b.Interval < sim.DefaultInterval, kind, "rebalancing seldom, in the background", "it follows a change of popularity later",
			setting("balance.interval", max(b.Interval, sim.DefaultInterval)), "balance.window=1000", "balance.blocking=false")
		p.add(true, kind, "no EPLB", "", "balance.eplb=off", "balance.redundant_experts=0")
	}
	if l.EP == 1 || p.share(sim.Skew) < noticeable {
		return
	}
	mode, cost := sim.PeriodicEPLB, "weights move every 3,000 steps"
	if static := *p.Config; b.EPLB != sim.PeriodicEPLB {
		static.Serve.Balance.EPLB = sim.StaticEPLB
		if len(static.Refusals()) == len(p.Refusals()) && p.Skew.Drift+p.Skew.ShiftAt == 0 {
			mode, cost = sim.StaticEPLB, "it needs expert counts recorded from your traffic"
		}
	}
	for _, least := range []int{0, b.RedundantExperts + l.EP} {
		spare := layout.SpareSlots(p.Model, l.EP, max(least, b.RedundantExperts))
		name := string(mode) + " EPLB"
		if spare > 0 {
			name += fmt.Sprintf(" with %d redundant experts", spare)
		}
		movable := p.Model.Experts+spare > l.EP
		set := []string{setting("balance.eplb", mode)}
		if spare != b.RedundantExperts {
			set = append(set, setting("balance.redundant_experts", spare))
		}
		p.add(movable && (b.EPLB != mode || len(set) > 1), kind, name, cost, set...)
	}
}

func (p *proposer) backends() {
	const kind = "backend"
	l := p.Serve.Layout
	if !l.WholeExperts() {
		return
	}
	decodes, prompts := p.Measure.Phase != sim.PrefillOnly, p.Measure.Phase != sim.DecodeOnly && p.Prefill == nil
	for _, backend := range layout.Backends(&p.Serve.GPU) {
		suits := map[collective.Backend]bool{layout.DeepEP: decodes && prompts, collective.DeepEPLL: decodes, collective.DeepEPHT: prompts}
		if suited, deepEP := suits[backend]; deepEP && !suited {
			continue
		}
		name, set := "the "+string(backend)+" backend", setting("layout.all2all", backend)
		if l.Overlap {
			p.add(true, kind, name+" without overlap", "", set, "layout.overlap=false")
		} else {
			p.add(backend != l.AllToAll, kind, name, "", set)
		}
		overlaps := backend != collective.AllGather && p.share(sim.Links) > noticeable
		p.add(overlaps && (backend != l.AllToAll || !l.Overlap), kind, name+" with overlap", "", set, "layout.overlap=true")
	}
}

// speculation tries the model's own method, if it has one.
func (p *proposer) speculation() {
	const kind = "speculation"
	now, m := p.profile.DraftTokens, &p.Model
	if p.Measure.Phase == sim.PrefillOnly || m.DraftLayers == 0 && m.Drafts == nil && now == 0 {
		return
	}
	draft, given := m.Draft(p.profile.DraftMethod), p.Serve.Engine.Acceptance
	cost := "the gain needs drafts to be accepted as often as " + draft.Whose()
	if given != nil {
		cost = "the gain needs drafts to be accepted as often as engine.acceptance says"
	}
	// A chance for a position that is not drafted would be refused.
	settings := func(tokens int) []string {
		set := []string{fmt.Sprintf("engine.draft_tokens=%d", tokens)}
		if len(given) > tokens {
			set = append(set, "engine.acceptance="+strings.ReplaceAll(fmt.Sprint(given[:tokens]), " ", ","))
		}
		return set
	}
	p.add(now > 0, kind, "no speculation", "", settings(0)...)
	name := fmt.Sprintf("%s speculation with %d draft tokens", draft.Title(), draft.Tokens)
	p.add(now != draft.Tokens, kind, name, cost, settings(draft.Tokens)...)
}

func (p *proposer) batching() {
	const budgetKind, leastBudget, mostBudget, factor = "budget", 512, 32768, 4
	e, l := &p.profile, &p.result.Limit
	slots := min(factor*e.MaxRunningRequests, e.MaxBatchedTokens/(1+e.DraftTokens))
	p.add(l.SlotsStalled > 0 && slots > e.MaxRunningRequests, "slots", fmt.Sprintf("up to %d running requests", slots), "",
		setting("engine.max_running_requests", slots))
	if p.Measure.Phase == sim.DecodeOnly {
		return
	}
	key, budget := "engine.max_batched_tokens", e.MaxBatchedTokens
	if p.Prefill != nil {
		f, err := p.FitSide(p.Prefill)
		if err != nil {
			return
		}
		key, budget = "prefill.max_batched_tokens", f.Profile.MaxBatchedTokens
	}
	larger := min(max(factor*budget, mostBudget/factor), mostBudget)
	for _, tokens := range []int{larger, budget / factor} {
		p.add(tokens != budget && tokens >= leastBudget, budgetKind, fmt.Sprintf("a token budget of %d", tokens), "", setting(key, tokens))
	}
	p.add(!e.ChunkedPrefill, "chunks", "chunked prefill", "", "engine.chunked_prefill=true")
	mixed := p.Prefill == nil && p.Measure.Phase != sim.PrefillOnly
	p.add(mixed && e.Order == engine.PrefillFirst, "order", "prompts mixed with decodes", "", "engine.order=mixed")
	const wait = 8
	p.add(mixed && e.DPPrefillWait == 0 && p.share(sim.DPImbalance) > noticeable, "wait", "DP ranks that prefill together", "",
		setting("engine.dp_prefill_wait", wait))
}

func (p *proposer) memory() {
	p.add(p.Model.KV != units.FP8, "cache", "an FP8 KV cache", "it changes the model's output a little", "model.kv=fp8")
	const fraction = 0.95
	e := &p.profile
	short := p.result.Limit.KVStalled > 0 || p.result.Requests.Rejected > p.result.Requests.TooLong
	p.add(short && e.MemoryFraction < fraction && e.Reserve == 0 && e.KVTokens == 0, "memory", "a larger share of HBM",
		"it leaves less room for peaks of activations", setting("engine.memory_fraction", fraction))
}

func (p *proposer) host() {
	const factor, mostGraphTokens = 4, 2048
	e := &p.profile
	usual := e.Defaults()
	p.add(e.Graphs == engine.NoGraphs, "graphs", "CUDA graphs", "a slower start", setting("engine.graphs", usual.Graphs))
	p.add(e.Graphs != engine.NoGraphs && e.MaxGraphTokens < mostGraphTokens && p.share(sim.Host) > factor*noticeable, "graphs",
		"CUDA graphs for larger batches", "a slower start, and memory for the graphs", setting("engine.max_graph_tokens", mostGraphTokens))
	p.add(!e.AsyncScheduling, "async", "async scheduling", "", "engine.async_scheduling=true")
	p.add(p.result.Limit.FrontEndBusy > 1.0/factor, "front ends", fmt.Sprintf("%d front ends", factor*e.FrontEnds), "more CPU cores",
		setting("engine.front_ends", factor*e.FrontEnds))
}

// layouts proposes the usual other ways to use the same GPUs, and turns off what they have no use for.
func (p *proposer) layouts() {
	if p.Prefill != nil {
		return
	}
	names, _ := trials.UsualLayouts(p.Config, p.GPUs()) // the run has already read the workload
	for _, name := range names {
		p.layout(name, "")
	}
}

func (p *proposer) layout(name, cost string) {
	off := map[string]string{
		"layout.all2all": "allgather", "layout.overlap": "false", "balance.eplb": "off", "balance.redundant_experts": "0",
		"balance.waterfill": "false", "balance.elastic": "false", "balance.placement": "linear", "engine.dp_prefill_wait": "0", "layout.single_batch_overlap": "false",
	}
	set := []string{"layout=" + name}
	_, useless, _ := p.scenario.ForLayout("", name) // trying the remedy finds any problem again
	for _, key := range useless {
		if value, ok := off[key]; ok {
			set = append(set, setting(key, value))
		}
	}
	p.add(name != p.LayoutName(), layoutKind, "the layout "+name, cost, set...)
}
