package scheduler

import (
	"flag"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"moesim/engine"
	"moesim/internal/block"
	"moesim/internal/memory"
	"moesim/sim/internal/kv"
	"moesim/workload"
)

var cases = flag.Int("cases", 1500, "generated cases to hold against the oracle")

// A duel drives the fast scheduler and the oracle with the same events.
type duel struct {
	cutoff time.Duration
	*testing.T
	seed   int
	rng    *rand.Rand
	fast   *Scheduler
	oracle *oracle

	transfers       bool    // prompts are computed elsewhere
	holdChance      float64 // that other ranks have no prompt in a step
	segmentTokens   int
	now             time.Duration
	sent            int64
	live            map[int64]*Request
	spare           []*Request
	holds           []Hold // in the order of oracle.prefilled
	cached, coasted int
}

func newMemory(space memory.Space, prefixCaching bool) *Memory {
	return NewMemory(kv.NewCache(kv.NewStore(space), kv.Rules{}), prefixCaching)
}

func pick[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

func newDuel(t *testing.T, seed int) *duel {
	rng := rand.New(rand.NewPCG(uint64(seed), 1))
	p := engine.Profile{
		Order: pick(rng, engine.Mixed, engine.PrefillFirst), Admission: pick(rng, engine.AdmitPrompt, engine.AdmitPrompt, engine.AdmitExpected, engine.AdmitFull),
		ChunkedPrefill: rng.IntN(4) > 0, PrefixCaching: rng.IntN(4) > 0, FirstToken: pick(rng, "prefill", "decode"),
		MaxRunningRequests: pick(rng, 1, 3, 8, 20), DraftTokens: pick(rng, 0, 0, 1, 4), BlockTokens: pick(rng, 1, 2, 3, 16),
	}
	p.MaxBatchedTokens = max(p.DecodeTokens(), 1) + pick(rng, 0, 7, 40, 300)
	space := memory.Space{BlockTokens: p.BlockTokens, Blocks: pick(rng, 100, 200, 400, 3000) / p.BlockTokens}
	spans := make([]block.Span, rng.IntN(block.MaxSpans+1))
	for i := range spans {
		spans[i] = block.Span{Limit: pick(rng, 1, 3, 24), Resets: rng.IntN(2) == 0}
	}
	if len(spans) > 0 && rng.IntN(2) == 0 {
		space.Windowed = rng.IntN(2) == 0
		space.Bounded = func(tokens int) int { return 1 + min(tokens, spans[0].Limit)/p.BlockTokens }
	}
	role := pick(rng, "both", "both", "prefill", "decode")
	d := &duel{
		T: t, seed: seed, rng: rng, transfers: role == "decode", segmentTokens: pick(rng, 1, 5, 16, 32), live: map[int64]*Request{},
		fast:   NewScheduler(&p, newMemory(space, p.PrefixCaching), spans, inOrder),
		oracle: &oracle{Profile: p, space: space, spans: spans, prefillOnly: role == "prefill", newTokenRatio: initialNewTokenRatio},
	}
	d.fast.PrefillOnly, d.holdChance = d.oracle.prefillOnly, pick(rng, 0, 0, 0.5, 0.9)
	return d
}

func agree[T comparable](d *duel, what string, fast, plain T) {
	if fast != plain {
		d.Fatalf("seed %d, at %d: %s is %+v, and the oracle has %+v", d.seed, d.now, what, fast, plain)
	}
}

// send offers a request whose prefix is a path through a small tree.
func (d *duel) send() {
	w := workload.Request{Input: pick(d.rng, 1, 32, 1+d.rng.IntN(40), 1+d.rng.IntN(90)), Output: 1 + d.rng.IntN(pick(d.rng, 3, 60))}
	for end, n := 0, d.rng.IntN(5); n > 0; n-- {
		end += d.segmentTokens * pick(d.rng, 1, 1, 2)
		w.Prefix = append(w.Prefix, workload.Span{ID: d.rng.Uint64N(2), End: end})
	}
	r := new(Request)
	if len(d.spare) > 0 { // a request that is used again must not answer to its old tickets
		r, d.spare = d.spare[0], d.spare[1:]
	}
	r.Reset(d.sent, w)
	r.Ready = d.now + 3
	twin := &plain{Request: w, id: r.ID, ready: r.Ready, keys: d.oracle.hashBlocks(w.Prefix)}
	switch d.sent++; {
	case !d.fast.Accepts(r, d.transfers):
		return
	case d.transfers:
		d.fast.Expect(r)
		d.oracle.incoming = append(d.oracle.incoming, twin)
	default:
		d.fast.Add(r)
		d.oracle.waiting = append(d.oracle.waiting, twin)
	}
	d.live[r.ID] = r
}

// reserve starts every transfer that can.
func (d *duel) reserve() {
	o := d.oracle
	for twin := o.reserve(); twin != nil; twin = o.reserve() {
		agree(d, "the reserved request", d.fast.Reserve(), d.live[twin.id])
	}
	agree(d, "the reserved request", d.fast.Reserve(), nil)
}

// transfer ends or calls off some transfers.
func (d *duel) transfer() {
	o := d.oracle
	d.reserve()
	for len(o.inFlight) > 0 && d.rng.IntN(2) == 0 {
		twin := pick(d.rng, o.inFlight...)
		o.inFlight, o.arrived = without(o.inFlight, twin), append(o.arrived, twin)
		d.fast.Arrive(d.live[twin.id])
	}
	if list := pick(d.rng, &o.incoming, &o.inFlight); len(*list) > 0 && d.rng.IntN(40) == 0 {
		twin := pick(d.rng, *list...)
		o.release(list, twin)
		d.fast.Withdraw(d.live[twin.id])
		d.retire(twin.id)
	}
	for len(d.holds) > 0 && d.rng.IntN(2) == 0 {
		d.holds[0].Release()
		d.holds = d.holds[1:]
		o.release(&o.prefilled, o.prefilled[0])
	}
}

func (d *duel) retire(id int64) {
	d.spare = append(d.spare, d.live[id])
	delete(d.live, id)
}

func (d *duel) checkMemory() {
	_, used := d.oracle.held()
	agree(d, "the number of blocks in use", d.fast.Memory().Used(), used)
	agree(d, "being within capacity", used <= d.oracle.space.Blocks, true)
	agree(d, "the number running", d.fast.Running(), len(d.oracle.running))
}

func (d *duel) step() {
	var got Outcome
	var want report
	var b block.Batch
	cutoff := max(d.cutoff, d.now-pick[time.Duration](d.rng, 0, 5)) // what a scheduler has seen stays seen
	d.cutoff = cutoff
	d.fast.Stall = NoStall
	agree(d, "being able to start a request", d.fast.CouldStart(cutoff), d.oracle.couldStart(cutoff))
	d.hold()
	d.reserve()
	d.fast.Schedule(d.now, cutoff, &b, &got)
	agree(d, "the batch", b, d.oracle.schedule(d.now, cutoff, &want))
	agree(d, "the number of preemptions", d.fast.Preemptions, d.oracle.preemptions)
	d.checkMemory()
	tokens := 0
	for run := range d.fast.Runs() {
		twin := d.oracle.running[slices.IndexFunc(d.oracle.running, func(r *plain) bool { return r.id == run.Request })]
		agree(d, "a run", [2]int{run.Position, run.Tokens}, [2]int{twin.computed, twin.turn})
		tokens += run.Tokens
	}
	agree(d, "the runs' total", tokens, b.Tokens())
	if _, coming := d.fast.NextComing(); !coming && b.Decodes > 0 && d.fast.Quiet() > 1 {
		d.coast(1+d.rng.IntN(d.fast.Quiet()-1), b, &got, &want)
	}

	if d.now += 1 + time.Duration(d.rng.IntN(9)); d.rng.IntN(400) == 0 {
		d.crash()
		return
	}
	gained := 1 + d.rng.IntN(b.Width)
	d.fast.Complete(d.now, gained, &got)
	d.oracle.complete(d.now, gained, &want)
	d.checkOutcome(&got, &want)
	d.checkMemory()
}

// hold decides whether the next step holds its prompts back.
func (d *duel) hold() {
	d.fast.Holding = d.rng.Float64() < d.holdChance
	d.oracle.holding = d.fast.Holding
}

// coast has the fast scheduler take some quiet steps at once, and the oracle one by one.
func (d *duel) coast(steps int, b block.Batch, got *Outcome, want *report) {
	const length = 4
	start, gained := d.now, 0
	for range steps {
		each := 1 + d.rng.IntN(b.Width)
		gained, d.now = gained+each, d.now+length
		d.oracle.complete(d.now, each, want)
		d.hold() // a quiet step is quiet whether or not the hold ends
		agree(d, "a transfer in a quiet step", d.oracle.reserve(), nil)
		next := d.oracle.schedule(d.now, d.cutoff, want)
		agree(d, "a quiet step", [2]int{b.Decodes, 0}, [2]int{next.Decodes, next.Chunks})
	}
	d.fast.Coast(start, length, steps, gained, got)
	d.checkMemory()
	d.coasted += steps
}

func (d *duel) crash() {
	lost := map[int64]int{}
	for _, r := range d.fast.Abandon(nil) {
		lost[r.ID] = r.Generated()
		d.retire(r.ID)
	}
	agree(d, "losing the same requests and tokens", maps.Equal(lost, d.oracle.crash()), true)
}

func (d *duel) checkOutcome(got *Outcome, want *report) {
	agree(d, "the number of tokens", got.Tokens, want.tokens)
	var gaps []time.Duration
	for _, gap := range got.Gaps {
		gaps = append(gaps, slices.Repeat([]time.Duration{gap.Length}, gap.Count)...)
	}
	slices.Sort(gaps)
	if slices.Sort(want.gaps); !slices.Equal(gaps, want.gaps) {
		d.Fatalf("seed %d, at %d: the gaps are %d, and the oracle has %d", d.seed, d.now, gaps, want.gaps)
	}
	agree(d, "the number that left", [2]int{len(got.Finished), len(got.Prefilled)}, [2]int{len(want.finished), len(want.prefilled)})
	type story struct {
		id                           int64
		started, first               time.Duration
		cached, generated, preempted int
	}
	twins := slices.Concat(want.finished, want.prefilled)
	for i, r := range slices.Concat(got.Finished, got.Prefilled) {
		twin := twins[i]
		agree(d, "a request that left", story{r.ID, r.Started, r.FirstToken, r.Cached, r.Generated(), r.Preempted},
			story{twin.id, twin.started, twin.first, twin.cached, twin.generated, twin.preempted})
		if d.cached += r.Cached; i >= len(got.Finished) {
			d.holds = append(d.holds, d.fast.Memory().Detach(r))
		}
		d.retire(r.ID)
	}
}

func TestSchedulerAgreesWithOracle(t *testing.T) {
	const requests, mostSteps = 30, 20_000
	var preempting, hitting, evicting, coasting, holding int
	for seed := range *cases {
		d := newDuel(t, seed)
		crowd := pick(d.rng, 1.0, 0.8, 0.3)
		for steps := 0; d.sent < requests || len(d.live)+len(d.holds) > 0; steps++ {
			if steps > mostSteps {
				t.Fatalf("seed %d: %d requests never finish", seed, len(d.live))
			}
			for d.sent < requests && d.rng.Float64() < crowd {
				d.send()
			}
			d.transfer()
			d.step()
		}
		agree(d, "the number of blocks left in use", d.fast.Memory().Used(), 0)
		preempting, hitting, evicting = preempting+min(int(d.fast.Preemptions), 1), hitting+min(d.cached, 1), evicting+min(d.oracle.evictions, 1)
		coasting, holding = coasting+min(d.coasted, 1), holding+min(d.oracle.holds, 1)
	}
	if min(preempting, hitting, evicting, coasting, holding) < *cases/10 {
		t.Errorf("of %d cases, only %d preempt, %d hit the cache, %d evict, %d coast and %d hold", *cases, preempting, hitting, evicting, coasting, holding)
	}
}

// A prefix that ends inside a block is only partly a hit, and a small budget
// may not reach its end. Its blocks are shared all the same.
func TestHeldPrefixIsSharedWhateverTheBudget(t *testing.T) {
	p := engine.Profile{Order: engine.Mixed, ChunkedPrefill: true, MaxBatchedTokens: 104, MaxRunningRequests: 2, BlockTokens: 16}
	s := NewScheduler(&p, newMemory(memory.Space{Blocks: 8, BlockTokens: 16}, true), nil, inOrder)
	for id := range int64(2) {
		r := new(Request)
		r.Reset(id, workload.Request{Input: 102, Output: 2, Prefix: workload.Prefix{{ID: 7, End: 100}}})
		s.Add(r)
	}
	var b block.Batch
	s.Schedule(0, 0, &b, new(Outcome))
	if b.Chunks != 2 || b.PastTokens != 96 || s.Memory().Used() != 6+1+1 {
		t.Errorf("batch %+v holds %d blocks; want 2 chunks, 96 tokens cached, and 6 blocks in common and one each", b, s.Memory().Used())
	}
}

// decoding returns a function that runs one step of a batch that never finishes.
func decoding(requests, drafts int, spans []block.Span) func() {
	p := engine.Profile{Order: engine.Mixed, ChunkedPrefill: true, MaxBatchedTokens: engine.MaxBatchTokens, MaxRunningRequests: requests, BlockTokens: 16, DraftTokens: drafts}
	s := NewScheduler(&p, newMemory(memory.Space{Blocks: 1 << 50, BlockTokens: 16}, true), spans, inOrder)
	for i := range requests {
		r := new(Request)
		r.Reset(int64(i), workload.Request{Input: 100 + i%97, Output: 1 << 40})
		s.Add(r)
	}
	var b block.Batch
	var out Outcome
	var now time.Duration
	return func() {
		out.Reset()
		s.Schedule(now, now, &b, &out)
		now += time.Millisecond
		s.Complete(now, 1+drafts, &out)
	}
}

func TestSteadyStepDoesNotAllocate(t *testing.T) {
	for _, spans := range [][]block.Span{nil, {{Limit: 256}, {Limit: 64, Resets: true}}} {
		for _, drafts := range []int{0, 3} {
			step := decoding(300, drafts, spans)
			steps := func() {
				for range 1000 {
					step()
				}
			}
			if n := testing.AllocsPerRun(1, steps); n > 0 { // after a first call to warm up
				t.Errorf("span %+v, %d drafts: %v allocations in 1,000 steps", spans, drafts, n)
			}
		}
	}
}

func BenchmarkDecodeStep(b *testing.B) {
	for _, c := range []struct {
		name     string
		requests int
	}{{"4", 4}, {"4096", 4096}} {
		b.Run(c.name, func(b *testing.B) {
			step := decoding(c.requests, 0, nil)
			b.ReportAllocs()
			for b.Loop() {
				step()
			}
		})
	}
}

func inOrder(a, b *Request) bool { return a.Ready < b.Ready }
