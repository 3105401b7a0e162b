package sim

import (
	"fmt"
	"slices"
)

// reliableSamples is how many requests a 99th percentile needs: five beyond it.
const reliableSamples = 500

// ratio returns nil where there is nothing to divide by.
func ratio[A, B ~int | ~int64 | ~float64](a A, b B) *float64 {
	if b <= 0 {
		return nil
	}
	return new(float64(a) / float64(b))
}

func (s *simulation) result() *Result {
	s.closeAccounts()
	m := s.meter
	until := max(min(m.until, s.now()), m.from)
	seconds := (until - m.from).Seconds()
	r := &Result{
		Model: s.Model.Name, Layout: s.LayoutName(), GPUs: s.GPUs(), DurationS: seconds, Requests: m.requests,
		Window: Window{FromS: m.from.Seconds(), UntilS: until.Seconds()}, LongestQueueS: m.longestQueue.Seconds(),
		InputTokens: m.input, OutputTokens: m.output, PrefixHitRate: ratio(m.cached, m.input),
		RequestsPerS: ratio(m.completed, s.servingSeconds(seconds)), OutputTokensPerS: ratio(m.output, seconds),
		TTFT: m.ttft.Distribution(), TPOT: m.tpot.Distribution(), ITL: m.itl.Distribution(), E2E: m.e2e.Distribution(),
		Ranks: s.books.ranks, Skew: s.books.skew, Series: m.series.Points(), Timeline: s.timeline, Faults: s.faultSpans(),
	}
	r.Cache = s.cacheResult()
	s.addLoad(r)
	var limits []Limit
	for i := range s.books.sides {
		limits = append(limits, s.addSide(r, &s.books.sides[i]))
	}
	if b := s.first().Rebalancer; b != nil && r.Skew != nil {
		for _, move := range b.Moves {
			r.Skew.Rebalances = append(r.Skew.Rebalances, Rebalance{move.Start.Seconds(), move.Done.Seconds(), move.Bytes.GiB()})
		}
	}
	if r.Skew != nil {
		r.Skew.Regroupings = s.regroupings()
	}
	s.addCost(r)
	r.Scaling = s.scaling()
	r.Limit = s.limit(r, limits)
	s.addClasses(r)
	r.Trust = s.trust(r)
	r.Warnings = s.warnings(r)
	return r
}

// addLoad says whether the deployment holds its load, and whether the run could show that.
func (s *simulation) addLoad(r *Result) {
	r.Overloaded = s.overloaded(r.Series)
	if s.capacity > 0 {
		r.CapacityPerS = new(s.capacity)
	}
	// A flood can do more than a closed loop, as its DP ranks fall into step and prefill together.
	if s.overCapacity() && r.RequestsPerS != nil && s.meter.from == 0 && s.meter.until == horizon {
		*r.CapacityPerS = max(s.capacity, *r.RequestsPerS)
	}
	if s.steady != nil {
		s.steady.describe(r)
	} else if s.sessionRun != nil {
		s.sessionRun.describe(r)
	}
	// With no capacity to go by, most requests must have ended while others still arrived.
	shown := s.capacity > 0 || 2*s.meter.completedByLastArrival >= r.Requests.Completed
	r.KeepsUp = !s.Workload.Closed() && !r.Overloaded && shown && r.Window.Unsteady != TooFewRequests && r.Requests.Lost() <= TailShare
}

// addSide adds a side's figures, and returns its shares.
func (s *simulation) addSide(r *Result, b *sideBook) Limit {
	for _, replica := range b.run.Replicas {
		r.Steps, r.Preemptions = r.Steps+replica.Steps, r.Preemptions+replica.Preemptions()
	}
	shares, gpuSeconds := b.shares(s.deployment), r.DurationS*b.gpus()
	summary := SideResult{
		Role: b.role, GPU: b.GPU.Name, Layout: b.Plan.String(), GPUs: b.Plan.GPUs(), StepShares: shares.StepShares,
		MeanStepMS: ratio(b.path.Total()/1000, b.Steps), MeanStepTokens: ratio(b.Tokens, b.Steps),
		KVTokensPerDPRank: b.KVTokens(s.lengths.Longest), PeakKVUse: float64(b.PeakBlocks) / float64(max(b.run.Replicas[0].Memories[0].Blocks, 1)),
	}
	summary.Bubbles = b.bubbles(r.Ranks)
	if s.Policies.Router == nil {
		summary.RequestRouter = b.Profile.RequestRouter
	}
	if b.role != Decode {
		summary.InputTokensPerSPerGPU = ratio(r.InputTokens, s.servingSeconds(gpuSeconds))
	}
	if b.role != Prefill {
		summary.OutputTokensPerSPerGPU = ratio(r.OutputTokens, gpuSeconds)
	}
	r.Sides = append(r.Sides, summary)
	return shares
}

