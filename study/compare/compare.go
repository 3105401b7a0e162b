// Package compare sets layouts side by side.
//
// [Run] gives every layout the same requests at each load and each value of a
// swept key, repeats them over seeds, and finds who wins where.
package compare

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"unicode"

	"moesim/input"
	"moesim/internal/trials"
	"moesim/scenarios"
	"moesim/sim"
	"moesim/study"
)

// DefaultSeeds is the fewest seeds that give a useful interval: Student's t is 4.3 with three, and 12.7 with two.
const DefaultSeeds = 3

// Limits that catch a slip before it costs hours.
const (
	maxPoints = 1000 // layouts times loads times swept values
	maxSeeds  = 100
)

// In a comparison of over detailedPoints, only the results of the last setting are kept
// whole. The others name briefExperts overloaded experts, and have no series, layers or expert loads.
const detailedPoints, briefExperts = 100, 10

// A Request says what to compare.
type Request struct {
	// Scenario's [compare] table gives the layouts and loads. Without layouts,
	// the TP and DP+EP layouts of its GPU count are compared.
	Scenario scenarios.Scenario
	Sweeps   []Axis
	Seeds    int // 0 means the scenario's, or else DefaultSeeds
	// Metrics are estimated over seeds beside the usual ones; see [KnownMetrics].
	Metrics []Metric

	// Pools, if set, is shared with other runs.
	Pools *sim.Pools
	// OnProgress, if set, is told the share of the runs done, from any goroutine.
	OnProgress func(fraction float64)
}

// A Comparison is every layout at every setting of the axes.
type Comparison struct {
	Layouts    []string    `json:"layouts"`
	Axes       []Axis      `json:"axes"` // the load, if it is given, comes first
	Seeds      int         `json:"seeds"`
	Points     []*Point    `json:"points"`
	Cells      []*Cell     `json:"winners"` // the first axis varies fastest
	Crossovers []Crossover `json:"crossovers"`
	Cliffs     []Cliff     `json:"cliffs,omitempty"` // if live sessions vary

	// Base is the scenario of the first point that ran.
	Base     *scenarios.Resolved `json:"-"`
	Asked    []Metric            `json:"-"` // [Request.Metrics]
	Warnings []string            `json:"-"`
}

// A Point is one layout at one setting.
type Point struct {
	Layout string `json:"layout"`
	Setting
	Result    *sim.Result                `json:"result,omitempty"` // of the first seed
	Estimates map[Metric]*study.Estimate `json:"intervals,omitempty"`
	Error     string                     `json:"error,omitempty"`
	// Requests are summed over the seeds. A point forfeits every win if it loses
	// requests that another layout serves, as its figures leave those out.
	Requests sim.Requests `json:"requests"`
	Forfeits bool         `json:"forfeits"`

	Resolved *scenarios.Resolved `json:"-"` // nil if the scenario is at fault

	runs []run // one for each seed
}

// A run is what is kept of one simulation.
type run struct {
	figures  map[Metric]*float64
	requests sim.Requests
	warnings []string
	err      error
}

// Run makes a comparison. A point that cannot run has an error and the others
// go on; if none can run, that is the error.
func Run(ctx context.Context, r Request) (*Comparison, error) {
	if err := checkMetrics(r.Metrics); err != nil {
		return nil, err
	}
	c, err := newComparison(r)
	if err != nil {
		return nil, err
	}
	c.Asked = r.Metrics
	if r.Pools == nil {
		r.Pools = &sim.Pools{Keep: 2} // the one in use, and the next
	}
	if err := c.simulate(ctx, r); err != nil {
		return nil, err
	}
	var problems []error
	for _, p := range c.Points {
		if err := p.settle(); err != nil {
			problems = append(problems, err)
		} else if c.Base == nil {
			c.Base = p.Resolved
		}
	}
	if c.Base == nil {
		return nil, r.Scenario.Locate(errors.Join(problems[:len(c.Layouts)]...))
	}
	for _, cell := range c.Cells {
		cell.judge()
	}
	c.findCrossovers()
	if err := c.findCliffs(ctx, r.Pools); err != nil {
		return nil, err
	}
	c.gatherWarnings()
	return c, nil
}

