package scheduler

import (
	"moesim/internal/block"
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

	spans []block.Span
	local [block.MaxSpans]spanSums // for each of them
}

// spanSums give the keys that the decoders have within one span.
type spanSums struct {
	growing   int64 // how many have not filled the span
	starts    int64 // the sum of their spanStart
	crossings event.Queue[int64, ticket]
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

// phase returns which of the phases counts those whose offset is congruent to the given one.
func (d *decoders) phase(offset int64) int {
	size := int64(len(d.phases))
	i := offset % size
	if i < 0 {
		i += size
	}
	return int(i)
}

func (d *decoders) add(r *Request) {
	d.pushBack(r)
	r.offset = int64(r.computed) - d.clock
	d.count(r, +1)
	d.finishes.Schedule(r.end(), ticket{r, r.ticket})
	for i := range d.spans {
		d.enterSpan(r, i)
	}
}

// take removes a request and brings its own counts up to date.
func (d *decoders) take(r *Request) {
	d.remove(r)
	d.count(r, -1)
	for i := range d.spans {
		d.leaveSpan(r, i)
	}
	r.ticket++
	r.computed = int(d.clock + r.offset)
	r.generated = min(r.computed+1-r.Input, r.Output)
}

func (d *decoders) count(r *Request, sign int) {
	d.offsets += int64(sign) * r.offset
	d.ends += int64(sign) * r.end()
	if d.phases != nil {
		d.phases[d.phase(r.offset)] += sign
	}
}

// enterSpan adds a request to the sums of span i, and schedules the moment at
// which its window fills or its chunk ends.
func (d *decoders) enterSpan(r *Request, i int) {
	sums, limit, cached := &d.local[i], int64(d.spans[i].Limit), d.clock+r.offset
	r.spanFull[i] = !d.spans[i].Resets && cached >= limit
	if r.spanFull[i] {
		return
	}
	r.spanStart[i] = d.clock - cached%limit
	sums.growing++
	sums.starts += r.spanStart[i]
	if at := r.spanStart[i] + limit; at < r.end() {
		sums.crossings.Schedule(at, ticket{r, r.ticket})
	}
}

func (d *decoders) leaveSpan(r *Request, i int) {
	if !r.spanFull[i] {
		d.local[i].growing--
		d.local[i].starts -= r.spanStart[i]
	}
}

// growth returns the blocks needed for every decoder to reach the given clock.
func (d *decoders) growth(to int64) int {
	tokens, size := int(to-d.allocated), len(d.phases)
	if tokens <= 0 || size == 0 {
		return 0
	}
	blocks, i := 0, d.phase(-d.allocated) // those whose last block is full
	if tokens >= size {
		blocks, tokens = tokens/size*d.len, tokens%size
	}
	for range tokens {
		blocks += d.phases[i]
		if i == 0 {
			i = size
		}
		i--
	}
	return blocks
}

// remaining returns the tokens that the decoders have yet to emit.
func (d *decoders) remaining() int64 { return d.ends - int64(d.len)*d.clock }

// describe adds the decoders to a batch. Each attends to its cache and its new token.
func (d *decoders) describe(b *block.Batch) {
	n := int64(d.len)
	b.Decodes = d.len
	b.Context = n*(d.clock+1) + d.offsets
	for i, span := range d.spans {
		sums := &d.local[i]
		b.Local[i].Context = sums.growing*(d.clock+1) - sums.starts + (n-sums.growing)*int64(span.Limit)
	}
}

func (d *decoders) advance(tokens int) {
	d.clock += int64(tokens)
	for i := range d.spans {
		crossings := &d.local[i].crossings
		for crossings.Due(d.clock) {
			t := crossings.Next()
			if t.valid() {
				d.leaveSpan(t.r, i)
				d.enterSpan(t.r, i)
			}
		}
	}
}

// finished returns a decoder that has emitted all its tokens, or nil.
func (d *decoders) finished() *Request {
	for d.finishes.Due(d.clock) {
		t := d.finishes.Next()
		if t.valid() {
			return t.r
		}
	}
	return nil
}
