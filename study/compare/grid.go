package compare

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"moesim/input"
	"moesim/internal/trials"
	"moesim/scenarios"
)

// maxAxes is how many keys can vary at once: what a map can show.
const maxAxes = 2

// An Axis is a scenario key and the values that it takes, as they would be typed after --set.
type Axis struct {
	Key    string   `json:"key"`
	Values []string `json:"values"`
}

// IsLoad reports whether the axis sets the concurrency or the rate.
func (a Axis) IsLoad() bool { return a.Key == trials.ConcurrencyKey || a.Key == trials.RateKey }

// Label returns the axis's name in a sentence or a table.
func (a Axis) Label() string {
	if a.IsLoad() {
		return strings.TrimPrefix(a.Key, "workload.")
	}
	return a.Key
}

// Numbers returns the values if they are all plain numbers.
func (a Axis) Numbers() (numbers []float64, ok bool) {
	for _, value := range a.Values {
		number, err := strconv.ParseFloat(value, 64)
		if err != nil || !(number >= 0 && number < 1e300) {
			return nil, false
		}
		numbers = append(numbers, number)
	}
	return numbers, true
}

// A Setting is one place on the axes.
type Setting struct {
	Concurrency int               `json:"concurrency,omitempty"`
	Rate        float64           `json:"rate,omitempty"`
	Swept       map[string]string `json:"sweep,omitempty"`

	Values []string `json:"-"` // one for each axis
}

// Where names a setting, such as "concurrency 32, skew.sigma 0.5", without the
// axis whose index is skip.
func (c *Comparison) Where(s Setting, skip int) string {
	var parts []string
	for i, axis := range c.Axes {
		if i != skip {
			parts = append(parts, axis.Label()+" "+s.Values[i])
		}
	}
	return strings.Join(parts, ", ")
}

// Varying returns the indices of the axes that have several values. There are at most two.
func (c *Comparison) Varying() (axes []int) {
	for i, axis := range c.Axes {
		if len(axis.Values) > 1 {
			axes = append(axes, i)
		}
	}
	return axes
}

// Lines returns the cells along an axis, once for each setting of the others.
func (c *Comparison) Lines(axis int) (lines [][]*Cell) {
	stride, length := 1, len(c.Axes[axis].Values)
	for _, faster := range c.Axes[:axis] {
		stride *= len(faster.Values)
	}
	for first := range c.Cells {
		if first/stride%length == 0 {
			line := make([]*Cell, length)
			for i := range line {
				line[i] = c.Cells[first+i*stride]
			}
			lines = append(lines, line)
		}
	}
	return lines
}

func newComparison(r Request) (*Comparison, error) {
	// The scenario's own layout may have no use for settings that the compared ones need.
	plain, _, err := r.Scenario.Without("faults").ForLayout("", "tp1")
	if err != nil {
		return nil, r.Scenario.Locate(err)
	}
	base, err := plain.Resolve()
	if err != nil {
		return nil, err
	}
	base.Scenario = r.Scenario
	c := &Comparison{Seeds: cmp.Or(r.Seeds, base.Spec.Compare.Seeds, DefaultSeeds), Crossovers: []Crossover{}}
	if c.Seeds < 1 || c.Seeds > maxSeeds {
		p := input.Problemf("", "%d is outside 1 to %d", c.Seeds, maxSeeds)
		if r.Seeds != 0 {
			return nil, p.At("--seeds", 0)
		}
		p.Key = "compare.seeds"
		return nil, r.Scenario.Locate(p)
	}
	if err := c.chooseAxes(&base.Spec.Compare, r.Sweeps); err != nil {
		return nil, err
	}
	if err := c.chooseLayouts(base); err != nil {
		return nil, r.Scenario.Locate(err)
	}
	cells := 1
	for _, axis := range c.Axes {
		cells = min(cells*len(axis.Values), maxPoints+1)
	}
	if cells*len(c.Layouts) > maxPoints {
		return nil, input.Problemf("", "the layouts, loads and swept values make more than the limit of %d points", maxPoints).Try("list fewer")
	}
	for i := range cells {
		c.addCell(base, i)
	}
	return c, nil
}

func loadAxis[T int | float64](key string, loads []T) Axis {
	axis := Axis{Key: key}
	for _, load := range slices.Compact(slices.Sorted(slices.Values(loads))) {
		axis.Values = append(axis.Values, strconv.FormatFloat(float64(load), 'f', -1, 64))
	}
	return axis
}

