package plan

import (
	"context"
	"slices"

	"moesim/internal/collective"
)

// simplifyExperts tries the pick for a given load with an all-gather and without EPLB, which need
// no further library and no warm-up. If it still carries the load, that takes its place.
func (p *planner) simplifyExperts(ctx context.Context) error {
	if len(p.confirmed) == 0 || p.traffic.rate == 0 {
		return nil
	}
	d := slices.MinFunc(p.confirmed, p.compare).design
	if !d.tunesExperts() {
		return nil
	}
	for _, g := range d.groups() {
		plain := g.plain()
		specs, err := p.boundAll(ctx, slices.Concat(addRole(nil, plain, g.role, false), addRole(nil, plain, g.role, true)))
		at := slices.IndexFunc(specs, func(s *replicaSpec) bool { return s.limits == g.limits })
		if at < 0 || err != nil {
			return err
		}
		g.bracket = newBracket(specs[at], p.slo)
		g.low = p.demand() / float64(g.replicas)
	}
	if d.tunesExperts() || d.capacity(ceilingOf)*firstDrop < p.demand() {
		return nil
	}
	return p.confirmAll(ctx, []design{d}, p.challenge(p.provenCost(p.demand())))
}

// tunesExperts reports whether the search has given a design EPLB, or a backend other than an all-gather.
func (d *design) tunesExperts() bool {
	return slices.ContainsFunc(d.groups(), func(g *group) bool {
		return g.balanced() || g.layout.WholeExperts() && g.layout.AllToAll != collective.AllGather && !g.fixes("layout.all2all")
	})
}

// plain returns a choice with an all-gather, and with its experts placed as the scenario has them, as far as that is allowed.
func (c choice) plain() choice {
	plain := c.choices(c.layout)[0]
	plain.drafts = c.drafts
	if slices.Contains(c.backends(c.layout), collective.AllGather) {
		plain.layout.AllToAll = collective.AllGather
	}
	return plain
}

// simplifyCaching tries the pick with the other routers, and without its host tier. One that costs no more takes its place, if it asks for less.
func (p *planner) simplifyCaching(ctx context.Context) error {
	choices := p.cachings()[1:]
	if len(p.confirmed) == 0 || len(choices) == 0 {
		return nil
	}
	best := slices.MinFunc(p.confirmed, p.compare)
	tried := []settings{best.design.settings()}
	for _, other := range choices {
		d := best.design
		d.caching = other
		if best.HighestRate != nil {
			d.rate = best.HighestRate.Mean
		}
		chosen := d.settings()
		if slices.ContainsFunc(tried, func(old settings) bool { return slices.Equal(old, chosen) }) {
			continue
		}
		tried = append(tried, chosen)
		before := len(p.confirmed)
		err := p.confirmAll(ctx, []design{d}, p.challenge(p.provenCost(p.demand())))
		if err != nil || len(p.confirmed) > before && p.traffic.rate > 0 { // the rest ask for more
			return err
		}
	}
	return nil
}
