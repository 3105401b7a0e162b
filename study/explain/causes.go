package explain

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"

	"moesim/sim"
)

// A Cause is something that holds a deployment back. Its ratios are of the same
// requests without it over those with it.
type Cause struct {
	Name string `json:"cause"`
	Ratios
	// Ranks and Experts are those behind it, worst first, where it has any.
	Ranks   []int                  `json:"ranks,omitempty"`
	Experts []sim.OverloadedExpert `json:"experts,omitempty"`

	Resource sim.Resource `json:"-"`
	weight   float64
}

// namedCulprits is how many ranks and experts a cause names.
const namedCulprits = 3

// pairs are the runs that set a deployment beside itself without each cause.
type pairs struct {
	config  sim.Config
	brief   bool
	full    *sim.Result
	with    *sim.Result   // full, or a briefer run of it
	without []*sim.Result // for each cause; nil if it does not arise
}

func newPairs(c sim.Config, full *sim.Result) *pairs {
	p := &pairs{full: full, without: make([]*sim.Result, len(sim.Causes()))}
	p.config, p.brief = c.Briefly(full)
	if !p.brief {
		p.with = full
	}
	return p
}

func (p *pairs) jobs() (jobs []job) {
	add := func(c sim.Config, into **sim.Result) {
		jobs = append(jobs, func(ctx context.Context) (err error) {
			*into, err = sim.Run(ctx, c)
			return err
		})
	}
	if p.with == nil {
		add(p.config, &p.with)
	}
	for i, cause := range sim.Causes() {
		if ideal, arises := p.config.Without(cause); arises && p.binds(cause) {
			add(ideal, &p.without[i])
		}
	}
	return jobs
}

// binds reports whether lifting one of the scheduler's limits could change anything.
func (p *pairs) binds(cause sim.Resource) bool {
	r, oneSide := p.full, len(p.full.Sides) == 1
	switch cause {
	case sim.KVSpace:
		const nearlyFull = 0.9
		reuses := r.Cache.RecomputedTokens > 0
		return !oneSide || r.Limit.KVStalled > 0 || r.Requests.Rejected > 0 || r.Sides[0].PeakKVUse > nearlyFull || reuses
	case sim.BatchLimit:
		return r.Limit.SlotsStalled > 0
	case sim.TokenBudget:
		return r.Limit.BudgetStalled > 0 || r.Requests.Rejected > r.Requests.TooLong
	}
	return true
}

// causes returns those that every deployment is tested for, and any others that arose.
func (p *pairs) causes() (causes []Cause) {
	occasional := []sim.Resource{sim.BatchLimit, sim.TokenBudget, sim.Rebalancing, sim.Outage}
	for i, resource := range sim.Causes() {
		c := Cause{Name: causeName(resource), Resource: resource, Ratios: unchanged, weight: 1}
		without := p.without[i]
		if without == nil && slices.Contains(occasional, resource) {
			continue
		}
		with := p.with
		if resource == sim.Skew { // uniform routing needs no EPLB, whose moves are a cause of their own
			with = cmp.Or(p.without[slices.Index(sim.Causes(), sim.Rebalancing)], with)
		}
		if without != nil {
			c.measure(&p.config, without, with, p.full)
			c.blame(&p.config, p.full)
		}
		causes = append(causes, c)
	}
	slices.SortStableFunc(causes, func(a, b Cause) int { return cmp.Compare(b.weight, a.weight) })
	return causes
}

func causeName(r sim.Resource) string {
	if r == sim.Skew {
		return "expert_skew"
	}
	return strings.ReplaceAll(string(r), "-", "_")
}

func (c *Cause) measure(config *sim.Config, without, with, full *sim.Result) {
	c.Ratios = ratiosOf(without, with)
	if c.Resource == sim.PrefillInterference { // prompts must still be computed somewhere
		c.Ratios = Ratios{Throughput: 1, TPOTP99: c.TPOTP99, TTFTP99: 1, Gain: math.Cbrt(1 / c.TPOTP99)}
	}
	c.weight = config.Weight(c.Resource, c.Gain, full)
	if with.Requests.Lost()-without.Requests.Lost() > sim.TailShare { // no ratio shows a request that is never answered
		c.weight = math.Inf(1)
	}
}

// blame names the ranks and experts behind a cause.
func (c *Cause) blame(config *sim.Config, r *sim.Result) {
	switch c.Resource {
	case sim.SlowRank, sim.Links, sim.Outage:
		c.Ranks = config.FaultyRanks(c.Resource)
	case sim.Skew:
		for _, e := range r.Skew.OverloadedExperts {
			if e.Cost > 0 && len(c.Experts) < namedCulprits {
				c.Experts = append(c.Experts, e)
			}
		}
		for _, e := range c.Experts {
			if !slices.Contains(c.Ranks, e.Rank) {
				c.Ranks = append(c.Ranks, e.Rank)
			}
		}
	}
}
