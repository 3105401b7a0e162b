package sim

import (
	"slices"
	"time"

	"moesim/internal/metrics"
	"moesim/sim/internal/cluster"
	"moesim/sim/internal/scheduler"
	"moesim/units"
)

// The books are the accounts of ranks, experts and sides over the measuring
// window. They are read when it closes, as the run may go on after that.
type books struct {
	opened   time.Duration
	paid     map[*cluster.Replica]time.Duration // each replica's lifetime by then
	released map[*cluster.Replica]time.Duration // and the part of it that a resize had given back
	closed   bool

	ranks []Rank
	sides []sideBook
	skew  *SkewResult
}

// A sideBook is what a side's replicas did, added up.
type sideBook struct {
	*side
	cluster.Usage // its FrontEnd and Stalled are left out, for the shares below
	run           *cluster.Role
	path          metrics.Path
	replicas      float64 // the mean number
	// worstReplica has the greatest share of any replica's steps that slow GPUs take, and links.
	worstReplica map[Resource]float64

	replicaTime, down, frontEnd units.Micros
	stalled                     [scheduler.Stalls]units.Micros // of each replica's average queue
}

// scheduleWindow prepares for the kind of window that the run has.
func (s *simulation) scheduleWindow() {
	if s.Measure.Steady && s.sessionRun == nil {
		s.steady = newSteadyState(s)
	}
	if from := s.Measure.From.Std(); from > 0 {
		s.cluster.At(from, s.openAccounts)
	}
	if until := s.Measure.Until.Std(); until > 0 {
		s.cluster.At(until, s.closeAccounts)
	}
}

// openAccounts forgets the steps so far.
func (s *simulation) openAccounts() {
	s.cluster.CatchUp()
	s.books.opened, s.books.paid = s.now(), map[*cluster.Replica]time.Duration{}
	s.books.released = map[*cluster.Replica]time.Duration{}
	for _, role := range s.cluster.Roles {
		for _, r := range role.Replicas {
			r.Forward.Restart()
			r.Usage, s.books.paid[r] = cluster.Usage{}, r.Lifetime()
			s.books.released[r] = r.Released()
		}
		if role.Experts != nil {
			role.Experts.Loads.Clear()
		}
	}
}

// closeAccounts reads the accounts, unless that has been done.
func (s *simulation) closeAccounts() {
	s.cluster.CatchUp()
	b := &s.books
	if b.closed || s.probing {
		return
	}
	b.closed = true
	for i, role := range s.cluster.Roles {
		book := sideBook{side: s.sides[i], run: role, replicas: float64(role.Plan.Replicas), worstReplica: map[Resource]float64{}}
		var released units.Micros
		for _, r := range role.Replicas {
			r.Forward.Settle()
			lived := units.ToMicros(r.Lifetime() - b.paid[r])
			book.add(r, lived)
			released += units.ToMicros(r.Released() - b.released[r])
			ranks := ranksOf(r, b.opened, lived)
			for _, rank := range ranks {
				book.down += lived * units.Micros(rank.Time.Down) / units.Micros(len(ranks))
			}
			b.ranks = append(b.ranks, ranks...)
		}
		if span := s.now() - b.opened; span > 0 && (s.scales() || released > 0) {
			book.replicas = float64((book.replicaTime - released) / units.ToMicros(span))
		}
		b.sides = append(b.sides, book)
	}
	slices.SortFunc(b.ranks, func(a, b Rank) int { return a.Rank - b.Rank })
	if s.popularity != nil && !s.SkipSkew {
		path := &b.sides[0].path
		b.skew = s.skewResult(float64(max(path.Skew, 0) / max(path.Total(), 1e-9)))
	}
}

func (b *sideBook) add(r *cluster.Replica, lived units.Micros) {
	u := &r.Usage
	path := &r.Forward.Path
	b.path.Add(path, 1)
	for cause, t := range map[Resource]units.Micros{SlowRank: path.SlowRank, Links: path.Links} {
		b.worstReplica[cause] = max(b.worstReplica[cause], float64(t/max(path.Total(), 1e-9)))
	}
	b.replicaTime, b.frontEnd = b.replicaTime+lived, b.frontEnd+units.ToMicros(u.FrontEnd)
	b.Steps, b.Tokens = b.Steps+u.Steps, b.Tokens+u.Tokens
	b.Decodes, b.Context = b.Decodes+u.Decodes, b.Context+u.Context
	b.PeakBlocks = max(b.PeakBlocks, u.PeakBlocks)
	for stall, t := range u.Stalled {
		b.stalled[stall] += units.ToMicros(t) / units.Micros(b.Plan.DP*b.Plan.PP)
	}
}

// share returns a time that is summed over replicas as a part of all their time.
func (b *sideBook) share(t units.Micros) float64 { return min(float64(t/max(b.replicaTime, 1e-3)), 1) }

// gpus returns the mean number that were paid for.
func (b *sideBook) gpus() float64 { return b.replicas * float64(b.Plan.ReplicaGPUs()) }

func ranksOf(r *cluster.Replica, opened time.Duration, lived units.Micros) []Rank {
	var layerSteps float64
	accounts := r.Forward.Accounts()
	for _, gpu := range accounts {
		layerSteps += gpu.Last
	}
	ranks, role := make([]Rank, len(accounts)), r.Role()
	for i, gpu := range accounts {
		shares := gpu.Time.Shares(gpu.Busy, units.ToMicros(r.Downtime(i, opened)), lived)
		ranks[i] = Rank{
			Rank: r.FirstGPU + i, Replica: r.Index, Role: Role(role.Name), FFN: isFFN(role.Plan.Layout, i), Assignments: gpu.Assignments,
			IdleFraction: shares.Wait + shares.NoWork, StragglerShare: gpu.Last / max(layerSteps, 1), Time: shares,
		}
	}
	return ranks
}
