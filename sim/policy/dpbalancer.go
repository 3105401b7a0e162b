package policy

import (
	"math"
	"time"

	"moesim/internal/splitmix"
)

// DPBalancer is how vLLM spreads requests over the DP ranks of a replica
// (v1/engine/core_client.py). An API server picks the least of 4 x waiting + running.
// It goes by the ranks' last [Report], and until the next one guesses that
// every other server does as it does. Before that, the replica with the fewest requests is chosen.
type DPBalancer struct {
	// APIServers is how many each replica has, at least 1.
	APIServers int

	replicas map[int]*balancedReplica
	known    int // ranks that have been sorted into replicas
}

// waitingWeight is how many running requests a waiting one counts for.
const waitingWeight = 4

type balancedReplica struct {
	ranks   []int
	servers []apiServer
}

// An apiServer has its own score for each rank of its replica.
type apiServer struct {
	scores   []int
	reported time.Duration // the time of the report that they began from
}

// Route implements [Router].
func (b *DPBalancer) Route(r Request, ranks Ranks) int {
	b.learn(ranks)
	replica := b.replicas[ranks.At(ranks.Least(ReplicaRequests)).Replica]
	// The servers share a socket, and any of them may accept a connection.
	seed := uint64(r.ID)
	index := int(splitmix.Next(&seed) % uint64(len(replica.servers)))
	server, n := &replica.servers[index], len(replica.ranks)
	server.refresh(replica.ranks, ranks)
	choice, least := 0, math.MaxInt
	for i := range n { // each server starts its search elsewhere, so that they break ties differently
		at := (n*index/len(replica.servers) + i) % n
		if server.scores[at] < least && ranks.At(replica.ranks[at]).Up {
			choice, least = at, server.scores[at]
		}
	}
	if least == math.MaxInt { // no rank is up
		return ranks.Least(Requests)
	}
	server.scores[choice] += waitingWeight * len(replica.servers)
	return replica.ranks[choice]
}

// learn sorts new ranks into their replicas.
func (b *DPBalancer) learn(ranks Ranks) {
	if b.replicas == nil {
		b.replicas = map[int]*balancedReplica{}
	}
	for ; b.known < ranks.Len(); b.known++ {
		index := ranks.At(b.known).Replica
		if b.replicas[index] == nil {
			b.replicas[index] = &balancedReplica{servers: make([]apiServer, max(b.APIServers, 1))}
		}
		b.replicas[index].ranks = append(b.replicas[index].ranks, b.known)
	}
}

// refresh drops a server's guesses if a new report has come.
func (s *apiServer) refresh(own []int, ranks Ranks) {
	at := ranks.Reported(own[0]).At
	if s.scores != nil && at == s.reported {
		return
	}
	s.scores, s.reported = s.scores[:0], at
	for _, i := range own {
		report := ranks.Reported(i)
		s.scores = append(s.scores, waitingWeight*report.Waiting+report.Running)
	}
}
