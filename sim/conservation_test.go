package sim_test

import (
	"context"
	"flag"
	"fmt"
	"math"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"moesim/input"
	"moesim/sim"
)

var cases = flag.Int("cases", 500, "generated scenarios to check for conservation")

// books hold one generated run.
type books struct {
	*sim.Result
	config  sim.Config
	audit   *sim.Audit
	records []sim.Record
}

func TestConservation(t *testing.T) {
	simulated := 0
	for seed := range *cases {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			if conserves(t, generate(t, seed)) {
				simulated++
			}
		})
	}
	if t.Logf("%d of %d scenarios were legal", simulated, *cases); simulated > 1 && simulated < *cases/2 {
		t.Error("the generator makes too few legal scenarios")
	}
}

// These are the seeds beyond the usual count that once broke a law.
func TestConservationOnPastFailures(t *testing.T) {
	for _, seed := range []int{1205, 4765, 14985} {
		equal(t, "the scenario being legal", conserves(t, generate(t, seed)), true)
	}
}

// conserves checks every law on a scenario, and reports whether it was legal.
func conserves(t *testing.T, settings string) bool {
	defer func() {
		if p := recover(); p != nil {
			t.Errorf("panic: %v\n%s", p, debug.Stack())
		}
		if t.Failed() {
			t.Log(settings)
		}
	}()
	var b books
	var err error
	if b.config, err = resolve(settings); err == nil {
		b.config.OnRequest = func(r sim.Record) { b.records = append(b.records, r) }
		b.config.TimelineSteps = []int64{2}
		ctx, stop := context.WithTimeout(t.Context(), time.Minute) // only a hang takes so long
		defer stop()
		b.Result, b.audit, err = sim.RunAudited(ctx, b.config)
	}
	if err != nil {
		if t.Log(err); !input.IsProblem(err) {
			t.Fail()
		}
		return false
	}
	for _, check := range []func(*testing.T){b.requests, b.tokens, b.assignments, b.blocks, b.caches, b.time, b.outages} {
		check(t)
	}
	b.answersPlaceAndLayer(t)
	marshal(t, b.Result)
	marshal(t, b.Timeline)
	if b.Skew != nil {
		marshal(t, []any{b.Skew.Typical, b.Skew.RankLoadsBefore, b.Skew.RankLoadsAfter})
	}
	return true
}

// answersPlaceAndLayer checks that what runs can also be placed and looked into.
func (b *books) answersPlaceAndLayer(t *testing.T) {
	p, err := sim.Place(b.config, sim.DefaultTokens)
	if err != nil {
		t.Fatal(err)
	}
	marshal(t, p)
	equal(t, "the KV capacity that place reports", *p.KVTokensPerDPRank, int64(b.Sides[0].KVTokensPerDPRank))
	if b.Skew != nil {
		l, err := sim.Layer(b.config, 1+len(b.records)%7)
		equal(t, "the error from a layer", err, nil)
		marshal(t, l)
	}
}

func (b *books) crashes() bool {
	return slices.ContainsFunc(b.config.Faults, func(f sim.Fault) bool { return f.DownFor > 0 })
}

// windowed reports whether part of the run was left out.
func (b *books) windowed() bool {
	return b.Window.FromS > 0 || b.Startup != nil || b.config.Measure.Until > 0
}

func (b *books) sides() []*sim.Side {
	return []*sim.Side{&b.config.Serve, b.config.Prefill}[:len(b.Sides)]
}

func (b *books) requests(t *testing.T) {
	fates, seen, retries, preemptions := map[sim.Fate]int64{}, map[int64]bool{}, 0, 0
	var tooLong int64
	for _, r := range b.records {
		if r.Input+r.Output > b.config.Model.MaxContext {
			tooLong++
		}
		fates[r.Fate]++
		seen[r.ID], retries, preemptions = true, retries+r.Retries, preemptions+r.Preemptions
		if r.Queue < 0 || r.TTFT < r.Queue || r.E2E < r.TTFT || r.Cached >= r.Input {
			t.Errorf("impossible request: %+v", r)
		}
	}
	equal(t, "the count of requests", b.Requests, sim.Requests{
		Offered: int64(len(seen)), Completed: fates[sim.Completed], Rejected: fates[sim.Rejected], Failed: fates[sim.Failed], Retried: int64(retries),
		TooLong: tooLong,
	})
	equal(t, "the number of records", len(b.records), len(seen))
	if n := b.config.Workload.Requests; n > 0 {
		equal(t, "the number offered", len(seen), n)
	}
	if retries == 0 {
		equal(t, "the number of preemptions", b.Preemptions, int64(preemptions))
	}
	if !b.crashes() {
		equal(t, "the number that failed", b.Requests.Failed, 0)
	}
}

