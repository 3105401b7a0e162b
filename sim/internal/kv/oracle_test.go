package kv

import (
	"slices"

	"moesim/internal/memory"
	"moesim/internal/splitmix"
	"moesim/workload"
)

// A table is the plain store that a [Store] must agree with. It keeps every block by its hash, as an engine does.
type table struct {
	memory.Space
	own     int            // blocks that requests hold alone
	holders map[uint64]int // of each cached block
	idle    []entry        // least recently used first

	added, evicted int64
}

// An entry is a block, the state after one, or with no hash a block of no use.
type entry struct {
	hash  uint64
	state int // its size in blocks
}

// hashBlocks names each whole block of a prefix by all the tokens up to its end.
func hashBlocks(p workload.Prefix, blockTokens int) (hashes []uint64) {
	hash, position := uint64(1), 0
	for _, span := range p {
		for ; position < span.End; position++ {
			hash = splitmix.Next(&hash) + span.ID
			if (position+1)%blockTokens == 0 {
				hashes = append(hashes, hash)
			}
		}
	}
	return hashes
}

func (t *table) used() int {
	used := t.own
	for _, n := range t.holders {
		used += min(n, 1)
	}
	return used
}

func (t *table) filled() int {
	filled := t.used()
	for _, e := range t.idle {
		filled += max(e.state, 1)
	}
	return filled
}

func (t *table) evict() {
	for excess := t.filled() - t.Blocks; excess > 0; t.idle = t.idle[1:] {
		e := t.idle[0]
		excess -= max(e.state, 1)
		if e.hash != 0 {
			t.evicted += int64(max(e.state, 1))
		}
		if e.state == 0 {
			delete(t.holders, e.hash)
		}
	}
}

func (t *table) stateAfter(hash uint64) int {
	return slices.IndexFunc(t.idle, func(e entry) bool { return e.hash == hash && e.state > 0 })
}

func (t *table) find(hashes []uint64) (m Match) {
	for _, hash := range hashes {
		holders, cached := t.holders[hash]
		if !cached {
			break
		}
		m.Tokens, m.Paid = m.Tokens+t.BlockTokens, m.Paid+min(holders, 1)
		if !t.Recurrent || t.stateAfter(hash) >= 0 {
			m.Resume = m.Tokens
		}
	}
	return m
}

func (t *table) share(hashes []uint64) {
	for _, hash := range hashes {
		if _, cached := t.holders[hash]; !cached {
			t.added++
		}
		t.idle = slices.DeleteFunc(t.idle, func(e entry) bool { return e == entry{hash: hash} })
		t.holders[hash]++
		t.own--
	}
}

// saveState keeps the state after some blocks.
func (t *table) saveState(hashes []uint64) {
	e := entry{hashes[len(hashes)-1], t.Saved(len(hashes) * t.BlockTokens)}
	if i := t.stateAfter(e.hash); i >= 0 {
		t.idle = slices.Delete(t.idle, i, i+1)
	} else {
		t.added += int64(e.state)
	}
	t.idle = append(t.idle, e)
	t.evict()
}

func (t *table) release(shared []uint64, blocks, computed int) {
	t.own -= blocks - len(shared)
	for n := computed / t.BlockTokens; n > len(shared) && len(t.idle) > 0; n-- {
		t.idle = append(t.idle, entry{})
	}
	for _, hash := range slices.Backward(shared) {
		t.holders[hash]--
		if t.holders[hash] == 0 {
			t.idle = append(t.idle, entry{hash: hash})
		}
	}
}

func (t *table) put(hashes []uint64, state bool) {
	fitting := hashes[:min(len(hashes), t.Blocks)]
	t.own += len(fitting)
	t.share(fitting)
	t.evict()
	if state && len(fitting) == len(hashes) && len(hashes) > 0 {
		t.saveState(hashes)
	}
	t.release(fitting, len(fitting), 0)
}
