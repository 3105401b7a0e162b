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

// nearlyCovered is [Covered], but for the load on a replica too.
func nearlyCovered(r *sim.Result) bool {
	return covered(slices.DeleteFunc(slices.Clone(r.Trust.Unvalidated), func(lack string) bool { return strings.HasPrefix(lack, "a load of ") }))
}

// coveredTrials returns the plain choices of aggregated layouts that measured runs are likely to cover.
// Those runs had small replicas, so it goes on to larger ones only while it finds any.
func (p *planner) coveredTrials() (trials []trial) {
	const usualShare = 0.6 // of the requests at its ceiling, that a replica has in flight
	type class struct {
		*platform
		name string
	}
	seen, largest := map[class]bool{}, map[*platform]int{}
	for _, s := range slices.SortedStableFunc(slices.Values(p.specs), func(a, b *replicaSpec) int { return a.gpus - b.gpus }) {
		plain := s.role == sim.Aggregated && s.layout.PP*s.layout.DCP == 1
		if !plain || seen[class{s.platform, s.name}] || s.gpus > 2*max(largest[s.platform], s.gpu().GPUsPerNode) {
			continue
		}
		seen[class{s.platform, s.name}] = true
		at := s.best(p.slo)
		inFlight := max(usualShare*at.requests, 1)
		if p.traffic.rate > 0 {
			inFlight = min(inFlight, p.traffic.rate*at.latency*s.tokens)
		}
		for _, one := range s.choices(s.layout) {
			c := s.base.Config
			c.Serve, c.Workload, c.Pools = one.sideFor(s.role), p.traffic.typical(&c.Workload), p.pools
			if one.balance.EPLB == sim.PeriodicEPLB || !one.allows(&c.Serve, nil, s.role) {
				continue
			}
			lacks, err := c.Unvalidated(inFlight, p.traffic.cached/p.traffic.input)
			if err == nil && covered(lacks) {
				trials, largest[s.platform] = addRole(trials, one, s.role, false), s.gpus
			}
		}
	}
	return trials
}

// findValidated returns the cheapest aggregated design that measured runs cover, or nil.
func (p *planner) findValidated(ctx context.Context) (*Candidate, error) {
	specs, err := p.sibling().boundAll(ctx, p.coveredTrials())
	if err != nil {
		return nil, err
	}
	further, err := p.sibling().boundAll(ctx, p.furtherLimits(specs))
	if err != nil {
		return nil, err
	}
	specs = append(specs, further...)
	s := p.newSearch(specs, p.slo, category{1, fair, anyDesign})
	s.demand = p.main.demand
	d, err := s.cheapest(ctx, validatedBudget)
	if d == nil {
		return nil, err
	}
	return p.glance(ctx, *d)
}
