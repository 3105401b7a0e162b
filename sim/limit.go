package sim

import (
	"cmp"
	"math"
	"slices"

	"moesim/internal/block"
	"moesim/sim/internal/scheduler"
	"moesim/sim/internal/step"
	"moesim/units"
)

// Resource is something that can limit a deployment.
type Resource string

// The resources.
const (
	HBM           Resource = "hbm"
	Compute       Resource = "compute"
	KernelLatency Resource = "kernel-latency" // the fixed cost of kernels that are too small to fill the GPU
	Links         Resource = "links"
	Skew          Resource = "skew"
	DPImbalance   Resource = "dp-imbalance"
	SlowRank      Resource = "slow-rank"
	Rebalancing   Resource = "rebalancing"
	Host          Resource = "host"

	KVSpace             Resource = "kv-space"
	BatchLimit          Resource = "batch-limit"  // max_running_requests
	TokenBudget         Resource = "token-budget" // max_batched_tokens
	PrefillInterference Resource = "prefill-interference"
	Outage              Resource = "outage"
	OfferedLoad         Resource = "offered-load"
)

// StepResources returns the keys of [Limit.StepShares].
func StepResources() []Resource {
	return []Resource{HBM, Compute, KernelLatency, Links, Skew, DPImbalance, SlowRank, Rebalancing, Host}
}

const (
	// upgrade is how much more of a GPU's own resource a cause is set against.
	upgrade = 1.5
	// largeGain is what removing a cause must gain to matter more than a load that is kept up with.
	largeGain = 1.5
	// A side is saturated if it is without work for less than this share of the time.
	saturatedShare = 0.15
	// TailShare is the part of the requests that lie beyond a 99th percentile.
	TailShare = 0.01
)

// Limit says what holds a deployment back, on its busiest side.
type Limit struct {
	// Resource is the Bottleneck, or the offered load if that is kept up with and no cause is large.
	Resource Resource `json:"resource"`
	// Bottleneck is what most stands in the way of lower latency and more throughput.
	Bottleneck Resource `json:"bottleneck"`
	Side       Role     `json:"side"`
	// StepShares divide the time of steps among the [StepResources].
	StepShares map[Resource]float64 `json:"step_shares"`
	// Shares of the window in which a DP rank held requests back for want of
	// blocks, slots or token budget, and in which the side had no step to run.
	KVStalled     float64 `json:"kv_stalled"`
	SlotsStalled  float64 `json:"slots_stalled"`
	BudgetStalled float64 `json:"budget_stalled"`
	NoWork        float64 `json:"no_work"`
	// FrontEndBusy is the share of the window in which requests were being taken in and tokenised.
	FrontEndBusy float64 `json:"front_end_busy"`
	// DecodeOnlyMS estimates the TPOT of steps without prompts, if some have both prompts and decodes.
	DecodeOnlyMS float64 `json:"-"`

	covered      float64              // the share of steps that is [metrics.Path.Covered]
	worstReplica map[Resource]float64 // as in sideBook
}

// FrontEndBound reports whether the front end hardly ever rests, so that the GPUs get work no faster.
func (l *Limit) FrontEndBound() bool { return l.FrontEndBusy > 1-saturatedShare }

// hardware returns which of the GPU's own resources its steps spend most on.
func (l *Limit) hardware() Resource {
	most := HBM
	for _, resource := range []Resource{Compute, KernelLatency} {
		if l.StepShares[resource] > l.StepShares[most] {
			most = resource
		}
	}
	return most
}

// Name sets the limit from the largest cause and its [Config.Weight]. The GPU itself
// is the limit if an upgrade of its bandwidth or arithmetic would gain more.
func (l *Limit) Name(cause Resource, gain float64, keepsUp bool) {
	l.Bottleneck = cause
	if hardware := l.hardware(); gain*(1-l.StepShares[hardware]*(1-1/upgrade)) < 1 {
		l.Bottleneck = hardware
	}
	l.Resource = l.Bottleneck
	if keepsUp && gain < largeGain {
		l.Resource = OfferedLoad
	}
}

// shares returns a side's limit, as far as its own accounts give it.
func (b *sideBook) shares(d *deployment) Limit {
	p := b.path
	latency := min(units.Micros(b.Steps)*step.KernelLatency(*b.Plan, &b.Profile, d.calibration()), p.HBM)
	l := Limit{
		Side: b.role, StepShares: map[Resource]float64{}, worstReplica: b.worstReplica,
		KVStalled: b.share(b.stalled[scheduler.StalledOnKV]), SlotsStalled: b.share(b.stalled[scheduler.StalledOnSlots]),
		BudgetStalled: b.share(b.stalled[scheduler.StalledOnBudget]),
		NoWork:        1 - b.share(p.Total()/units.Micros(b.Plan.PP)+b.down), FrontEndBusy: b.share(b.frontEnd),
	}
	p.Skew = max(p.Skew, 0)
	l.covered = float64(p.Covered / max(p.Total(), 1e-9))
	for i, t := range []units.Micros{p.HBM - latency, p.Compute, latency, p.Links, p.Skew, p.DPImbalance, p.SlowRank, p.Rebalancing, p.Host} {
		l.StepShares[StepResources()[i]] = float64(t / max(p.Total(), 1e-9))
	}
	return l
}

