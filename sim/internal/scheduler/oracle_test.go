package scheduler

import (
	"slices"
	"time"

	"moesim/engine"
	"moesim/internal/block"
	"moesim/internal/memory"
	"moesim/internal/splitmix"
	"moesim/workload"
)

// An oracle is the plain scheduler that the fast one must agree with. It walks
// every request in every step, and counts blocks and keys from scratch.
type oracle struct {
	engine.Profile
	space       memory.Space
	spans       []block.Span
	prefillOnly bool
	holding     bool // no prompt starts beside a decoder

	waiting, running            []*plain // running is in order of admission
	incoming, inFlight, arrived []*plain
	prefilled                   []*plain // holding blocks until their transfers end
	idle                        []uint64 // blocks that are cached and not held, least recently used first; 0 is one of no use

	slack         int // draft slots that the last decode step left unused
	newTokenRatio float64
	preemptions   int64
	evictions     int
	holds         int // steps in which only holding kept a request out
}

type plain struct {
	workload.Request
	id                          int64
	ready, started, first, last time.Duration
	computed, generated         int
	cached, preempted           int
	begun, decoding             bool

	room   int      // tokens that it holds blocks for
	keys   []uint64 // of the whole blocks that its prefix names
	shared int      // how many of those it holds in common
	turn   int      // tokens that it computes in this step
}

// A report is what one step produced.
type report struct {
	tokens              int64
	gaps                []time.Duration
	finished, prefilled []*plain
}

// hashBlocks names each whole block of a prefix by all the tokens up to its end, as an engine does.
func (o *oracle) hashBlocks(p workload.Prefix) (keys []uint64) {
	hash, position := uint64(1), 0
	for _, span := range p {
		for ; position < span.End && o.PrefixCaching && !o.space.Windowed; position++ {
			hash = splitmix.Next(&hash) + span.ID
			if (position+1)%o.space.BlockTokens == 0 {
				keys = append(keys, hash)
			}
		}
	}
	return keys
}

func (o *oracle) blocks(r *plain, tokens int) int {
	if o.Admission == engine.AdmitFull {
		if tokens = r.Input + o.DraftTokens; !o.prefillOnly {
			tokens += r.Output - 1
		}
	}
	return o.space.BlocksFor(tokens, r.Input+r.Output)
}

// held returns the blocks that requests hold in common, and all blocks in use.
func (o *oracle) held() (shared map[uint64]bool, used int) {
	shared = map[uint64]bool{}
	for _, list := range [][]*plain{o.running, o.inFlight, o.arrived, o.prefilled} {
		for _, r := range list {
			used += o.blocks(r, r.room) - r.shared
			for _, key := range r.keys[:r.shared] {
				shared[key] = true
			}
		}
	}
	return shared, used + len(shared)
}

func (o *oracle) free() int {
	_, used := o.held()
	return o.space.Blocks - used
}

func (o *oracle) evict() {
	excess := min(max(len(o.idle)-o.free(), 0), len(o.idle))
	o.idle, o.evictions = o.idle[excess:], o.evictions+excess
}

func (o *oracle) share(r *plain, tokens int) {
	for ; r.shared < min(tokens/o.space.BlockTokens, len(r.keys)); r.shared++ {
		o.idle = without(o.idle, r.keys[r.shared])
	}
}

// find returns the leading tokens of a prompt that the cache has, and how many of their blocks are held.
func (o *oracle) find(r *plain) (tokens, paid int) {
	held, _ := o.held()
	for _, key := range r.keys[:min((r.Input-1)/o.space.BlockTokens, len(r.keys))] {
		if held[key] {
			paid++
		} else if !slices.Contains(o.idle, key) {
			break
		}
		tokens += o.space.BlockTokens
	}
	return tokens, paid
}

// release takes a request off a list, and leaves in the cache what only it held, last block first.
func (o *oracle) release(list *[]*plain, r *plain) {
	*list = without(*list, r)
	held, _ := o.held()
	for n := min(r.computed/o.space.BlockTokens, o.blocks(r, r.room)); n > r.shared && len(o.idle) > 0; n-- {
		o.idle = append(o.idle, 0)
	}
	for ; r.shared > 0; r.shared-- {
		if key := r.keys[r.shared-1]; !held[key] {
			o.idle = append(o.idle, key)
		}
	}
}

