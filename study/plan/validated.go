package plan

import (
	"context"
	"slices"
	"strings"

	"moesim/sim"
)

// validatedBudget bounds the short runs that find the cheapest validated design.
const validatedBudget = 24

// Covered reports whether measured runs are like a result in all but their arrivals, as nearly all were closed loops.
func Covered(r *sim.Result) bool { return r != nil && covered(r.Trust.Unvalidated) }

func covered(lacks []string) bool {
	return !slices.ContainsFunc(lacks, func(lack string) bool { return !strings.HasSuffix(lack, " arrivals") })
}

// findValidated returns the cheapest aggregated design that measured runs cover, or nil.
func (p *planner) findValidated(ctx context.Context) (*Candidate, error) {
	const usualShare = 0.6 // of the requests at its ceiling, that a replica has in flight
	seen := map[choice]bool{}
	specs := slices.DeleteFunc(slices.Clone(p.specs), func(s *replicaSpec) bool {
		if seen[s.choice] || s.role != sim.Aggregated || s.ceiling(p.slo) == 0 || s.layout.PP*s.layout.DCP > 1 || s.layout.Overlap || s.balanced() {
			return true
		}
		seen[s.choice] = true
		c, at := s.base.Config, s.best(p.slo)
		c.Serve, c.Workload, c.Pools = s.side, p.traffic.typical(&c.Workload), p.pools
		inFlight := usualShare * at.requests
		if p.traffic.rate > 0 {
			inFlight = min(inFlight, p.traffic.rate*at.latency*s.tokens)
		}
		lacks, err := c.Unvalidated(inFlight, p.traffic.cached/p.traffic.input)
		return err != nil || !covered(lacks)
	})
	further, err := p.sibling().boundAll(ctx, p.furtherLimits(specs))
	if err != nil {
		return nil, err
	}
	specs = append(specs, further...)
	s := p.newSearch(specs, p.slo, category{1, fair, anyDesign})
	s.demand = p.main.demand
	for i, e := range s.brackets { // what is known need not be found again
		if at := slices.IndexFunc(p.main.brackets, func(old *bracket) bool { return old.replicaSpec == e.replicaSpec }); at >= 0 {
			s.brackets[i] = new(*p.main.brackets[at])
		}
	}
	d, err := s.cheapest(ctx, validatedBudget)
	if d == nil {
		return nil, err
	}
	return p.glance(ctx, *d)
}
