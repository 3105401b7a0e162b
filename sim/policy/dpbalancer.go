package policy

import (
	"math"

	"moesim/internal/splitmix"
)

// DPBalancer is how vLLM spreads requests over the DP ranks of a replica
// (v1/engine/core_client.py). An API server picks the rank with the least score.
// It goes by the ranks' last [Report], and until the next one guesses that
// every other server does as it does. Before that, the replica with the fewest requests is chosen.
type DPBalancer struct {
	// APIServers is how many each replica has, at least 1.
	APIServers int
	// CountsOwn chooses the score of newer versions, in which a server also goes by its own
	// unfinished requests. The older one is 4 x waiting + running, by which all servers pick the same rank.
	CountsOwn bool

	replicas map[int]*balancedReplica
	seats    []seat // of each rank
}

// A seat is a rank's place in its replica.
type seat struct {
	replica *balancedReplica
	index   int
}

type balancedReplica struct {
	ranks   []int
	servers []apiServer
}

// An apiServer has its own view of each rank of its replica.
type apiServer struct {
	reports []Report // with its guesses since
	own     []int    // the unfinished requests that it sent
	first   int      // the rank that wins a tie
}

// Route implements [Router].
func (b *DPBalancer) Route(r Request, ranks Ranks) int {
	b.learn(ranks)
	replica := b.replicas[ranks.At(ranks.Least(ReplicaRequests)).Replica]
	server, n := replica.serverOf(r), len(replica.ranks)
	if server.reports == nil || server.reports[0].At != ranks.Reported(replica.ranks[0]).At {
		server.reports = server.reports[:0]
		for _, i := range replica.ranks {
			server.reports = append(server.reports, ranks.Reported(i))
		}
	}
	choice, least := -1, math.Inf(1)
	for i := range n {
		at := server.first + i
		if at >= n {
			at -= n
		}
		if score := b.score(server.reports[at], server.own[at]); score < least && ranks.At(replica.ranks[at]).Up {
			choice, least = replica.ranks[at], score
		}
	}
	if choice < 0 { // none of its ranks is up
		choice = ranks.Least(Requests)
	}
	seat := b.seats[choice]
	seat.replica.serverOf(r).own[seat.index]++
	if seat.replica == replica {
		server.reports[seat.index].Waiting += len(replica.servers)
	}
	if b.CountsOwn {
		server.first = (server.first + 1) % n
	}
	return choice
}

// score has vLLM's constants.
func (b *DPBalancer) score(r Report, own int) float64 {
	if !b.CountsOwn {
		return float64(4*r.Waiting + r.Running)
	}
	score := float64(max(b.APIServers*own, r.Waiting+r.Running))
	if r.KVUse > 0.5 {
		score += 6 * float64(r.Waiting) * (r.KVUse - 0.5)
	}
	return score
}

// Left implements [Bookkeeper].
func (b *DPBalancer) Left(r Request, rank int) {
	seat := b.seats[rank]
	seat.replica.serverOf(r).own[seat.index]--
}

// serverOf picks one at random: the servers share a socket, and any of them may accept a connection.
func (r *balancedReplica) serverOf(request Request) *apiServer {
	seed := uint64(request.ID)
	return &r.servers[splitmix.Next(&seed)%uint64(len(r.servers))]
}

// learn sorts new ranks into their replicas. Each server starts its search elsewhere, so that they break ties differently.
func (b *DPBalancer) learn(ranks Ranks) {
	if b.replicas == nil {
		b.replicas = map[int]*balancedReplica{}
	}
	for rank := len(b.seats); rank < ranks.Len(); rank++ {
		index := ranks.At(rank).Replica
		if b.replicas[index] == nil {
			b.replicas[index] = &balancedReplica{servers: make([]apiServer, max(b.APIServers, 1))}
		}
		replica := b.replicas[index]
		b.seats = append(b.seats, seat{replica, len(replica.ranks)})
		replica.ranks = append(replica.ranks, rank)
		for i := range replica.servers {
			s := &replica.servers[i]
			s.own, s.reports, s.first = append(s.own, 0), nil, len(replica.ranks)*i/len(replica.servers)
		}
	}
}
