package sim

import (
	"fmt"
	"math"
	"slices"
	"time"

	"moesim/sim/engine"
	"moesim/sim/metrics"
	"moesim/units"
)

const (
	// stalledShare and idleShare are the parts of a run above which waiting for
	// space, or for work, counts as its limit.
	stalledShare = 0.2
	idleShare    = 0.3
	// ReliableSamples is how many requests a 99th percentile needs: five beyond it.
	ReliableSamples = 500
)

// ratio returns nil where there is nothing to divide by.
func ratio[A, B ~int | ~int64 | ~float64](a A, b B) *float64 {
	if b <= 0 {
		return nil
	}
	return new(float64(a) / float64(b))
}

func (s *simulation) result() *Result {
	m := s.meter
	seconds := max(min(m.until, s.now)-m.from, 0).Seconds()
	r := &Result{
		Layout: s.LayoutName(), GPUs: s.GPUs(), DurationS: seconds, Requests: m.requests,
		InputTokens: m.input, OutputTokens: m.output, PrefixHitRate: ratio(m.cached, m.input),
		RequestsPerS: ratio(m.completed, seconds), OutputTokensPerS: ratio(m.output, seconds),
		OutputTokensPerSPerGPU: ratio(m.output, seconds*float64(s.GPUs())),
		TTFT:                   m.all.ttft.Distribution(), TPOT: m.all.tpot.Distribution(), ITL: m.itl.Distribution(), E2E: m.all.e2e.Distribution(),
		Series: m.series.Points(), Timeline: s.timeline,
	}
	for i, class := range m.classes {
		r.Classes = append(r.Classes, ClassResult{s.Workload.Classes[i].Name, class.ttft.Distribution(), class.tpot.Distribution(), class.e2e.Distribution()})
	}
	r.Overloaded = s.spilled || !s.Workload.Closed() && backlogGrows(r.Series, m.lastArrival, m.requests.Offered)
	for _, side := range s.sides() {
		s.addSide(r, side)
	}
	s.addCost(r)
	r.Limit = s.limit(r.Overloaded)
	r.SLO, r.Trust = s.attainment(r), s.trust(r)
	if s.popularity != nil {
		r.Skew = s.skewResult()
	}
	r.Warnings = s.warnings(r)
	return r
}

// backlogGrows reports whether the queue kept growing until the last arrival.
// It compares the queue's lowest levels, which bursts that drain leave alone.
// Under steady overload, that of the last quarter is 1.5 times that of the
// third and 3 times that of the second.
func backlogGrows(series []metrics.Point, lastArrival time.Duration, offered int64) bool {
	lows, peak := slices.Repeat([]float64{math.Inf(1)}, 4), 0.0
	for _, p := range series {
		if quarter := 4 * p.Seconds / max(lastArrival.Seconds(), 1e-9); quarter < 4 {
			lows[int(quarter)] = min(lows[int(quarter)], p.Queued)
		}
		peak = max(peak, p.Queued)
	}
	if math.IsInf(slices.Max(lows), 1) { // arrivals ended in the first moments of the run
		return peak > max(10, float64(offered)/4)
	}
	return lows[3] > max(10, 0.01*float64(offered)) && lows[3] > lows[2] && lows[3] > 1.5*lows[1]
}

func (s *simulation) addSide(r *Result, side *side) {
	var steps, tokens int64
	var busy units.Micros
	peak := 0
	for _, rep := range side.replicas {
		rep.forward.Settle()
		steps, tokens, busy = steps+rep.steps, tokens+rep.tokens, busy+rep.forward.Path.Total()
		peak = max(peak, rep.peakBlocks)
		for i := range rep.lanes {
			for _, scheduler := range rep.lanes[i].schedulers {
				r.Preemptions += scheduler.Preemptions
			}
		}
		r.Ranks = append(r.Ranks, rep.ranks(s.now)...)
	}
	r.Steps += steps
	gpuSeconds := r.DurationS * float64(side.Plan.GPUs())
	summary := SideResult{
		Role: side.role, GPU: side.GPU.Name, Layout: side.Plan.String(), GPUs: side.Plan.GPUs(),
		MeanStepMS: ratio(busy/1000, steps), MeanStepTokens: ratio(tokens, steps), StepShares: side.limit(s.now).StepShares,
		KVTokensPerDPRank: side.KVTokens(s.longest), PeakKVUse: float64(peak) / float64(max(side.replicas[0].memories[0].Blocks, 1)),
	}
	if side.role != Decode {
		summary.InputTokensPerSPerGPU = ratio(r.InputTokens, gpuSeconds)
	}
	if side.role != Prefill {
		summary.OutputTokensPerSPerGPU = ratio(r.OutputTokens, gpuSeconds)
	}
	r.Sides = append(r.Sides, summary)
}

