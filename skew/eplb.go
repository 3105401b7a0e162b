package skew

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"moesim/internal/order"
)

// Balance returns the placement that DeepSeek's expert-parallel load balancer
// (github.com/deepseek-ai/EPLB) chooses for loads given as [layer][expert].
// There must be a slot for every expert.
//
// The hierarchical policy keeps each group of consecutive experts, and its
// copies, within one node. It applies when nodes divides groups and ranks, and
// groups and ranks are of equal sizes. Otherwise the global policy does, which is
// the same with one group and one node.
func Balance(loads [][]float64, slots, ranks, groups, nodes int) *Placement {
	experts := 0
	if len(loads) > 0 {
		experts = len(loads[0])
	}
	if slots < experts {
		panic("skew: fewer slots than experts")
	}
	if groups < 1 || nodes < 1 || groups%nodes != 0 || ranks%nodes != 0 || experts%groups != 0 || slots%ranks != 0 {
		groups, nodes = 1, 1
	}
	rows := make([][]int32, len(loads))
	for layer, load := range loads {
		rows[layer] = balanceLayer(load, slots, ranks, groups, nodes)
	}
	return newPlacement(rows, experts, slots, ranks)
}

func balanceLayer(load []float64, slots, ranks, groups, nodes int) []int32 {
	size := len(load) / groups
	groupLoads := make([]float64, groups)
	for g := range groupLoads {
		groupLoads[g] = floats.Sum(load[g*size:][:size])
	}
	row := make([]int32, 0, slots)
	for nodeGroups := range slices.Chunk(pack(groupLoads, nodes), groups/nodes) {
		experts := make([]int32, 0, slots/nodes)
		for _, g := range nodeGroups {
			for e := range size {
				experts = append(experts, int32(g*size+e))
			}
		}
		copies, weights := replicate(experts, load, slots/nodes)
		for _, i := range pack(weights, ranks/nodes) {
			row = append(row, copies[i])
		}
	}
	return row
}

// replicate fills slots with one copy of each expert, and then again and again
// with the expert that has the most load a copy. It returns each slot's expert and load.
func replicate(experts []int32, load []float64, slots int) ([]int32, []float64) {
	n := len(experts)
	copies, weights := make([]float64, n), make([]float64, n, slots)
	for i, e := range experts {
		copies[i], weights[i] = 1, load[e]
	}
	spares := make([]int, slots-n)
	for s := range spares {
		i := floats.MaxIdx(weights)
		copies[i]++
		weights[i] = load[experts[i]] / copies[i]
		spares[s] = i
	}
	for _, i := range spares {
		experts, weights = append(experts, experts[i]), append(weights, weights[i])
	}
	return experts, weights
}

// pack puts items, heaviest first, each into the lightest bin that has room, with
// bins sized as firstSlots has them. It returns the items by bin, in order of arrival.
func pack(weights []float64, bins int) []int {
	packed := make([]int, len(weights))
	if len(weights) <= bins {
		for i := range packed {
			packed[i] = i
		}
		return packed
	}
	first := firstSlots(len(weights), bins)
	next := slices.Clone(first)
	binLoads := make([]float64, bins)
	for _, item := range order.Descending(weights) {
		bin := floats.MinIdx(binLoads)
		packed[next[bin]] = item
		binLoads[bin] += weights[item]
		next[bin]++
		if next[bin] == first[bin+1] {
			binLoads[bin] = math.Inf(1)
		}
	}
	return packed
}