// simulate goes seed by seed, so that neighbouring runs share routed samples.
func (c *Comparison) simulate(ctx context.Context, r Request) error {
	total := c.Seeds * len(c.Points)
	var done atomic.Int64
	return trials.Each(ctx, total, func(ctx context.Context, i int) error {
		p, repeat := c.Points[i%len(c.Points)], i/len(c.Points)
		err := p.simulate(ctx, repeat, r.Pools, c.Asked)
		if repeat == 0 && p.Result != nil && len(c.Points) > detailedPoints && !slices.Contains(c.Cells[len(c.Cells)-1].Points, p) {
			abridge(p.Result)
		}
		if r.OnProgress != nil {
			r.OnProgress(float64(done.Add(1)) / float64(total))
		}
		return err
	})
}

func (p *Point) simulate(ctx context.Context, repeat int, pools *sim.Pools, asked []Metric) error {
	if p.Resolved == nil {
		return nil
	}
	seeded := *p.Resolved
	seeded.Config.Seed += uint64(repeat)
	seeded.Config.Pools, seeded.Config.SkipSkew = pools, repeat > 0
	result, err := seeded.Run(ctx)
	if input.IsProblem(err) {
		p.runs[repeat].err = err
		return nil
	} else if err != nil {
		return err
	}
	if repeat == 0 {
		p.Result = result
	}
	p.runs[repeat] = run{figures: estimated(result, asked), requests: result.Requests, warnings: result.Warnings}
	return nil
}

// abridge drops the bulk of a result.
func abridge(r *sim.Result) {
	r.Series = []sim.Point{}
	if s := r.Skew; s != nil {
		s.OverloadedExperts = slices.Clone(s.OverloadedExperts[:min(len(s.OverloadedExperts), briefExperts)])
		s.Layers, s.ExpertLoads, s.Placement = []sim.LayerSkew{}, nil, nil
	}
}

// settle turns the runs into estimates, or returns why there are none.
func (p *Point) settle() error {
	for _, r := range p.runs {
		if r.err != nil {
			p.Result, p.Error = nil, strings.ReplaceAll(r.err.Error(), "\n", "; ")
			return r.err
		}
	}
	for _, r := range p.runs {
		p.Requests.Add(r.requests)
	}
	p.Estimates = map[Metric]*study.Estimate{}
	for m := range p.runs[0].figures {
		p.Estimates[m] = trials.Of(p.runs, func(r run) *float64 { return r.figures[m] })
	}
	return nil
}

// gatherWarnings says each kind of warning once. Those that differ only in
// their numbers are of one kind.
func (c *Comparison) gatherWarnings() {
	type kind struct {
		shape, text string
		points      []*Point
	}
	var kinds []*kind
	ran := 0
	for _, p := range c.Points {
		if p.Result == nil {
			continue
		}
		ran++
		for _, text := range p.runs[0].warnings {
			shape := strings.Join(strings.FieldsFunc(text, unicode.IsDigit), "")
			i := slices.IndexFunc(kinds, func(k *kind) bool { return k.shape == shape })
			if i < 0 {
				i, kinds = len(kinds), append(kinds, &kind{shape: shape, text: text})
			}
			kinds[i].points = append(kinds[i].points, p)
		}
	}
	for _, k := range kinds {
		switch n := len(k.points); n {
		case ran:
		case 1:
			k.text = c.Name(k.points[0]) + ": " + k.text
		default:
			k.text = fmt.Sprintf("%s, and %d more: %s", c.Name(k.points[0]), n-1, k.text)
		}
		c.Warnings = append(c.Warnings, k.text)
	}
	if c.Seeds == 1 {
		c.Warnings = append(c.Warnings, "one seed gives no intervals, so ties count only the model's error")
	}
}

// Name returns a point's layout and setting, such as "tp8 at concurrency 32".
func (c *Comparison) Name(p *Point) string {
	if where := c.Where(p.Setting, -1); where != "" {
		return p.Layout + " at " + where
	}
	return p.Layout
}
