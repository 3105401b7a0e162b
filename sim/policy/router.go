package policy

import "time"

// A Router chooses the DP rank for each request, among all the replicas of one role.
type Router interface {
	// Route returns an index into ranks. The rank must be Up, unless none is.
	Route(r Request, ranks Ranks) int
}

// A Bookkeeper is a [Router] that hears when each request is done with the rank that it chose.
type Bookkeeper interface {
	Router
	Left(r Request, rank int)
}

// Ranks are the places to which a request can be sent. A DP rank of a pipeline
// appears once for each of its micro-batches.
type Ranks interface {
	Len() int
	At(i int) Rank
	// CachedTokens returns how much of the prompt that is being routed a rank's prefix cache
	// held cache.report_delay ago, and CachedByTier the same by the nearest tier that held each part.
	CachedTokens(i int) int
	CachedByTier(i int) Cached
	// Work returns the router's own books on a rank, which it keeps from the first call on.
	Work(i int) Work
	// Least returns the rank that is up and has the least of a load, or among
	// equals the one that was chosen longest ago. It takes logarithmic time.
	Least(Load) int
	// Reported returns a rank's counts as it last published them, which it does every 100 ms.
	Reported(i int) Report
}

// Cached counts prompt tokens by tier.
type Cached struct{ GPU, Host, Disk int }

// Work is what the unfinished requests that were sent to a rank ask of it.
type Work struct {
	PrefillTokens int // of those whose prompts are not done, less the [Cached.Credit] that each had
	KVTokens      int // of their prompts and the one that is being routed; what they share counts once
}

// A Report is the requests that a rank had at some time.
type Report struct {
	At               time.Duration
	Waiting, Running int
	KVUse            float64
}

// A Rank is the state of one DP rank.
type Rank struct {
	Replica, DPRank int
	Up              bool  // it is neither starting, draining nor in an outage
	Requests        int64 // sent to it and not finished
	PromptTokens    int64 // of those requests
	LastChosen      int64 // rises with every request that is routed
	KVUse           float64
}

// A Load is a measure by which [Ranks.Least] orders ranks.
type Load int

// The loads.
const (
	NoLoad          Load = iota // every rank is equal, which gives round-robin
	Requests                    // [Rank.Requests]
	PromptTokens                // [Rank.PromptTokens]
	ReplicaRequests             // [Rank.Requests] summed over a replica, whose first rank stands for it
)

// LeastLoaded sends each request to the rank with the least of a load.
type LeastLoaded struct{ By Load }

// Route implements [Router].
func (l LeastLoaded) Route(_ Request, ranks Ranks) int { return ranks.Least(l.By) }

// PrefixAware sends each request to the rank that has most of its prompt cached,
// among those that are not much busier than the least busy.
type PrefixAware struct{}

// A rank is too busy beyond this ratio to the least load, plus a slack that lets
// nearly idle ranks keep their prefixes. SGLang's cache_aware router has a rule of
// this form, with 1.5 and 64 for whole workers; these are ours, and are tighter
// because DP ranks step together, so that the busiest one sets the pace of all.
const (
	affinityRatio = 1.25
	affinitySlack = 4
)

// Route implements [Router].
func (PrefixAware) Route(_ Request, ranks Ranks) int {
	choice := ranks.Least(Requests)
	best, longest := ranks.At(choice), ranks.CachedTokens(choice)
	limit, up := affinityRatio*float64(best.Requests)+affinitySlack, best.Up
	for i := range ranks.Len() {
		rank := ranks.At(i)
		if rank.Up != up || float64(rank.Requests) > limit {
			continue
		}
		cached := ranks.CachedTokens(i)
		lighter := rank.Requests < best.Requests || rank.Requests == best.Requests && rank.LastChosen < best.LastChosen
		if cached > longest || cached == longest && lighter {
			choice, best, longest = i, rank, cached
		}
	}
	return choice
}
