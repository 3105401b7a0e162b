package plan

import (
	"math"
	"slices"

	"moesim/sim"
	"moesim/units"
)

func limitsOf(slo *sim.SLO) []*units.Duration {
	return []*units.Duration{&slo.TTFTP50, &slo.TTFTP90, &slo.TTFTP99, &slo.TPOTP50, &slo.TPOTP90, &slo.TPOTP99, &slo.ITLP99, &slo.E2EP99}
}

// loosest returns the limits that all requests keep together if each class keeps its own. The search's bounds rest on those.
func loosest(c *sim.Config) sim.SLO {
	if !c.JudgedByClass() {
		return c.SLO
	}
	all := *c.SLOOf(0)
	for class := range c.Workload.Classes {
		own := limitsOf(c.SLOOf(class))
		for i, limit := range limitsOf(&all) {
			if *limit == 0 || *own[i] == 0 {
				*limit = 0
			} else {
				*limit = max(*limit, *own[i])
			}
		}
	}
	return all
}

// hold gives a run an SLO that was made from the planner's, and changes each class's limits in proportion.
func (p *planner) hold(c *sim.Config, slo sim.SLO) {
	if c.JudgedByClass() {
		classes := slices.Clone(c.Workload.Classes)
		whole, wanted := limitsOf(&p.slo), limitsOf(&slo)
		for class := range classes {
			classes[class].SLO = scaled(*c.SLOOf(class), 1/(1+p.margin))
			for i, limit := range limitsOf(&classes[class].SLO) {
				switch {
				case *whole[i] > 0:
					*limit = units.Duration(math.Ceil(float64(*limit) * float64(*wanted[i]) / float64(*whole[i])))
				case *wanted[i] > 0 && (*limit == 0 || *limit > *wanted[i]):
					*limit = *wanted[i]
				}
			}
		}
		c.Workload.Classes = classes
	}
	c.SLO = slo
}
