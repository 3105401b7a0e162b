package trace

import (
	"hash/fnv"
	"strconv"
	"strings"

	"moesim/internal/splitmix"
)

// A Span is a stretch of tokens. It starts where the one before it ends, or at 0.
type Span struct {
	ID  uint64
	End int // the position after its last token, counted from the start of the prompt
}

// Mix returns an id that stands for two numbers in order.
func Mix(a, b uint64) uint64 {
	a = splitmix.Next(&a) + b
	return splitmix.Next(&a)
}

// UpTo returns the spans of a prompt's first tokens, and leaves the given ones alone.
func UpTo(spans []Span, tokens int) []Span {
	for i, span := range spans {
		if span.End > tokens {
			return append(spans[:i:i], Span{span.ID, tokens})
		} else if span.End == tokens {
			return spans[: i+1 : i+1]
		}
	}
	return spans
}

// Extend returns spans followed by the tokens of an id up to end, and leaves the given ones alone.
func Extend(spans []Span, id uint64, end int) []Span {
	n := len(spans)
	switch {
	case n > 0 && spans[n-1].End >= end:
		return UpTo(spans, end)
	case n > 0 && spans[n-1].ID == id:
		n--
	}
	return append(spans[:n:n], Span{id, end})
}

// Salted returns spans that match only those with the same salt. A salt of 0 changes nothing.
func Salted(spans []Span, salt uint64) []Span {
	if salt == 0 || spans == nil {
		return spans
	}
	salted := make([]Span, len(spans))
	for i, span := range spans {
		salted[i] = Span{span.ID ^ salt, span.End}
	}
	return salted
}

// Shared returns how many leading tokens two prompts have in common.
func Shared(a, b []Span) (tokens int) {
	for i := 0; i < len(a) && i < len(b) && a[i].ID == b[i].ID; i++ {
		tokens = min(a[i].End, b[i].End)
		if a[i].End != b[i].End {
			break
		}
	}
	return tokens
}

// The marks that shorten a list of ids: 7..9 is 7 8 9, and 7*3 is 7 7 7.
const (
	rangeMark  = ".."
	repeatMark = "*"
)

// FormatIDs returns hash_ids, of one token each, from which a [Reader] makes spans that match as these do.
func FormatIDs(spans []Span) string {
	var text []byte
	start := 0
	for _, span := range spans {
		text = strconv.AppendUint(append(text, ' '), span.ID, 10)
		text = strconv.AppendInt(append(text, repeatMark...), int64(span.End-start), 10)
		start = span.End
	}
	return strings.TrimSpace(string(text))
}

// idNumber returns an id that is a number, and the hash of any other.
func idNumber(id string) uint64 {
	if n, err := strconv.ParseUint(id, 10, 64); err == nil {
		return n
	}
	h := fnv.New64a()
	h.Write([]byte(id))
	return h.Sum64()
}

// An idRun is count ids, each step above the last.
type idRun struct{ first, step, count uint64 }

// parseRun reads one item of a list of ids. What is not a range or a repeat is one id.
func parseRun(item string) idRun {
	if from, to, ok := strings.Cut(item, rangeMark); ok {
		first, firstErr := strconv.ParseUint(from, 10, 64)
		last, lastErr := strconv.ParseUint(to, 10, 64)
		if firstErr == nil && lastErr == nil && first <= last {
			return idRun{first, 1, min(last-first, MaxTokens) + 1}
		}
	}
	if id, times, ok := strings.Cut(item, repeatMark); ok {
		if count, err := strconv.ParseUint(times, 10, 32); err == nil {
			return idRun{idNumber(id), 0, count}
		}
	}
	return idRun{idNumber(strings.TrimSuffix(item, ".0")), 0, 1}
}

// A spanner makes one span of each run of ids that count up or repeat. Bailian's ids name the
// content of one block, which can be reused only after the same earlier blocks, so a span's ID
// covers all that comes before it. It covers the size of a block too, so different sizes never match.
type spanner struct {
	spans       []Span
	blockTokens int
	ids         int
	last        uint64
	repeating   bool
}

// push adds n ids that start at id, and go on as it does from the last.
func (s *spanner) push(id, n uint64) {
	repeats := s.ids > 0 && id == s.last
	if continues := s.ids > 0 && repeats == s.repeating && (repeats || id == s.last+1); !continues {
		before := uint64(s.blockTokens)
		if s.ids > 0 {
			before = s.spans[len(s.spans)-1].ID
		}
		s.spans = append(s.spans, Span{ID: Mix(Mix(before, uint64(s.ids)), id)})
	}
	s.ids, s.last, s.repeating = s.ids+int(n), id, repeats
	s.spans[len(s.spans)-1].End = min(s.ids, 2*MaxTokens) * s.blockTokens
}

func (s *spanner) add(run idRun) {
	if run.count > 0 {
		s.push(run.first, 1)
	}
	if run.count > 1 {
		s.push(run.first+run.step, run.count-1)
		s.last = run.first + run.step*(run.count-1)
	}
}

func isSeparator(c byte) bool {
	return c <= ' ' || c == ',' || c == '|' || c == '"' || c == '[' || c == ']'
}

// spansOf returns the spans of a list of ids, and how many ids it has.
func spansOf(list string, blockTokens int) (spans []Span, ids int) {
	const safeDigits = 18 // any more might overflow
	s := spanner{blockTokens: blockTokens}
	for i := 0; i < len(list); i++ {
		start, number, plain := i, uint64(0), true
		for ; i < len(list) && !isSeparator(list[i]); i++ {
			digit := list[i] - '0'
			number, plain = 10*number+uint64(digit), plain && digit <= 9
		}
		switch {
		case i == start:
		case plain && i-start <= safeDigits:
			s.push(number, 1)
		default:
			s.add(parseRun(list[start:i]))
		}
	}
	return s.spans, s.ids
}