func (o *oracle) finish(r *plain) {
	o.share(r, min(r.computed, r.Input+r.Output-1))
	o.release(&o.running, r)
}

func without[T comparable](list []T, x T) []T {
	return slices.DeleteFunc(list, func(y T) bool { return y == x })
}

func (o *oracle) preemptNewest() {
	r := o.running[len(o.running)-1]
	o.release(&o.running, r)
	r.computed, r.decoding, r.turn = 0, false, 0
	r.preempted++
	o.waiting = slices.Insert(o.waiting, 0, r)
	o.preemptions++
	o.newTokenRatio = initialNewTokenRatio
}

func (o *oracle) prompting() *plain {
	for _, r := range o.running {
		if !r.decoding && r.computed+r.turn < r.Input+r.generated {
			return r
		}
	}
	return nil
}

// admissible applies the limit on requests and the admission rule, once no prompt has tokens left.
func (o *oracle) admissible(r *plain, paid int) bool {
	return o.prompting() == nil && o.hasRoom(r, paid)
}

// couldStart reports whether the first waiting request is ready, and would have a slot and blocks.
func (o *oracle) couldStart(by time.Duration) bool {
	if len(o.waiting) == 0 || o.waiting[0].ready > by {
		return false
	}
	_, paid := o.find(o.waiting[0])
	return o.hasRoom(o.waiting[0], paid)
}

func (o *oracle) decoding() bool {
	return slices.ContainsFunc(o.running, func(r *plain) bool { return r.decoding })
}

func (o *oracle) hasRoom(r *plain, paid int) bool {
	others := len(o.running) + len(o.inFlight) + len(o.arrived)
	need := o.blocks(r, r.Input+r.generated+o.DraftTokens)
	if o.Admission == engine.AdmitExpected && o.free() < o.space.Blocks && !o.prefillOnly && !o.space.Windowed {
		owed, starting := 0, 1+others
		for _, other := range o.running {
			if other.decoding {
				owed, starting = owed+other.Output-other.generated, starting-1
			}
		}
		need += (int(o.newTokenRatio*float64(owed)) + starting*(r.Output-r.generated)) / o.space.BlockTokens
	}
	return others < o.MaxRunningRequests && need-paid <= o.free()
}

func (o *oracle) reserve() *plain {
	if len(o.incoming) == 0 || len(o.waiting) > 0 {
		return nil
	}
	r := o.incoming[0]
	resident, paid := o.find(r)
	if !o.admissible(r, paid) {
		return nil
	}
	o.share(r, resident)
	o.incoming, o.inFlight, r.room = o.incoming[1:], append(o.inFlight, r), r.Input+o.DraftTokens
	o.evict()
	return r
}

func (o *oracle) startDecoding(r *plain) {
	if !o.decoding() {
		o.slack = 0
	}
	r.decoding, r.room = true, r.computed+o.slack
}

func (o *oracle) schedule(now, cutoff time.Duration, out *report) block.Batch {
	for _, r := range o.arrived {
		o.share(r, r.Input)
		r.begun, r.started, r.computed = true, now, r.Input-1
		if o.FirstToken == "prefill" && r.Output > 1 {
			r.computed++
			r.emit(now, 1, out)
		}
		o.startDecoding(r)
		at := len(o.running)
		if o.prompting() != nil { // admitted while this one was in flight
			at--
		}
		o.running = slices.Insert(o.running, at, r)
	}
	o.arrived = nil
	budget, before := o.MaxBatchedTokens, o.preemptions
	if o.Order == engine.Mixed {
		budget -= o.decode()
	}
	budget -= o.continuePrompt(budget)
	seen := func(r *plain) bool { return r.ready <= cutoff || r.preempted > 0 }
	for o.preemptions == before && len(o.waiting) > 0 && seen(o.waiting[0]) && budget > 0 && o.admit(o.waiting[0], now, &budget) {
		o.waiting = o.waiting[1:]
	}
	if o.Order == engine.PrefillFirst && budget == o.MaxBatchedTokens {
		o.decode()
	}
	return o.batch()
}