func (b *books) tokens(t *testing.T) {
	var input, output, gaps, needed, computed int64
	redoesLast := b.Sides[0].Role == sim.Decode && b.config.Serve.Engine.FirstToken == "decode"
	for _, r := range b.records {
		if r.Fate != sim.Completed {
			continue
		}
		input, output, gaps = input+int64(r.Input), output+int64(r.Output), gaps+int64(r.Output-1)
		// A preempted request may find more of its prompt cached than it did at first.
		if needed += int64(r.Output - 1); b.config.Measure.Phase != sim.DecodeOnly && r.Preemptions == 0 {
			needed += int64(r.Input - r.Cached)
		}
		if b.config.Prefill == nil && b.Sides[0].Role == sim.Decode && r.Output == 1 || redoesLast && r.Output > 1 {
			needed++
		}
	}
	for _, tokens := range b.audit.Tokens {
		computed += tokens
	}
	if b.windowed() {
		between(t, "the window's input", float64(b.InputTokens), 0, float64(input))
		if !b.crashes() {
			between(t, "the window's output", float64(b.OutputTokens), 0, float64(output))
		}
		return
	}
	plain := !b.crashes() && b.config.Serve.Engine.DraftTokens == 0
	if plain && b.Preemptions == 0 {
		equal(t, "the number of tokens computed", computed, needed)
	} else if computed < needed {
		t.Errorf("%d tokens were computed, and the requests need %d", computed, needed)
	}
	equal(t, "the tokens in and out", [2]int64{b.InputTokens, b.OutputTokens}, [2]int64{input, output})
	equal(t, "the number of latencies", b.E2E.Count, b.Requests.Completed)
	if plain {
		equal(t, "the number of gaps", b.ITL.Count, gaps)
	}
}

func (b *books) assignments(t *testing.T) {
	m := &b.config.Model
	var tokens int64
	for i, side := range b.sides() {
		var placed int64
		for _, rank := range b.Ranks {
			if rank.Role == b.Sides[i].Role {
				placed += rank.Assignments
			}
		}
		routed := b.audit.Tokens[i] * int64(m.TopK*len(m.MoELayers())*side.Layout.Slices())
		if b.missesExperts() {
			between(t, "the ranks' assignments", float64(placed), 0, float64(routed))
		} else {
			equal(t, "the ranks' assignments", placed, routed)
		}
		tokens += b.audit.Tokens[i]
	}
	if b.Skew == nil || tokens == 0 {
		return
	}
	for _, loads := range b.Skew.ExpertLoads {
		var sum int64
		for _, n := range loads {
			between(t, "an expert's assignments", float64(n), 0, float64(tokens))
			sum += n
		}
		equal(t, "a layer's assignments", sum, tokens*int64(m.TopK))
	}
	most := 0.0
	if b.config.Serve.Balance.CapacityFactor > 0 || b.missesExperts() {
		most = 1
	}
	between(t, "the share dropped", *b.Skew.DroppedFraction, 0, most)
}

// missesExperts reports whether an elastic group may have served without some.
func (b *books) missesExperts() bool {
	balance := &b.config.Serve.Balance
	return balance.Elastic && !balance.Blocking && b.crashes()
}

// grows reports whether the deployment may gain GPUs.
func (b *books) grows() bool { return b.config.Autoscale != nil || b.config.Resizes != nil }

func (b *books) blocks(t *testing.T) {
	for what, n := range b.audit.Leftovers {
		equal(t, "the count of leftover "+what, n, 0)
	}
	slots := 0.0
	for i, side := range b.sides() {
		between(t, "peak KV use", b.Sides[i].PeakKVUse, 0, 1)
		l, limit := side.Layout, side.Engine.MaxRunningRequests
		if slots += float64(l.Replicas * l.DP * max(limit, l.PP)); limit == 0 || b.grows() {
			slots = math.Inf(1)
		}
	}
	for _, p := range b.Series {
		between(t, "the share of blocks in use", p.KVUse, 0, 1+1e-9)
		between(t, "the number running", p.Running, 0, min(slots, float64(b.Requests.Offered))+1e-9)
	}
}

func (b *books) time(t *testing.T) {
	if b.config.Autoscale == nil {
		equal(t, "the number of ranks", len(b.Ranks), b.GPUs)
	}
	stragglers := map[int]float64{}
	for i, rank := range b.Ranks {
		equal(t, "a rank's number", rank.Rank, i)
		var sum float64
		for _, share := range rank.Time.List() {
			between(t, "an account", share, 0, 1)
			sum += share
		}
		near(t, fmt.Sprint("the sum of the accounts of rank ", i), sum, 1, 1e-9)
		if rank.Assignments > 0 {
			stragglers[rank.Replica] = 0
		}
	}
	for replica, sum := range stragglers {
		for _, rank := range b.Ranks {
			if rank.Replica == replica {
				sum += rank.StragglerShare
			}
		}
		near(t, "the sum of a replica's straggler shares", sum, 1, 1e-9)
	}
	for resource, share := range b.Limit.StepShares {
		between(t, fmt.Sprint("the share of steps limited by ", resource), share, -1e-9, 1+1e-9)
	}
	if !b.crashes() && !b.windowed() && b.config.Resizes == nil { // a step or a pause that a crash or the end cuts short is charged in full
		between(t, "the time busy beyond the run", b.audit.Overrun, 0, 1e-9*float64(b.Steps))
	}
}

// outages checks that nothing completes on a replica, or an elastic group's DP rank, while it is down.
func (b *books) outages(t *testing.T) {
	for _, f := range b.config.Faults {
		for _, r := range b.records {
			since := r.Arrival + r.E2E - f.At.Std()
			first := slices.IndexFunc(b.Ranks, func(rank sim.Rank) bool { return rank.Replica == r.Replica })
			spared := b.config.Serve.Balance.Elastic && r.DPRank != (f.Rank-first)/b.config.Serve.Layout.TP
			if !spared && r.Fate == sim.Completed && r.Replica == b.Ranks[f.Rank].Replica && since > 0 && since < f.DownFor.Std() {
				t.Errorf("%+v completed during %+v", r, f)
			}
		}
	}
}
