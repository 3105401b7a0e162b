package block

import "moesim/units"

// MaxSpans is the most distinct spans that one model may have. It allows for a
// window and a top-k, as DeepSeek-V4 has, and a draft model's own window.
const MaxSpans = 3

// A Batch is what one DP rank computes in one step, summed so that costing it
// takes the same time at any size.
type Batch struct {
	Decodes int // requests that decode
	Width   int // tokens that each of them computes: one, and its drafts

	Chunks       int // pieces of prompts
	PromptTokens int // their new tokens
	PastTokens   int // the tokens already cached before them
	Longest      int // the longest context among them

	Keys                 // all of them
	Local [MaxSpans]Keys // those within each of [Stack.Spans]
}

// Keys counts the keys that a batch's queries attend to.
type Keys struct {
	Context int64   // by the requests that decode
	Pairs   float64 // by the prompts: causal query-key pairs
}

// Tokens returns the tokens that pass through the model.
func (b *Batch) Tokens() int { return b.Decodes*b.Width + b.PromptTokens }

// Sequences returns the requests in the batch.
func (b *Batch) Sequences() int { return b.Decodes + b.Chunks }

// AddChunk adds n tokens of a prompt that has past tokens cached.
func (b *Batch) AddChunk(spans []Span, past, n int) {
	b.Chunks++
	b.PromptTokens += n
	b.PastTokens += past
	b.Longest = max(b.Longest, past+n)
	b.Pairs += triangle(past+n) - triangle(past)
	for i, span := range spans {
		b.Local[i].Pairs += span.pairs(past+n) - span.pairs(past)
	}
}

// Part returns one of n equal parts of the batch.
func (b *Batch) Part(n int) Batch {
	part := Batch{
		Decodes: units.CeilDiv(b.Decodes, n), Width: b.Width, Keys: b.part(n), Longest: b.Longest,
		Chunks: units.CeilDiv(b.Chunks, n), PromptTokens: units.CeilDiv(b.PromptTokens, n), PastTokens: b.PastTokens / n,
	}
	for i := range b.Local {
		part.Local[i] = b.Local[i].part(n)
	}
	return part
}

func (k Keys) part(n int) Keys { return Keys{k.Context / int64(n), k.Pairs / float64(n)} }

// A Span limits the keys that a query attends to.
//
// Compression needs no sums of its own. A block that keeps an entry for every r
// tokens divides the batch's keys by r, and one that reads at most k such
// entries divides those within a span of k x r.
type Span struct {
	Limit  int
	Resets bool // chunked attention starts afresh at each multiple of Limit; a window slides
}

// pairs returns the query-key pairs among a sequence's first n tokens.
func (s Span) pairs(n int) float64 {
	switch {
	case n <= s.Limit:
		return triangle(n)
	case s.Resets:
		return float64(n/s.Limit)*triangle(s.Limit) + triangle(n%s.Limit)
	default:
		return triangle(s.Limit) + float64(n-s.Limit)*float64(s.Limit)
	}
}

func triangle(n int) float64 { return float64(n) * float64(n+1) / 2 }
