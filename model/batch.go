package model

// A Batch is what one DP rank computes in one step, summed so that costing it
// takes the same time at any size. "Local" sums count only the keys within
// the model's [Span].
type Batch struct {
	Decodes      int   // requests that decode
	Width        int   // tokens that each of them computes: one, and its drafts
	Context      int64 // keys that they attend to
	LocalContext int64

	Chunks       int     // pieces of prompts
	PromptTokens int     // their new tokens
	PastTokens   int     // the tokens already cached before them
	Pairs        float64 // causal query-key pairs
	LocalPairs   float64
	Longest      int // the longest context among them
}

// Tokens returns the tokens that pass through the model.
func (b *Batch) Tokens() int { return b.Decodes*b.Width + b.PromptTokens }

// Sequences returns the requests in the batch.
func (b *Batch) Sequences() int { return b.Decodes + b.Chunks }

// AddChunk adds n tokens of a prompt that has past tokens cached.
func (b *Batch) AddChunk(span Span, past, n int) {
	b.Chunks++
	b.PromptTokens += n
	b.PastTokens += past
	b.Pairs += triangle(past+n) - triangle(past)
	b.LocalPairs += span.pairs(past+n) - span.pairs(past)
	b.Longest = max(b.Longest, past+n)
}

// A Span limits the keys that a query attends to.
type Span struct {
	Limit  int  // 0 for none
	Resets bool // chunked attention starts afresh at each multiple of Limit; a window slides
}

// SpanOf returns the span of a model's windowed, chunked or sparse layers.
func SpanOf(m *Model) Span {
	if m.Sparse() {
		return Span{Limit: m.IndexTopK}
	}
	return Span{Limit: m.Window, Resets: m.Chunked}
}

// pairs returns the query-key pairs among a sequence's first n tokens.
func (s Span) pairs(n int) float64 {
	switch {
	case s.Limit == 0 || n <= s.Limit:
		return triangle(n)
	case s.Resets:
		return float64(n/s.Limit)*triangle(s.Limit) + triangle(n%s.Limit)
	default:
		return triangle(s.Limit) + float64(n-s.Limit)*float64(s.Limit)
	}
}

func triangle(n int) float64 { return float64(n) * float64(n+1) / 2 }