// addCost prices the time for which GPUs were paid.
func (s *simulation) addCost(r *Result) {
	var usd, kWh float64
	priced, powered := true, true
	for i := range s.books.sides {
		b := &s.books.sides[i]
		hours := b.gpus() * r.DurationS / 3600
		r.GPUHours += hours
		price, watts := b.Plan.MeanPriceAndPower()
		usd, kWh = usd+hours*price, kWh+hours*watts/1000
		priced, powered = priced && price > 0, powered && watts > 0
	}
	r.OutputTokensPerSPerGPU = ratio(r.OutputTokens, 3600*r.GPUHours)
	if r.Sessions != nil {
		prompts := float64(r.InputTokens) / s.servingSeconds(1)
		r.Sessions.TotalTokensPerSPerGPU = ratio(prompts+float64(r.OutputTokens), 3600*r.GPUHours)
	}
	millions := float64(r.OutputTokens) / 1e6
	if priced {
		r.USDPerMillionOutputTokens, r.PriceSource = ratio(usd, millions), s.PriceSource()
	}
	if powered {
		r.KWhPerMillionOutputTokens = ratio(kWh, millions)
	}
}

func (s *simulation) warnings(r *Result) []string {
	warnings := slices.Concat(s.clients.Warnings(), s.idleWarning(r), s.fileNotes(), s.cacheWarnings(), s.scalingWarnings(r), s.elasticWarnings())
	warn := func(when bool, format string, args ...any) {
		if when {
			warnings = append(warnings, fmt.Sprintf(format, args...))
		}
	}
	for _, side := range s.sides {
		for _, change := range side.Changes {
			warn(true, "%s", change)
		}
	}
	unchunked := ""
	if entry := s.entry(); !entry.Profile.ChunkedPrefill {
		unchunked = fmt.Sprintf(", or without engine.chunked_prefill the %d tokens of a step", entry.Profile.MaxBatchedTokens)
	}
	warn(r.Requests.TooLong > 0, "%d of %d requests were rejected: they exceed the model's context of %d tokens; raise model.max_context if it is served with more",
		r.Requests.TooLong, r.Requests.Offered, s.Model.MaxContext)
	warn(r.Requests.Rejected > r.Requests.TooLong, "%d of %d requests were rejected: they exceed a DP rank's KV cache of %d tokens%s",
		r.Requests.Rejected-r.Requests.TooLong, r.Requests.Offered, r.Sides[0].KVTokensPerDPRank, unchunked)
	warn(r.Overloaded, "overloaded: the backlog grows, so latency depends on the length of the run")
	warn(s.spilled, "the backlog reached the limit of %d requests; later ones waited outside, which counts in their latency but not in the queue's length", s.room)
	warn(r.E2E.Count == 0 && r.Requests.Completed > 0, "no request finished inside the measuring window; widen it or send more requests")
	if p := r.Window.Precision; p != nil && !r.Window.Converged {
		remedy := "more requests"
		if r.Sessions != nil {
			remedy = "a longer workload.duration"
		}
		warn(!p.Within(tolerable), "the figures have not converged: by chance alone, p99 TTFT may be off by %.0f%%, p99 TPOT by %.0f%% and throughput by %.0f%%; %s would narrow that",
			100*p.TTFTP99, 100*p.TPOTP99, 100*p.Throughput, remedy)
	}
	warn(r.E2E.Count > 0 && r.E2E.Count < reliableSamples, "p99 is unreliable from %d requests; run at least %d", r.E2E.Count, reliableSamples)
	warn(slices.ContainsFunc(s.sides, func(s *side) bool { return s.Plan.AttentionGroup.Domains > 1 }),
		"TP spans scale-up domains, and all-reduce across them is derived, not validated")
	if e := &s.Serve.Engine; e.DraftTokens > 0 {
		drafter, acceptance := s.Model.DraftNotes(e.DraftMethod, e.DraftTokens)
		warn(drafter != "", "%s", drafter)
		warn(acceptance != "" && e.Acceptance == nil, "%s", acceptance)
	}
	for i, f := range s.Faults {
		warn(!f.lasting() && (f.At+f.For+f.DownFor).Std() < s.meter.from, "fault %d is over before the measuring window opens", i)
		warn(f.At.Std() > s.now(), "fault %d starts at %v, after the run has ended", i, f.At)
	}
	warn(s.Skew.ShiftAt.Std() > s.now(), "skew.shift_at is %v, after the run has ended", s.Skew.ShiftAt)
	first := s.first()
	warn(first.Rebalancer != nil && len(first.Rebalancer.Moves) == 0 && !s.Measure.Rebalanced,
		"the run ended after %d steps, before the first rebalance; lower balance.interval", first.Steps)
	warn(len(s.timeline) < len(s.TimelineSteps), "some timeline steps lie beyond the %d that the first replica ran", first.Steps)
	return warnings
}
