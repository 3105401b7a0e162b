package plan

import (
	"slices"

	"moesim/engine"
	"moesim/sim"
	"moesim/units"
)

// hostShare is the part of its host's memory that a KV tier takes, leaving the rest to the engine and the page cache.
const hostShare = 0.7

// A caching is how a deployment keeps prefixes within reach. The zero value is as the scenario has it.
type caching struct {
	router engine.Router
	host   bool
}

// cachings returns the choices for the traffic, beginning with the one that keeps most, and then from the simplest up.
func (p *planner) cachings() []caching {
	// Any router finds a few prefixes on every rank, and they fit in any cache.
	const fewPrefixes, worthKeeping = 8, 0.05
	t, pf := p.traffic, p.platforms[0]
	if t.prefixes <= fewPrefixes || t.cached < worthKeeping*t.input {
		return []caching{{}}
	}
	best := caching{host: !pf.fixes("cache")}
	if pf.fixes("engine.request_router") {
		return slices.Compact([]caching{best, {}})
	}
	best.router = engine.PrefixAware
	choices := []caching{best, {}, {router: best.router}}
	if t.perSession > 0 && best.host {
		choices = append(choices, caching{host: true})
	}
	return slices.Compact(choices)
}

// routes reports whether a design has more than one rank for a request to go to.
func (d *design) routes() bool {
	l := d.serve.wholeLayout()
	return d.prefill.bracket != nil || l.Replicas*l.DP > 1
}

// cache applies as much of a caching as a design's engine allows, and its host has room for.
func (d *design) cache(c *sim.Config) {
	entry, router := d.groups()[len(d.groups())-1], d.caching.router
	refuses := func(g *group) bool {
		side := g.side
		side.Layout, side.Engine.RequestRouter = g.wholeLayout(), router
		return !g.allows(&side, g.fit, g.role)
	}
	if router != "" && d.routes() && !slices.ContainsFunc(d.groups(), refuses) {
		for _, side := range c.Sides() {
			side.Engine.RequestRouter = router
		}
	}
	if !d.caching.host || entry.role == sim.Decode {
		return
	}
	tiered := *c
	tiered.Cache.Host = units.Bytes(hostShare*entry.gpu().HostMemory.GiB()) * units.GiB
	tokens, _ := tiered.TierTokens(entry.fit)
	if tokens > entry.fit.KVTokens(c.Model.MaxContext) && len(tiered.Refusals()) == len(c.Refusals()) {
		c.Cache = tiered.Cache
	}
}
