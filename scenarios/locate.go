package scenarios

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/BurntSushi/toml"

	"moesim/input"
)

// maxProblems bounds the problems that one scenario reports.
const maxProblems = 20

// Locate gives the problems in err the file and line, or the flag, that set
// their keys. It returns them in the order of the files, lines and flags.
func (s Scenario) Locate(err error) error {
	problems := input.Problems(err)
	if len(problems) == 0 {
		return err
	}
	problems = problems[:min(len(problems), maxProblems)]
	for _, p := range problems {
		if one := s.blame(p.Key); one != nil && p.File == "" {
			p.File, p.Line = one.origin, one.line()
		}
	}
	origin := func(p *input.Problem) uint { // those from elsewhere come last
		return uint(slices.IndexFunc(s.settings, func(one setting) bool { return one.origin == p.File }))
	}
	slices.SortStableFunc(problems, func(a, b *input.Problem) int {
		return cmp.Or(cmp.Compare(origin(a), origin(b)), cmp.Compare(a.Line, b.Line))
	})
	var all []error
	for _, p := range slices.CompactFunc(problems, func(a, b *input.Problem) bool { return *a == *b }) {
		all = append(all, p)
	}
	return errors.Join(all...)
}

// blame returns the last setting of a key, of a key inside it, or of a value around it.
func (s Scenario) blame(key string) *setting {
	for i := range slices.Backward(s.settings) {
		if one := &s.settings[i]; key != "" && (one.within(key) || strings.HasPrefix(key, one.key+".")) {
			return one
		}
	}
	return nil
}

// A document is a parsed file, kept so that a key's line can be found when it is at fault.
type document struct {
	folder string
	text   string

	mu   sync.Mutex                // decoding a part changes meta
	top  map[string]toml.Primitive // parsed again, once, when a line is first wanted
	meta toml.MetaData
}

// A place is where a document makes a setting.
type place struct {
	*document
	path toml.Key // as the file spells it
	// In a list of [[tables]], entry counts them from 1, and name is the key inside, if any.
	entry int
	name  string
}

// line returns 0 for a flag.
func (one *setting) line() int {
	switch {
	case one.file == nil:
		return 0
	case one.file.entry > 0:
		return one.file.entryLine()
	}
	return one.file.line(one.file.path)
}

// refusal fails to decode, which makes the parser say where the value is.
type refusal struct{}

func (refusal) UnmarshalTOML(any) error { return errors.ErrUnsupported }

func (d *document) line(key toml.Key) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	var err error
	if d.top == nil {
		d.meta, err = toml.Decode(d.text, &d.top)
	}
	table, meta := d.top, &d.meta
	for ; err == nil && len(key) > 1; key = key[1:] {
		outer := table[key[0]]
		table = nil
		err = meta.PrimitiveDecode(outer, &table)
	}
	if at, ok := errors.AsType[toml.ParseError](meta.PrimitiveDecode(table[key[0]], &refusal{})); ok {
		return at.Position.Line
	}
	return 0
}

var decoration = regexp.MustCompile(`[\s"']|#.*`)

// entryLine counts headers, since the parser knows only the last of several [[tables]].
func (p *place) entryLine() (found int) {
	number, entry := 0, 0
	for line := range strings.Lines(p.text) {
		number++
		line = decoration.ReplaceAllString(line, "")
		switch {
		case line == "[["+p.path.String()+"]]":
			entry++
			if entry == p.entry {
				found = number
			}
		case entry == p.entry && strings.HasPrefix(line, p.name+"="):
			return number
		}
	}
	return found
}
