package scheduler

import (
	"moesim/model"
	"moesim/sim/internal/event"
)

// decoders are the running requests that have finished their prompts. They
// advance together, so one clock and a few sums describe them all, and a step
// costs the same at any batch size.
type decoders struct {
	list // in order of admission

	clock     int64 // tokens that each has gained, since the scheduler began
	allocated int64 // the clock up to which each holds blocks
	offsets   int64 // the sum of their offsets
	ends      int64 // the sum of the clocks at which they finish
	phases    []int // how many have each offset, modulo the block size; nil if caches never grow
	finishes  event.Queue[int64, ticket]

	span       model.Span
	spanGrows  int64 // how many have a local span that still grows
	spanStarts int64 // the sum of their spanStart
	crossings  event.Queue[int64, ticket]
}

// A ticket names a request for as long as it keeps decoding.
type ticket struct {
	r      *Request
	number uint32
}

func (t ticket) valid() bool { return t.r.ticket == t.number }

// end returns the clock at which a decoder has emitted all its tokens. The
// last token is never fed back, so it has no place in the cache.
func (r *Request) end() int64 { return int64(r.Input+r.Output-1) - r.offset }

// phase returns the counter of those whose offset is congruent to the given one.
func (d *decoders) phase(offset int64) *int {
	size := int64(len(d.phases))
	i := offset % size
	if i < 0 {
		i += size
	}
	return &d.phases[i]
}

func (d *decoders) add(r *Request) {
	d.pushBack(r)
	r.offset = int64(r.computed) - d.clock
	d.count(r, +1)
	d.finishes.Schedule(r.end(), ticket{r, r.ticket})
	if d.span.Limit > 0 {
		d.enterSpan(r)
	}
}

// take removes a request and brings its own counts up to date.
func (d *decoders) take(r *Request) {
	d.remove(r)
	d.count(r, -1)
	if d.span.Limit > 0 {
		d.leaveSpan(r)
	}
	r.ticket++
	r.computed = int(d.clock + r.offset)
	r.generated = min(r.computed+1-r.Input, r.Output)
}

func (d *decoders) count(r *Request, sign int) {
	d.offsets += int64(sign) * r.offset
	d.ends += int64(sign) * r.end()
	if d.phases != nil {
		*d.phase(r.offset) += sign
	}
}

// enterSpan adds a request to the local sums, and schedules the moment at
// which its window fills or its chunk ends.
func (d *decoders) enterSpan(r *Request) {
	limit, cached := int64(d.span.Limit), d.clock+r.offset
	if r.spanFull = !d.span.Resets && cached >= limit; r.spanFull {
		return
	}
	r.spanStart = d.clock - cached%limit
	d.spanGrows++
	d.spanStarts += r.spanStart
	if at := r.spanStart + limit; at < r.end() {
		d.crossings.Schedule(at, ticket{r, r.ticket})
	}
}

func (d *decoders) leaveSpan(r *Request) {
	if !r.spanFull {
		d.spanGrows--
		d.spanStarts -= r.spanStart
	}
}

// growth returns the blocks needed for every decoder to reach the given clock.
func (d *decoders) growth(to int64) int {
	blocks := 0
	for clock := d.allocated; clock < to && d.phases != nil; clock++ {
		blocks += *d.phase(-clock) // those whose last block is full
	}
	return blocks
}

// remaining returns the tokens that the decoders have yet to emit.
func (d *decoders) remaining() int64 { return d.ends - int64(d.len)*d.clock }

// describe adds the decoders to a batch. Each attends to its cache and its new token.
func (d *decoders) describe(b *model.Batch) {
	n := int64(d.len)
	b.Decodes = d.len
	b.Context = n*(d.clock+1) + d.offsets
	b.LocalContext = b.Context
	if d.span.Limit > 0 {
		b.LocalContext = d.spanGrows*(d.clock+1) - d.spanStarts + (n-d.spanGrows)*int64(d.span.Limit)
	}
}

func (d *decoders) advance(tokens int) {
	d.clock += int64(tokens)
	for d.crossings.Due(d.clock) {
		if t := d.crossings.Next(); t.valid() {
			d.leaveSpan(t.r)
			d.enterSpan(t.r)
		}
	}
}

// finished returns a decoder that has emitted all its tokens, or nil.
func (d *decoders) finished() *Request {
	for d.finishes.Due(d.clock) {
		if t := d.finishes.Next(); t.valid() {
			return t.r
		}
	}
	return nil
}
