package scheduler

import "time"

// An Outcome collects what steps produce, until the caller takes it.
type Outcome struct {
	Tokens    int64      // tokens emitted
	Gaps      []Gap      // between a request's streamed chunks
	Finished  []*Request // they hold no blocks
	Prefilled []*Request // left by a prefill-only scheduler, still holding their blocks
	Prompted  []*Request // their prompts are done
	Loads     []Load     // to be started
}

// A Gap is a wait between two chunks that Count requests saw.
type Gap struct {
	Length time.Duration
	Count  int
}

// Reset empties the outcome and keeps its storage.
func (o *Outcome) Reset() {
	o.Tokens, o.Gaps, o.Finished, o.Prefilled = 0, o.Gaps[:0], o.Finished[:0], o.Prefilled[:0]
	o.Prompted, o.Loads = o.Prompted[:0], o.Loads[:0]
}

// addGap joins equal gaps, as DP ranks that step together mostly have.
func (o *Outcome) addGap(length time.Duration, count int) {
	if last := len(o.Gaps) - 1; last >= 0 && o.Gaps[last].Length == length {
		o.Gaps[last].Count += count
		return
	}
	o.Gaps = append(o.Gaps, Gap{length, count})
}

// Complete ends the current step, in which each decoder gained the given tokens.
func (s *Scheduler) Complete(now time.Duration, gained int, out *Outcome) {
	if s.decoding {
		s.completeDecodes(now, gained, out)
	}
	for _, c := range s.chunks {
		r := c.r
		r.computed += c.tokens
		if r.computed < r.known() {
			continue
		}
		s.prompts, out.Prompted = remove(s.prompts, r), append(out.Prompted, r)
		switch {
		case s.PrefillOnly && r.Output > 1:
			out.Prefilled = append(out.Prefilled, r)
		default:
			s.emit(r, now, out)
			if r.generated < r.Output {
				s.startDecoding(r)
			} else {
				s.finish(r, out)
			}
		}
	}
	s.chunks, s.decoding = s.chunks[:0], false
}

func (s *Scheduler) completeDecodes(now time.Duration, gained int, out *Outcome) {
	d := &s.decoders
	steady := d.len
	for _, t := range s.fresh {
		switch {
		case !t.valid():
		case t.r.generated == 0:
			t.r.FirstToken = now
			steady--
		case t.r.lastToken != s.lastToken:
			out.Gaps = append(out.Gaps, Gap{now - t.r.lastToken, 1})
			steady--
		}
	}
	if steady > 0 {
		out.addGap(now-s.lastToken, steady)
	}
	s.fresh, s.lastToken = s.fresh[:0], now
	out.Tokens += int64(d.len * gained)
	d.advance(gained)
	for r := d.finished(); r != nil; r = d.finished() {
		out.Tokens -= d.clock - r.end() // accepted drafts beyond its length
		s.stopDecoding(r)
		s.finish(r, out)
	}
}

// emit streams the token that ends a prompt.
func (s *Scheduler) emit(r *Request, now time.Duration, out *Outcome) {
	if r.generated == 0 {
		r.FirstToken = now
	} else {
		out.Gaps = append(out.Gaps, Gap{now - r.lastToken, 1})
	}
	r.generated++
	r.lastToken = now
	out.Tokens++
}

func (s *Scheduler) finish(r *Request, out *Outcome) {
	s.memory.finish(r)
	out.Finished = append(out.Finished, r)
}