// limit names what holds the deployment back. A decode side has a step to run
// as long as it has one request, so the prefill side is to blame only when it
// too is hardly ever idle.
func (s *simulation) limit(r *Result, sides []Limit) Limit {
	l := sides[0]
	if len(sides) > 1 && max(l.KVStalled, l.SlotsStalled) < saturatedShare {
		if prefill := sides[1]; prefill.NoWork < saturatedShare || prefill.FrontEndBound() {
			l = prefill
		}
	}
	gains := s.estimateGains(r, &l)
	weight := func(cause Resource) float64 { return s.Weight(cause, gains[cause], r) }
	largest := slices.MaxFunc(Causes(), func(a, b Resource) int { return cmp.Compare(weight(a), weight(b)) })
	l.Name(largest, weight(largest), r.KeepsUp)
	// The prompts that are computed again show in every other account. A router that scatters turns loses them whatever the space.
	if entry := s.entry(); r.Thrashes() && entry.Profile.PrefixCaching {
		if entry.Plan.Replicas*entry.Plan.DP == 1 || !r.Scatters() {
			l.Resource, l.Bottleneck, l.Side = KVSpace, KVSpace, entry.role
		}
	}
	return l
}

// estimateGains finds each cause's [Effect.Gain] from the accounts alone. One that takes a share of every
// step shortens all three figures of a gain alike, and the others shorten only one.
func (s *simulation) estimateGains(r *Result, l *Limit) map[Resource]float64 {
	gains := map[Resource]float64{}
	for _, cause := range []Resource{Links, Skew, DPImbalance, SlowRank, Rebalancing} {
		gains[cause] = 1 / max(1-l.StepShares[cause], TailShare)
	}
	gains[Host] = 1 / max(1-l.StepShares[Host]+l.covered, TailShare)
	// A fault strikes one replica, whose requests then make up the tail of both latencies.
	faulted := 1.0
	for cause, share := range l.worstReplica {
		faulted *= (1 - l.StepShares[cause]) / max(1-share, TailShare)
		gains[cause] = math.Cbrt(gains[cause] / math.Pow(max(1-share, TailShare), 2))
	}
	gains[Outage] = s.outageGain(r)
	if r.TTFT.Count == 0 {
		return gains
	}
	// Without a queue, a slow request would wait for its own prompt, another's, and a few steps.
	entry := &s.books.sides[len(s.books.sides)-1]
	stepMS := float64(entry.path.Total()) / 1000 / float64(max(entry.Steps, 1))
	frontMS := s.frontEndMS(entry.side)
	unqueued := min(2*(*r.TTFT.Mean-s.meter.queuedMS/float64(s.meter.completed))+2*stepMS+frontMS, *r.TTFT.P99)
	queue := *r.TTFT.P99 / max(unqueued, 1e-9)
	switch stalled := max(l.KVStalled, l.SlotsStalled, l.BudgetStalled); {
	case l.FrontEndBound():
		gains[Host] *= math.Cbrt(queue)
	case stalled < TailShare:
		gains[Host] /= math.Cbrt(1 - min(frontMS / *r.TTFT.P99, 1-TailShare))
	case stalled == l.KVStalled:
		gains[KVSpace] = math.Cbrt(queue)
	case stalled == l.SlotsStalled:
		gains[BatchLimit] = math.Cbrt(queue)
	default:
		gains[TokenBudget] = math.Cbrt(queue)
	}
	if served := &s.books.sides[0]; served.role == Aggregated && r.TPOT.Count > 0 && served.Decodes > 0 {
		l.DecodeOnlyMS = s.decodeOnlyMS(served)
		gains[PrefillInterference] = math.Cbrt(*r.TPOT.P99 / faulted / l.DecodeOnlyMS)
	}
	return gains
}

// frontEndMS returns how long the mean request takes to pass an idle front end.
func (d *deployment) frontEndMS(entry *side) float64 {
	if entry.role == Decode {
		return 0
	}
	terms := entry.timer.Terms()
	return float64(terms.FrontLatency+terms.FrontWork(int(d.lengths.MeanInput))) / 1000
}

// outageGain makes an outage the limit once it has hit more requests than a 99th percentile can hide.
func (s *simulation) outageGain(r *Result) float64 {
	hit := float64(r.Requests.Failed+r.Requests.Retried) / float64(r.Requests.Offered)
	for _, f := range s.Faults {
		if down := f.DownFor.Std().Seconds(); r.LongestQueueS > down/2 { // those that came meanwhile had nowhere to go
			hit += down / s.now().Seconds()
		}
	}
	if hit > TailShare {
		return math.Inf(1)
	}
	return 1
}

// decodeOnlyMS returns the time for each token in a side's mean step, if that had no prompts.
func (s *simulation) decodeOnlyMS(b *sideBook) float64 {
	decodes := max(int(b.Decodes/float64(b.Steps)+0.5), 1)
	context := int64(b.Context / b.Decodes)
	batches := make([]block.Batch, b.Plan.DP)
	for dp := range batches {
		n := (decodes + dp) / len(batches)
		batches[dp] = b.timer.DecodeBatch(n, 1+b.Profile.DraftTokens, context)
	}
	r := b.run.Replicas[0]
	work := step.Step{Start: s.now(), Batches: batches, LinkSlowdown: r.LinkSlowdown(), Composed: b.Profile.AsyncScheduling}
	forward := step.NewForward(b.timer, b.run.Experts, r.Index)
	if b.run.Experts != nil {
		forward.Place(r.Placement())
	}
	var total units.Micros
	for _, t := range forward.Run(&work) {
		total += t
	}
	return float64(total) / 1000 / b.Profile.TokensPerStep()
}
