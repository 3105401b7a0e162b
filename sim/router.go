package sim

import (
	"moesim/engine"
	"moesim/sim/internal/scheduler"
)

// Prefix-aware routing follows a prefix only to a target whose load is within
// this much of the least.
const (
	affinityRatio = 1.25
	affinitySlack = 4
)

// A target is somewhere that a request can be sent: one DP rank's scheduler.
type target struct {
	replica   *replica
	lane      *lane
	dpRank    int
	scheduler *scheduler.Scheduler

	requests, tokens int64 // unfinished, and their prompts' length
	lastPicked       int64
}

// A router spreads requests over a side's targets. It keeps them in a
// tournament, so that finding the least loaded of n takes log n.
type router struct {
	policy  engine.Router
	targets []target
	ranking []rank // leaves for the targets from len(targets) on; each node holds the better child
	picks   int64
}

// rank orders targets: by load, then by who was picked longest ago.
type rank struct {
	load, lastPicked int64
	target           int32
}

func (a rank) before(b rank) bool {
	return a.load < b.load || a.load == b.load && a.lastPicked < b.lastPicked
}

// downLoad puts the targets of a replica that is down behind all others.
const downLoad = 1 << 60

// newRouter orders targets so that neighbours are in different replicas.
func newRouter(policy engine.Router, replicas []*replica) *router {
	r := &router{policy: policy}
	for lane := range replicas[0].lanes {
		for dp := range replicas[0].memories {
			for _, rep := range replicas {
				l := &rep.lanes[lane]
				r.targets = append(r.targets, target{replica: rep, lane: l, dpRank: dp, scheduler: l.schedulers[dp], lastPicked: r.picks})
				r.picks++
			}
		}
	}
	r.ranking = make([]rank, 2*len(r.targets))
	r.refresh()
	return r
}

// refresh ranks every target again, after a replica has gone down or come back.
func (r *router) refresh() {
	n := len(r.targets)
	for i := range n {
		r.ranking[n+i] = r.rankOf(int32(i))
	}
	for node := n - 1; node > 0; node-- {
		r.replay(node)
	}
}

func (r *router) rankOf(i int32) rank {
	t := &r.targets[i]
	var load int64
	switch r.policy {
	case engine.RoundRobin:
	case engine.LeastTokens:
		load = t.tokens
	default:
		load = t.requests
	}
	if t.replica.down > 0 {
		load += downLoad
	}
	return rank{load, t.lastPicked, i}
}

func (r *router) replay(node int) {
	winner := r.ranking[2*node]
	if other := r.ranking[2*node+1]; other.before(winner) {
		winner = other
	}
	r.ranking[node] = winner
}

// assign picks a target for a request and counts the request there.
func (r *router) assign(req *scheduler.Request) *target {
	best := r.ranking[1]
	if r.policy == engine.PrefixAware && len(req.Prefix.Hashes) > 0 {
		best = r.longestPrefix(req, best)
	}
	req.Target = best.target
	t := &r.targets[best.target]
	t.lastPicked = r.picks
	r.picks++
	r.count(req, +1)
	return t
}

func (r *router) longestPrefix(req *scheduler.Request, least rank) rank {
	best, longest := least, -1
	limit := affinityRatio*float64(least.load) + affinitySlack
	for _, candidate := range r.ranking[len(r.targets):] {
		if float64(candidate.load) > limit {
			continue
		}
		cached := r.targets[candidate.target].scheduler.Memory().Match(&req.Request)
		if cached > longest || cached == longest && candidate.before(best) {
			best, longest = candidate, cached
		}
	}
	return best
}

// count adds a request to its target's load, or with -1 takes it off.
func (r *router) count(req *scheduler.Request, sign int64) {
	t := &r.targets[req.Target]
	t.requests += sign
	t.tokens += sign * int64(req.Input)
	node := len(r.targets) + int(req.Target)
	r.ranking[node] = r.rankOf(req.Target)
	for node /= 2; node > 0; node /= 2 {
		r.replay(node)
	}
}
