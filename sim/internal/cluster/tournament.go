package cluster

import (
	"math"

	"moesim/sim/policy"
)

// A tournament finds the least loaded of n targets, and keeps up with each change in log n steps.
type tournament struct {
	load  policy.Load
	nodes []standing // a leaf for each target in the second half; every other node holds the better of its two children
}

// A standing orders targets: by load, then by which was chosen longest ago.
type standing struct {
	load, lastChosen int64
	target           int32
}

func (a standing) before(b standing) bool {
	return a.load < b.load || a.load == b.load && a.lastChosen < b.lastChosen
}

// These put a replica in an outage behind all that are up, and one that is not serving behind that.
const (
	downLoad    = 1 << 60
	stoppedLoad = 1 << 61
)

func newTournament(load policy.Load, targets []target) tournament {
	n := len(targets)
	t := tournament{load, make([]standing, 2*n)}
	for i := range targets {
		t.nodes[n+i] = t.standingOf(&targets[i], int32(i))
	}
	for node := n - 1; node > 0; node-- {
		t.replay(node)
	}
	return t
}

func (t *tournament) winner() int { return int(t.nodes[1].target) }

func (t *tournament) standingOf(target *target, index int32) standing {
	load, lastChosen := int64(0), target.lastChosen
	switch t.load {
	case policy.Requests:
		load = target.requests
	case policy.PromptTokens:
		load = target.tokens
	case policy.ReplicaRequests:
		load, lastChosen = target.replica.requests, target.replica.lastChosen
		if index != target.replica.targets[0] {
			return standing{load: math.MaxInt64}
		}
	}
	switch {
	case !target.inService():
		load += stoppedLoad
	case target.replica.down:
		load += downLoad
	}
	return standing{load, lastChosen, index}
}

func (t *tournament) update(targets []target, index int32) {
	if t.load == policy.ReplicaRequests {
		index = targets[index].replica.targets[0]
	}
	node := len(t.nodes)/2 + int(index)
	t.nodes[node] = t.standingOf(&targets[index], index)
	for node /= 2; node > 0; node /= 2 {
		t.replay(node)
	}
}

func (t *tournament) replay(node int) {
	winner := t.nodes[2*node]
	if other := t.nodes[2*node+1]; other.before(winner) {
		winner = other
	}
	t.nodes[node] = winner
}
