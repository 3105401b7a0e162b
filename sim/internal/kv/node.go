package kv

import "moesim/workload"

// A node is a stretch of tokens with one ID, in a radix tree of the prefixes that a store holds.
// It owns the blocks whose last token lies within it, which is how engines hash blocks too.
//
// Two other kinds of entry share the order of eviction with these: a saved state, whose
// parent is the node at whose end it was taken, and a filler, which has no parent.
type node struct {
	id         uint64
	start, end int
	blocks     int
	holders    int             // claims that pass through it
	prefix     workload.Prefix // one that spells out the path to its end

	parent *node
	first  *node            // most nodes have one child at most
	others map[uint64]*node // by ID
	state  *node

	older, newer *node // while nobody holds it
	handedOn     bool  // its eviction has been announced, since it was last used
}

func (n *node) child(id uint64) *node {
	if n.first != nil && n.first.id == id {
		return n.first
	}
	return n.others[id]
}

// adopt makes c a child, in place of any with its ID.
func (n *node) adopt(c *node) {
	c.parent = n
	switch {
	case n.first != nil && n.first.id == c.id, n.first == nil && n.others[c.id] == nil:
		n.first = c
	case n.others == nil:
		n.others = map[uint64]*node{c.id: c}
	default:
		n.others[c.id] = c
	}
}

func (n *node) disown(c *node) {
	if n.first == c {
		n.first = nil
	} else {
		delete(n.others, c.id)
	}
}

func (n *node) children() int {
	if n.first == nil {
		return len(n.others)
	}
	return 1 + len(n.others)
}

// follow puts n just after another entry in the order of eviction.
func (n *node) follow(older *node) {
	n.older, n.newer = older, older.newer
	n.older.newer, n.newer.older = n, n
}

func (n *node) unlink() {
	n.older.newer, n.newer.older = n.newer, n.older
	n.older, n.newer = nil, nil
}

// walk follows a prefix's first tokens down from n, which is the root. It returns how many
// of them the tree has, and the node with the last of those.
func (n *node) walk(p workload.Prefix, tokens int) (last *node, at int) {
	for _, span := range p {
		for end := min(span.End, tokens); at < end; at = min(n.end, end) {
			next := n
			if at == n.end {
				next = n.child(span.ID)
			}
			if next == nil || next.id != span.ID {
				return n, at
			}
			n = next
		}
	}
	return n, at
}

// common returns how many leading tokens two prefixes share.
func common(a, b workload.Prefix) (tokens int) {
	for len(a) > 0 && len(b) > 0 && a[0].ID == b[0].ID {
		tokens = min(a[0].End, b[0].End)
		if a[0].End == tokens {
			a = a[1:]
		}
		if b[0].End == tokens {
			b = b[1:]
		}
	}
	return tokens
}
