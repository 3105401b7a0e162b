package kv

import (
	"slices"
	"time"

	"moesim/workload"
)

// A journal lists the changes to a store that a router has yet to hear of. Undoing
// them gives the router's stale view, with no second copy of the tree.
type journal struct {
	now     *time.Duration
	delay   time.Duration
	changes []change // oldest first
}

// A change is a stretch of a prefix that was stored or evicted.
type change struct {
	at       time.Duration
	prefix   workload.Prefix
	from, to int
	stored   bool
}

func (j *journal) note(p workload.Prefix, from, to int, stored bool) {
	if j != nil && from < to {
		j.changes = append(j.unheard(), change{*j.now, p, from, to, stored})
	}
}

// unheard drops the changes that are older than the delay, and returns the rest.
func (j *journal) unheard() []change {
	if j == nil {
		return nil
	}
	for len(j.changes) > 0 && j.changes[0].at <= *j.now-j.delay {
		j.changes = j.changes[1:]
	}
	return j.changes
}

// watch makes seen lag behind a clock, from now on.
func (s *Store) watch(now *time.Duration, delay time.Duration) {
	if s.journal == nil && delay > 0 {
		s.journal = &journal{now: now, delay: delay}
	}
}

// seen returns how many of a prefix's first tokens a router believes that the store has.
func (s *Store) seen(p workload.Prefix, tokens int) int {
	_, found := s.root.walk(p, tokens)
	for _, c := range slices.Backward(s.journal.unheard()) {
		switch shared := min(common(p, c.prefix), tokens); {
		case shared <= c.from:
		case c.stored:
			found = min(found, c.from)
		default:
			found = max(found, min(shared, c.to))
		}
	}
	return found / s.BlockTokens * s.BlockTokens
}