func (c *Comparison) chooseAxes(table *scenarios.CompareSpec, sweeps []Axis) error {
	c.Axes = []Axis{}
	if table.Concurrency != nil {
		c.Axes = append(c.Axes, loadAxis(trials.ConcurrencyKey, table.Concurrency))
	} else if table.Rate != nil {
		c.Axes = append(c.Axes, loadAxis(trials.RateKey, table.Rate))
	}
	for _, sweep := range sweeps {
		var p *input.Problem
		switch {
		case len(sweep.Values) == 0:
			p = input.Problemf(sweep.Key, "it has no values").Try("write it like --sweep skew.sigma=0.2,0.6,1")
		case sweep.IsLoad():
			p = input.Problemf(sweep.Key, "loads have a flag of their own").Try("use --%s %s", sweep.Label(), strings.Join(sweep.Values, ","))
		case sweep.Key == "layout" || sweep.Key == "prefill" || strings.HasPrefix(sweep.Key, "compare"):
			p = input.Problemf(sweep.Key, "it cannot be swept").Try("use --layouts, --concurrency or --rate")
		case slices.ContainsFunc(c.Axes, func(a Axis) bool { return a.Key == sweep.Key }):
			p = input.Problemf(sweep.Key, "it is swept twice").Try("list all its values at once")
		}
		if p != nil {
			return p.At("--sweep", 0)
		}
		c.Axes = append(c.Axes, Axis{sweep.Key, distinct(sweep.Values)})
	}
	if n := len(c.Varying()); n > maxAxes {
		return input.Problemf("", "%d keys vary, counting a list of loads, and the limit is %d", n, maxAxes).
			Try("give one load, like --concurrency 128, or sweep fewer keys").At("--sweep", 0)
	}
	return nil
}

func distinct(values []string) []string {
	seen := map[string]bool{}
	return slices.DeleteFunc(slices.Clone(values), func(value string) bool {
		repeated := seen[value]
		seen[value] = true
		return repeated
	})
}

// addCell adds a point for each layout at the setting of the given index.
func (c *Comparison) addCell(base *scenarios.Resolved, index int) {
	cell, s := &Cell{}, base.Scenario
	var swept []scenarios.Setting
	for _, axis := range c.Axes {
		value := axis.Values[index%len(axis.Values)]
		cell.Values, index = append(cell.Values, value), index/len(axis.Values)
		if axis.IsLoad() {
			s = trials.AtLoad(base, scenarios.Setting{Key: axis.Key, Value: value, Origin: axis.Label() + " " + value})
			continue
		}
		if cell.Swept == nil {
			cell.Swept = map[string]string{}
		}
		cell.Swept[axis.Key] = value
		swept = append(swept, scenarios.Setting{Key: axis.Key, Value: value, Origin: "--sweep"})
	}
	load := base.Spec.Workload
	if len(c.Axes) > 0 && c.Axes[0].IsLoad() {
		number, _ := strconv.ParseFloat(cell.Values[0], 64) // loadAxis wrote it
		load.Concurrency, load.Rate = 0, number
		if c.Axes[0].Key == trials.ConcurrencyKey {
			load.Concurrency, load.Rate = int(number), 0
		}
	}
	cell.Concurrency, cell.Rate = load.Concurrency, load.Rate
	for _, name := range c.Layouts {
		p := &Point{Layout: name, Setting: cell.Setting, runs: make([]run, c.Seeds)}
		p.Resolved, p.runs[0].err = c.resolve(s, name, swept)
		cell.Points = append(cell.Points, p)
	}
	c.Cells, c.Points = append(c.Cells, cell), append(c.Points, cell.Points...)
}

// resolve returns one point's scenario. Like any other setting, a swept one is
// dropped for a layout that has no use for it.
func (c *Comparison) resolve(s scenarios.Scenario, name string, swept []scenarios.Setting) (*scenarios.Resolved, error) {
	s = s.With("", swept...)
	if !twoSided(name) && slices.ContainsFunc(c.Layouts, twoSided) {
		s = s.Without("prefill", "engine.first_token")
	}
	s, dropped, err := s.ForLayout("layout "+name, name)
	if err != nil {
		return nil, err
	}
	for _, setting := range swept { // a swept degree, such as layout.replicas, overrides the name's
		if strings.HasPrefix(setting.Key, "layout.") && !slices.Contains(dropped, setting.Key) || strings.HasPrefix(setting.Key, "prefill.") && s.Has("prefill") {
			s = s.With("", setting)
		}
	}
	r, err := s.Resolve()
	if err == nil && len(dropped) > 0 {
		r.Notes = append(r.Notes, fmt.Sprintf("the layout has no use for %s, and runs without", strings.Join(dropped, ", ")))
	}
	return r, err
}