func (r *replica) ranks(end time.Duration) []Rank {
	var layerSteps float64
	for _, gpu := range r.forward.GPUs {
		layerSteps += gpu.Last
	}
	ranks := make([]Rank, len(r.forward.GPUs))
	for i, gpu := range r.forward.GPUs {
		shares := gpu.Time.Shares(r.forward.Busy[r.side.Plan.Seat(i).Stage], units.ToMicros(end))
		ranks[i] = Rank{
			Rank: r.firstGPU + i, Replica: r.index, Role: r.side.role, Assignments: gpu.Assignments,
			IdleFraction: shares.Wait + shares.NoWork, StragglerShare: gpu.Last / max(layerSteps, 1), Time: shares,
		}
	}
	return ranks
}

func (s *simulation) addCost(r *Result) {
	var usdPerHour, kW float64
	priced, powered := true, true
	for _, side := range s.sides() {
		usdPerHour += float64(side.Plan.GPUs()) * side.GPU.PricePerHour
		kW += float64(side.Plan.GPUs()) * side.GPU.PowerW / 1000
		priced, powered = priced && side.GPU.PricePerHour > 0, powered && side.GPU.PowerW > 0
	}
	hours, millions := r.DurationS/3600, float64(r.OutputTokens)/1e6
	if priced {
		r.USDPerMillionOutputTokens = ratio(usdPerHour*hours, millions)
		r.PriceSource = s.PriceSource()
	}
	if powered {
		r.KWhPerMillionOutputTokens = ratio(kW*hours, millions)
	}
}

// limit names what holds the deployment back. A decode side has a step to run
// as long as it has one request, so the prefill side is to blame only when it
// too is hardly ever idle.
func (s *simulation) limit(overloaded bool) Limit {
	l := s.serve.limit(s.now)
	if s.prefill != nil && max(l.KVStalled, l.SlotsStalled) < stalledShare {
		if prefill := s.prefill.limit(s.now); prefill.NoWork < idleShare/2 || prefill.FrontEndBound() {
			l = prefill
		}
	}
	switch {
	case l.KVStalled > stalledShare:
		l.Resource = KVSpace
	case l.SlotsStalled > stalledShare:
		l.Resource = BatchLimit
	case l.FrontEndBound():
		l.Resource = Host
	case l.NoWork > idleShare || !s.Workload.Closed() && !overloaded:
		l.Resource = OfferedLoad
	}
	return l
}

// limit returns a side's shares, with the resource that its steps spend most on.
func (s *side) limit(end time.Duration) Limit {
	var path metrics.Path
	var stalled [engine.Stalls]float64
	l := Limit{Side: s.role, Resource: OfferedLoad, StepShares: map[Resource]float64{}}
	total := float64(max(end, 1))
	for _, r := range s.replicas {
		path.Add(r.forward.Path)
		l.NoWork += max(0, 1-float64(r.forward.Path.Total().Duration())/total) / float64(len(s.replicas))
		l.FrontEndBusy += float64(r.frontEnds.busy) / total / float64(len(s.replicas)*r.frontEnds.count)
		for stall, t := range r.stalled {
			stalled[stall] += float64(t) / total / float64(len(s.router.targets))
		}
	}
	l.KVStalled, l.SlotsStalled = stalled[engine.StalledOnKV], stalled[engine.StalledOnSlots]
	for i, t := range []units.Micros{path.HBM, path.Compute, path.Links, path.Skew, path.Host} {
		resource := StepResources()[i]
		if l.StepShares[resource] = float64(t / max(path.Total(), 1e-9)); l.StepShares[resource] > l.StepShares[l.Resource] {
			l.Resource = resource
		}
	}
	return l
}

// FrontEndBound reports whether the front end hardly ever rests, so that the GPUs get work no faster.
func (l *Limit) FrontEndBound() bool { return l.FrontEndBusy > 1-idleShare/2 }

