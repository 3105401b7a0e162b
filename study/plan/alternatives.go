package plan

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"

	"moesim/input"
	"moesim/internal/collective"
	"moesim/internal/layout"
	"moesim/internal/trials"
	"moesim/scenarios"
)

// alternativeBudget bounds the short runs that price one alternative.
const alternativeBudget = 12

// An Alternative is about what the load would cost under an option that was not searched.
// It rests on a few short runs of layouts like the pick's, so a search may do better.
type Alternative struct {
	Option  Option `json:"option"`
	Setting string `json:"setting"` // as key=value; empty if the layout says it all

	GPU          string   `json:"gpu"`
	Layout       string   `json:"layout"`
	GPUs         int      `json:"gpus"`
	USDPerHour   *float64 `json:"usd_per_hour"`
	CostOverBest float64  `json:"cost_over_best"`
}

// alternatives prices each option that applies and was not searched.
func (p *planner) alternatives(ctx context.Context, best *Candidate) ([]Alternative, error) {
	type asked struct {
		Option
		change *scenarios.Setting
	}
	var all []asked
	for _, o := range Options() {
		if p.searches(o) {
			continue
		}
		for _, change := range o.changes(best.design.serve.base) {
			all = append(all, asked{o, &change})
		}
		if o == Designs {
			all = append(all, asked{Option: o})
		}
	}
	found := make([]Alternative, len(all))
	err := trials.Each(ctx, len(all), func(ctx context.Context, i int) error {
		d, err := p.alternative(ctx, &best.design, all[i].Option, all[i].change)
		if d != nil {
			found[i] = p.describeAlternative(d, best, all[i].Option, all[i].change)
		}
		if input.IsProblem(err) {
			return nil
		}
		return err
	})
	return slices.DeleteFunc(found, func(a Alternative) bool { return a.Option == "" }), err
}

// alternative searches around the pick under an option. It returns nil if it finds nothing that uses the option.
func (p *planner) alternative(ctx context.Context, pick *design, o Option, change *scenarios.Setting) (*design, error) {
	near := p.sibling()
	near.Options, near.caching = []Option{o}, pick.caching
	changed := map[*platform]*platform{}
	for _, g := range pick.groups() {
		if changed[g.platform] == nil {
			pf, err := g.changedBy(change)
			if err != nil {
				return nil, err
			}
			changed[g.platform] = pf
		}
		all := changed[g.platform].trialsOf(layoutsNear(g, o), g.role)
		if _, err := near.boundAndTune(ctx, all, nil); err != nil {
			return nil, err
		}
	}
	isNew := func(g *group) bool {
		return g.layout.PCP+g.layout.DWDP > 0 || g.layout.SingleBatchOverlap || g.layout.AllToAll == collective.MegaMoE
	}
	uses := func(d *design) bool { return o != Designs || slices.ContainsFunc(d.groups(), isNew) }
	s := near.newSearch(near.specs, p.slo, category{1, keen, uses})
	s.demand = p.main.demand
	if o == Designs { // they are worth naming only if they win
		s.bar = pick.hourly() / cmp.Or(s.demand, pick.capacity(proven))
	}
	for _, e := range s.brackets {
		for _, g := range pick.groups() {
			if g.role == e.role {
				e.learnFrom(g.bracket)
			}
		}
	}
	d, err := s.cheapest(ctx, alternativeBudget)
	if d == nil || d.cost() >= s.bar {
		return nil, err
	}
	return d, nil
}

// learnFrom starts a bracket's search where that of a like one ended. One whose steps are the same needs none.
func (e *bracket) learnFrom(like *bracket) {
	ratio := e.ceiling / like.ceiling
	if e.name == like.name && e.limits == like.limits && e.side.Engine.Name == like.side.Engine.Name && max(ratio, 1/ratio) < strict {
		e.low, e.high = like.low, like.high
		return
	}
	e.high = min(ratio*like.high/firstDrop, e.ceiling)
}

// sibling returns a planner for the same request, whose specs are kept apart.
func (p *planner) sibling() *planner {
	return &planner{
		Request: p.Request, traffic: p.traffic, slo: p.slo, margin: p.margin, headroom: p.headroom, caching: p.caching, pools: p.pools, runs: p.runs,
		bounded: map[attempt][]*replicaSpec{},
	}
}

// changedBy returns a platform of its own for one alternative.
func (pf *platform) changedBy(change *scenarios.Setting) (*platform, error) {
	if change == nil {
		return new(*pf), nil
	}
	return pf.with(*change)
}

// layoutsNear returns a side's own layout, and the few others that an option most often calls for.
func layoutsNear(g *group, o Option) []layout.Layout {
	own, n := g.layout, g.gpus
	own = layout.Layout{TP: own.TP, DP: own.DP, EP: own.EP, PP: own.PP, DCP: own.DCP, PCP: own.PCP, DWDP: own.DWDP}.WithDefaults()
	layouts := []layout.Layout{own}
	usual := func(n int) {
		l := layout.Layout{TP: n, EP: min(own.EP, n)}
		if own.DP > 1 {
			l = layout.Layout{DP: n, EP: n}
		}
		if l = l.WithDefaults(); l != own {
			layouts = append(layouts, l)
		}
	}
	switch {
	case o == Engines: // which may refuse the pick's own
		usual(n)
	case o == FP4 && n%2 == 0:
		usual(n / 2)
	case o == Designs:
		layouts = append(layouts, slices.DeleteFunc(newDesigns(g.gpu(), n), func(l layout.Layout) bool { return l.FFN > 0 })...)
	}
	return layouts
}

// likely returns the middle of what is known of a bracket's rate, or what it has shown if little else is known.
func likely(e *bracket) float64 { return math.Sqrt(e.low * min(e.high, fair*e.low)) }

func isNewDesign(s scenarios.Setting) bool {
	return s.Value == string(collective.MegaMoE) || strings.HasSuffix(s.Key, "single_batch_overlap")
}

func (p *planner) describeAlternative(d *design, best *Candidate, o Option, change *scenarios.Setting) Alternative {
	c := p.describe(*d)
	a := Alternative{Option: o, GPU: c.GPU, Layout: c.Layout, GPUs: c.GPUs, USDPerHour: c.USDPerHour, CostOverBest: d.hourly() / best.hourly()}
	if p.traffic.rate == 0 { // both as short runs rate them
		a.CostOverBest *= best.design.capacity(likely) / d.capacity(likely)
	}
	if change != nil {
		a.Setting = spell(*change)
	} else if at := slices.IndexFunc(d.settings(), isNewDesign); at >= 0 {
		a.Setting = spell(d.settings()[at])
	}
	return a
}
