package kv

// evictTo evicts until at most some blocks are left that nobody holds.
func (s *Store) evictTo(idleBlocks int) {
	for s.idleBlocks > idleBlocks {
		s.evictOldest(s.idleBlocks - idleBlocks)
	}
}

// evictOldest takes up to some blocks from the least recently used entry. That has
// nothing below it, since a node is held whenever its children and its state are used.
func (s *Store) evictOldest(most int) {
	n := s.idle.newer
	blocks := min(most, n.blocks)
	switch {
	case n.parent == nil:
	case n.parent.state == n:
		s.handOn(n.parent, true)
		blocks, n.parent.state = n.blocks, nil
		s.Evicted += int64(blocks)
	default:
		s.trim(n, blocks)
	}
	n.blocks -= blocks
	s.idleBlocks -= blocks
	if n.blocks == 0 {
		n.unlink()
	}
}

// trim takes the last blocks of a leaf out of the tree.
func (s *Store) trim(n *node, blocks int) {
	if !n.handedOn && blocks > 0 {
		s.handOn(n, false)
		n.handedOn = true
	}
	s.Evicted += int64(blocks)
	end := (n.end/s.BlockTokens - blocks) * s.BlockTokens
	if blocks == n.blocks {
		end = n.start
		n.parent.disown(n)
		s.nodes--
	}
	s.journal.note(n.prefix, end, n.end, false)
	n.end = end
}

func (s *Store) handOn(n *node, state bool) {
	if s.onEvict != nil {
		s.onEvict(n.prefix, n.end, state)
	}
}

// forget drops all that nobody holds, and hands none of it on.
func (s *Store) forget() {
	onEvict := s.onEvict
	s.onEvict = nil
	s.evictTo(0)
	s.onEvict = onEvict
}