// StepResources returns the keys of [Limit.StepShares].
func StepResources() []Resource { return []Resource{HBM, Compute, Links, Skew, Host} }

func (s *simulation) attainment(r *Result) *Attainment {
	if s.SLO == (SLO{}) {
		return nil
	}
	m := s.meter
	a := &Attainment{GoodputPerS: ratio(m.good, r.DurationS), GoodFraction: ratio(m.good, m.completed+m.requests.Rejected+m.requests.Failed)}
	for _, c := range []struct {
		key   string
		limit units.Duration
		value *float64
	}{
		{"ttft_p50", s.SLO.TTFTP50, r.TTFT.P50}, {"ttft_p90", s.SLO.TTFTP90, r.TTFT.P90}, {"ttft_p99", s.SLO.TTFTP99, r.TTFT.P99},
		{"tpot_p50", s.SLO.TPOTP50, r.TPOT.P50}, {"tpot_p90", s.SLO.TPOTP90, r.TPOT.P90}, {"tpot_p99", s.SLO.TPOTP99, r.TPOT.P99},
		{"itl_p99", s.SLO.ITLP99, r.ITL.P99}, {"e2e_p99", s.SLO.E2EP99, r.E2E.P99},
	} {
		if c.limit == 0 || c.value == nil {
			continue
		}
		if margin := *c.value / metrics.Milliseconds(c.limit.Std()); margin > a.Margin {
			a.Margin, a.Binding = margin, c.key
		}
	}
	// A request that is turned away has no latency, and misses every limit.
	turnedAway := float64(m.requests.Rejected+m.requests.Failed) > 0.01*float64(m.requests.Offered)
	a.Met = a.Margin <= 1 && m.completed > 0 && !r.Overloaded && !turnedAway
	return a
}

func (s *simulation) warnings(r *Result) []string {
	warnings := slices.Concat(s.stream.Warnings(), s.fileNotes())
	warn := func(when bool, format string, args ...any) {
		if when {
			warnings = append(warnings, fmt.Sprintf(format, args...))
		}
	}
	unchunked := ""
	if entry := s.sides()[len(s.sides())-1]; !entry.Profile.ChunkedPrefill {
		unchunked = fmt.Sprintf(", or without engine.chunked_prefill the %d tokens of a step", entry.Profile.MaxBatchedTokens)
	}
	warn(r.Requests.Rejected > 0, "%d of %d requests were rejected: they exceed the model's context of %d tokens or a DP rank's KV space of %d%s",
		r.Requests.Rejected, r.Requests.Offered, s.Model.MaxContext, r.Sides[0].KVTokensPerDPRank, unchunked)
	warn(r.Overloaded, "overloaded: the backlog grew until arrivals ended, so latency depends on the length of the run")
	warn(s.spilled, "the backlog reached the limit of %d requests; later ones waited outside, which counts in their latency but not in the queue's length", s.room)
	warn(r.E2E.Count == 0 && r.Requests.Completed > 0, "no request finished inside the measuring window; widen it or send more requests")
	warn(r.E2E.Count > 0 && r.E2E.Count < ReliableSamples, "p99 is unreliable from %d requests; run at least %d", r.E2E.Count, ReliableSamples)
	warn(slices.ContainsFunc(s.sides(), func(s *side) bool { return s.Plan.AttentionGroup.Domains > 1 }),
		"TP spans scale-up domains, and all-reduce across them is derived, not validated")
	warn(s.serve.Profile.DraftTokens > 0 && s.Model.DraftLayers == 0, "%s ships no draft layer; one like its last layer is assumed", s.Model.Name)
	for i, f := range s.Faults {
		warn(f.At.Std() > s.now, "fault %d starts at %v, after the run has ended", i, f.At)
	}
	warn(s.Skew.ShiftAt.Std() > s.now, "skew.shift_at is %v, after the run has ended", s.Skew.ShiftAt)
	first := s.serve.replicas[0]
	warn(first.rebalancer != nil && len(first.rebalancer.log) == 0, "the run ended after %d steps, before the first rebalance; lower balance.interval", first.steps)
	warn(len(s.timeline) < len(s.TimelineSteps), "some timeline steps lie beyond the %d that the first replica ran", first.steps)
	return warnings
}
