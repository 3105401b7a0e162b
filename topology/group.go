package topology

import "cmp"

// A Group is the extent of a set of GPUs that communicate.
type Group struct {
	GPUs    int
	Domains int // scale-up domains that hold at least one of them
	Racks   int // racks that hold at least one of them
}

// Domain returns the number of GPUs that share scale-up links.
func (g GPU) Domain() int { return cmp.Or(g.DomainSize, g.GPUsPerNode, defaultGPUsPerNode) }

// Group returns the extent of the n ranks first, first+stride, and so on.
// Ranks fill domains and racks in order.
func (g GPU) Group(first, n, stride int) Group {
	return Group{
		GPUs:    n,
		Domains: blocksSpanned(first, n, stride, g.Domain()),
		Racks:   blocksSpanned(first, n, stride, g.GPUsPerRack),
	}
}

// blocksSpanned counts the blocks of size ranks that a strided set touches.
// Size 0 is one endless block.
func blocksSpanned(first, n, stride, size int) int {
	switch {
	case size == 0 || n <= 1:
		return 1
	case stride >= size:
		return n
	default: // a shorter stride cannot skip a block
		return (first+(n-1)*stride)/size - first/size + 1
	}
}
