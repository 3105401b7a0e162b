package plan

import (
	"math"
	"slices"

	"moesim/sim"
	"moesim/units"
)

// loosest returns the limits that all requests keep together if each class keeps its own. The search's bounds rest on those.
func loosest(c *sim.Config) sim.SLO {
	if !c.JudgedByClass() {
		return c.SLO
	}
	all := *c.SLOOf(0)
	for class := range c.Workload.Classes {
		own := c.SLOOf(class).Limits()
		for i, limit := range all.Limits() {
			if *limit.Value == 0 || *own[i].Value == 0 {
				*limit.Value = 0
			} else {
				*limit.Value = max(*limit.Value, *own[i].Value)
			}
		}
	}
	return all
}

// hold gives a run an SLO that was made from the planner's, and changes each class's limits in proportion.
func (p *planner) hold(c *sim.Config, slo sim.SLO) {
	if c.JudgedByClass() {
		classes := slices.Clone(c.Workload.Classes)
		wholes, wanteds := p.slo.Limits(), slo.Limits()
		for class := range classes {
			classes[class].SLO = scaled(*c.SLOOf(class), 1/(1+p.margin))
			for i, limit := range classes[class].SLO.Limits() {
				switch own, whole, wanted := limit.Value, *wholes[i].Value, *wanteds[i].Value; {
				case whole > 0:
					*own = units.Duration(math.Ceil(float64(*own) * float64(wanted) / float64(whole)))
				case wanted > 0 && (*own == 0 || *own > wanted):
					*own = wanted
				}
			}
		}
		c.Workload.Classes = classes
	}
	c.SLO = slo
}
