package plan

import (
	"math"
	"slices"

	"moesim/engine"
	"moesim/internal/block"
	"moesim/sim"
	"moesim/units"
)

// slack widens a bound for the noise in the few routed samples that it rests on.
const slack = 1.04

// negligible is a share of steps that is not worth timing.
const negligible = 0.01

// A bound is the best that one replica could do: with requests spread evenly
// over its ranks, no queue, no preemption, and every latency at its mean.
type bound struct {
	curve  []load  // by rising batch, from a lone request
	tokens float64 // how many latencies of the curve a request lasts
	decode bool    // the curve's latency is a TPOT, and not a TTFT
	// floor is a lone request's latency over its limit. Above 1, no load meets the SLO.
	floor float64
	// slowest is the TPOT at whose steps a long prompt's chunks would take all of the limit on TTFT. It is infinite unless they share steps.
	slowest float64
}

// A load is a number of requests in a replica, and their latency in seconds.
type load struct{ requests, latency float64 }

// tightest returns the least of the limits that are set, in seconds.
func tightest(limits ...units.Duration) float64 {
	least := math.Inf(1)
	for _, limit := range limits {
		if limit > 0 {
			least = min(least, limit.Std().Seconds())
		}
	}
	return least
}

// firstTokenLimit returns the tightest of the limits that a late first token counts against, in seconds.
func firstTokenLimit(slo sim.SLO) float64 {
	return tightest(slo.TTFTP50, slo.TTFTP90, slo.TTFTP99, slo.E2EP99)
}

// limit returns the most that the curve's latency may be.
func (b *bound) limit(slo sim.SLO) float64 {
	if b.decode {
		return slack * min(tightest(slo.TPOTP50, slo.TPOTP90, slo.TPOTP99, slo.ITLP99), tightest(slo.E2EP99)/b.tokens, b.slowest)
	}
	return slack * firstTokenLimit(slo)
}

// best returns the load with the highest rate that an SLO allows. It has no requests if none does.
func (b *bound) best(slo sim.SLO) load {
	best, limit := b.curve[0], b.limit(slo)
	if b.floor > slack || best.latency > limit {
		return best
	}
	for i, l := range b.curve[1:] {
		if below := b.curve[i]; l.latency > limit && below.latency <= limit {
			l = load{below.requests + (l.requests-below.requests)*(limit-below.latency)/(l.latency-below.latency), limit}
		}
		if l.latency <= limit && l.requests/l.latency > best.requests/best.latency {
			best = l
		}
	}
	return best
}

// ceiling returns the requests a second that one replica cannot exceed, by Little's law.
func (b *bound) ceiling(slo sim.SLO) float64 {
	l := b.best(slo)
	return slack * l.requests / (l.latency * b.tokens)
}

// A stepTimer times typical steps of one layout.
type stepTimer struct {
	*traffic
	watch   *sim.Stopwatch
	spans   []block.Span
	width   int // tokens that a decode computes
	batches []block.Batch
	times   map[work]timing
}

// work is a step of a replica: decodes spread over all DP ranks, and prompt tokens over some.
type work struct {
	decodes       int
	ranks, tokens int // tokens for each of those ranks
	chunk, past   int // in chunks of this size, each after this many tokens
}

// A timing is a step's latency, and its period when every pipeline stage is kept busy, in seconds.
type timing struct{ latency, period float64 }

func (p *planner) newStepTimer(pf *platform, side sim.Side) (*stepTimer, error) {
	c, t := pf.base.Config, p.traffic
	c.Serve, c.Pools, c.Workload, c.Cache = side, p.pools, t.typical(&c.Workload), side.Engine.UsualCache()
	watch, err := sim.NewStopwatch(settled(c))
	return &stepTimer{
		traffic: t, watch: watch, spans: c.Model.Stack().Spans(), width: 1 + side.Engine.DraftTokens,
		batches: make([]block.Batch, side.Layout.DP), times: map[work]timing{},
	}, err
}

func (t *stepTimer) time(w work) timing {
	if known, ok := t.times[w]; ok {
		return known
	}
	for dp := range t.batches {
		n := (w.decodes + dp) / len(t.batches) // the last ranks take the remainder, and the first the prompts
		b := block.Batch{Decodes: n, Width: t.width, Keys: block.Keys{Context: int64(float64(n) * t.context)}}
		for i, span := range t.spans {
			b.Local[i].Context = int64(float64(n) * min(t.context, float64(span.Limit)/2))
		}
		for left := w.tokens; dp < w.ranks && left > 0; left -= w.chunk {
			b.AddChunk(t.spans, w.past, min(left, w.chunk))
		}
		t.batches[dp] = b
	}
	stages := t.watch.Time(t.batches)
	measured := timing{period: float64(slices.Max(stages)) * float64(len(stages)) / 1e6}
	for _, stage := range stages {
		measured.latency += float64(stage) / 1e6
	}
	t.times[w] = measured
	return measured
}

// chunks returns the steps that a prompt takes under a token budget, and its mean step.
func (t *stepTimer) chunks(prompt float64, room int) (steps float64, w work) {
	steps = math.Ceil(prompt / float64(room))
	chunk := int(math.Ceil(prompt / steps))
	return steps, work{ranks: 1, tokens: chunk, chunk: chunk, past: int(t.cached + (prompt-float64(chunk))/2)}
}