// decode gives each decoding request its blocks in turn, and returns their tokens.
func (o *oracle) decode() (tokens int) {
	for i := 0; i < len(o.running) && o.running[i].decoding; i++ {
		r := o.running[i]
		r.turn = 1 + o.DraftTokens
		for r.room = r.computed + r.turn; o.free() < 0; {
			o.preemptNewest()
		}
		tokens += r.turn
	}
	if o.evict(); tokens > 0 {
		o.newTokenRatio = max(o.newTokenRatio-newTokenRatioDecay, minNewTokenRatio)
	}
	return tokens
}

func (o *oracle) continuePrompt(budget int) int {
	r := o.prompting()
	if r == nil || budget <= 0 {
		return 0
	}
	r.turn = min(r.Input+r.generated-r.computed, budget)
	if r.room = r.computed + r.turn + o.DraftTokens; o.free() < 0 {
		o.preemptNewest()
		return 0
	}
	o.evict()
	o.share(r, r.computed+r.turn)
	return r.turn
}

func (o *oracle) admit(r *plain, now time.Duration, budget *int) bool {
	cached, paid := o.find(r)
	left := r.Input + r.generated - cached
	if left > *budget && !o.ChunkedPrefill && r.preempted == 0 || !o.admissible(r, paid) {
		return false
	}
	if o.holding && o.decoding() {
		o.holds++
		return false
	}
	r.computed, r.turn = cached, min(left, *budget)
	r.room, *budget = cached+r.turn+o.DraftTokens, *budget-r.turn
	o.running = append(o.running, r)
	o.share(r, cached+r.turn)
	if o.evict(); !r.begun {
		r.begun, r.started, r.cached = true, now, cached
	}
	return true
}

// batch adds up the step query by query.
func (o *oracle) batch() block.Batch {
	local := func(span block.Span, position int) int {
		if span.Resets {
			return position%span.Limit + 1
		}
		return min(position+1, span.Limit)
	}
	b := block.Batch{Width: 1 + o.DraftTokens}
	for _, r := range o.running {
		switch {
		case r.turn == 0:
		case r.decoding:
			b.Decodes++
			b.Context += int64(r.computed + 1)
			for i, span := range o.spans {
				b.Local[i].Context += int64(local(span, r.computed))
			}
		default:
			b.Chunks++
			b.PastTokens += r.computed
			for position := r.computed; position < r.computed+r.turn; position++ {
				b.PromptTokens++
				b.Pairs += float64(position + 1)
				for i, span := range o.spans {
					b.Local[i].Pairs += float64(local(span, position))
				}
				b.Longest = max(b.Longest, position+1)
			}
		}
	}
	return b
}

func (r *plain) emit(now time.Duration, tokens int, out *report) {
	if r.generated == 0 {
		r.first = now
	} else {
		out.gaps = append(out.gaps, now-r.last)
	}
	tokens = min(tokens, r.Output-r.generated)
	r.generated, r.last = r.generated+tokens, now
	out.tokens += int64(tokens)
}

func (o *oracle) complete(now time.Duration, gained int, out *report) {
	for _, r := range o.running {
		if r.decoding && r.turn > 0 {
			r.computed, r.turn, o.slack = r.computed+gained, 0, r.turn-gained
			if r.emit(now, gained, out); r.generated == r.Output {
				out.finished = append(out.finished, r)
			}
		}
	}
	// Those that needed fewer of the step's tokens finish first.
	slices.SortStableFunc(out.finished, func(a, b *plain) int { return (b.computed - b.Input - b.Output) - (a.computed - a.Input - a.Output) })
	for _, r := range out.finished {
		o.finish(r)
	}
	for _, r := range slices.Clone(o.running) {
		if r.computed, r.turn = r.computed+r.turn, 0; r.decoding || r.computed < r.Input+r.generated {
			continue
		}
		if o.prefillOnly && r.Output > 1 {
			o.running, o.prefilled, out.prefilled = without(o.running, r), append(o.prefilled, r), append(out.prefilled, r)
		} else if r.emit(now, 1, out); r.generated < r.Output {
			o.startDecoding(r)
		} else {
			o.finish(r)
			out.finished = append(out.finished, r)
		}
	}
}

// crash loses every request and the cache, and returns the tokens that each had emitted.
func (o *oracle) crash() map[int64]int {
	lost := map[int64]int{}
	for _, list := range []*[]*plain{&o.waiting, &o.running, &o.incoming, &o.inFlight, &o.arrived} {
		for _, r := range *list {
			lost[r.id] = r.generated
		}
		*list = nil
	}
	o.idle = nil
	return lost
}