func (t *stepTimer) bound(f *sim.Fitting, role sim.Role, slo sim.SLO) bound {
	b := bound{tokens: 1, decode: role != sim.Prefill, slowest: math.Inf(1)}
	if role != sim.Decode {
		for _, limit := range []struct {
			quantile float64
			ttft     units.Duration
		}{{0.5, slo.TTFTP50}, {0.9, slo.TTFTP90}, {0.99, slo.TTFTP99}} {
			if limit.ttft > 0 {
				steps, w := t.chunks(t.promptAt(limit.quantile), f.Profile.MaxBatchedTokens)
				b.floor = max(b.floor, steps*t.time(w).latency/tightest(limit.ttft))
				if f.Profile.Order == engine.Mixed {
					b.slowest = min(b.slowest, tightest(limit.ttft)/steps/f.Profile.TokensPerStep())
				}
			}
		}
	}
	if b.decode {
		b.tokens = t.gaps()
		b.curve = t.decodeCurve(f, role, b.limit(slo))
	} else {
		b.curve = t.prefillCurve(f)
	}
	for i := range b.curve { // each GPU of a DWDP group is a replica
		b.curve[i].requests *= float64(f.Plan.Replicas)
	}
	b.floor = max(b.floor, slack*b.curve[0].latency/b.limit(slo))
	return b
}

// prefillCurve has a lone prompt, a prompt on every rank, and every rank's budget full.
func (t *stepTimer) prefillCurve(f *sim.Fitting) []load {
	budget, queues := f.Profile.MaxBatchedTokens, float64(f.Plan.DP*f.Plan.PP)
	steps, w := t.chunks(t.prompt(), budget)
	curve := []load{{0, steps * t.time(w).latency}}
	w.ranks = f.Plan.DP
	curve = append(curve, load{queues, steps * t.time(w).period})
	w.tokens = budget
	return append(curve, load{queues * steps * float64(budget) / t.prompt(), steps * t.time(w).period})
}

// decodeCurve raises the batch until memory, the batch limits or the SLO stop it.
func (t *stepTimer) decodeCurve(f *sim.Fitting, role sim.Role, limit float64) []load {
	profile, plan := &f.Profile, f.Plan
	emitted := profile.TokensPerStep()
	held := float64(f.KVTokens(int(t.context))) / (t.context - min(t.shared, t.cached))
	most := min(held/float64(plan.PP), float64(profile.MaxRunningRequests))
	prompts := 0.0 // that each decoding request brings in a step
	if role == sim.Aggregated {
		prompts = emitted / t.gaps()
		if profile.Order == engine.Mixed {
			most = min(most, float64(profile.MaxBatchedTokens)/(float64(t.width)+prompts*t.prompt()))
		}
	}
	curve, last := []load{{0, t.time(work{decodes: 1}).latency / emitted}}, max(int(most*float64(plan.DP)), 1)
	for n := 1; curve[len(curve)-1].latency <= limit; n = min(nextBatch(n), last) {
		period := t.meanCycle(f, n, float64(n)*prompts)
		curve = append(curve, load{float64(n * plan.PP), period / emitted})
		if n == last {
			break
		}
	}
	return curve
}

// nextBatch takes long strides while a step's time is nearly flat.
func nextBatch(n int) int {
	if n < 16 {
		return 4 * n
	}
	return 2 * n
}

// meanCycle is [stepTimer.meanStep] where prompts may wait for some steps, and then start together.
func (t *stepTimer) meanCycle(f *sim.Fitting, decodes int, prompts float64) float64 {
	p := &f.Profile
	steps := float64(1 + max(p.AdmitInterval, p.DPPrefillWait))
	if prompts > 0 { // no longer than it takes to fill every rank's budget
		steps = max(min(steps, float64(p.MaxBatchedTokens*f.Plan.DP)/(prompts*t.prompt())), 1)
	}
	return (t.meanStep(f, decodes, steps*prompts) + (steps-1)*t.time(work{decodes: decodes}).period) / steps
}

// meanStep returns the mean time between a batch's tokens, when some prompts
// arrive for each step as a Poisson stream. The rank with the longest chunk holds
// up the rest, so a step costs what that chunk does, and shorter ones ride along
// on other ranks.
func (t *stepTimer) meanStep(f *sim.Fitting, decodes int, prompts float64) float64 {
	alone := t.time(work{decodes: decodes}).period
	room, beside, ranks := float64(f.Profile.MaxBatchedTokens), 0, float64(f.Plan.DP)
	if f.Profile.Order == engine.Mixed {
		room, beside = max(room-float64(units.CeilDiv(decodes, f.Plan.DP)*t.width), 1), decodes
	}
	// left is the share of steps not yet given to longer chunks, and tokens the prompt tokens for each step.
	mean, left, tokens := 0.0, 1.0, prompts*t.prompt()
	for _, class := range t.classes(room) {
		if prompts == 0 || left < negligible {
			break
		}
		size := min(class.tokens, room)
		chunks := prompts * class.share * math.Floor(class.tokens/size)
		own := prompts * class.share * class.tokens
		share := min(max(-math.Expm1(-chunks), own/(room*ranks)), 1)
		tokens = max(tokens-own, 0)
		total := own/share + tokens
		w := work{decodes: beside, ranks: int(min(max(total/size, 1), ranks)), chunk: int(size), past: int(t.cached + (class.tokens-size)/2)}
		w.tokens = int(min(max(total/ranks, size), room))
		mean, left = mean+left*share*t.time(w).period, left*(1-share)
	}
	if beside == 0 { // decodes wait for the prompts' steps
		left = 1
	}
	return mean + left*alone
}
