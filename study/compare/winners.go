package compare

import (
	"cmp"
	"math"
	"slices"

	"moesim/internal/calibration"
	"moesim/internal/trials"
)

// A Metric is a figure of a run, named as in the JSON and the CSV.
type Metric string

// The metrics.
const (
	Throughput Metric = "output_tokens_per_s_per_gpu"
	MeanTPOT   Metric = "tpot_mean_ms"
	P99TPOT    Metric = "tpot_p99_ms"
	MeanTTFT   Metric = "ttft_mean_ms"
	P99TTFT    Metric = "ttft_p99_ms"
)

// Metrics returns the figures that are estimated over seeds, and that have winners.
func Metrics() []Metric { return []Metric{Throughput, MeanTPOT, P99TPOT, MeanTTFT, P99TTFT} }

// cost returns a point's figure on a log scale on which less is better, or NaN if it has none.
func (m Metric) cost(p *Point) float64 {
	switch e := p.Estimates[m]; {
	case e == nil || e.Mean <= 0:
		return math.NaN()
	case m == Throughput:
		return -math.Log(e.Mean)
	default:
		return math.Log(e.Mean)
	}
}

// A Cell is all the layouts at one setting, and which is best.
type Cell struct {
	Setting
	// Verdicts lacks a metric for which no layout has a figure.
	Verdicts map[Metric]*Verdict `json:"metrics"`

	Points []*Point `json:"-"` // one for each layout
}

// A Verdict is who is best on one metric.
type Verdict struct {
	// Best has the winner, or those that tie with the best first.
	Best []string `json:"best"`
	Tie  bool     `json:"tie"`
	// Lead is how far the runner-up is behind: the greater figure over the lesser, less 1.
	Lead float64 `json:"lead"`
	// ModelError is the lead below which the model cannot order the two.
	ModelError float64 `json:"model_error"`

	First, Second *Point `json:"-"` // Second is nil if only one layout ran without forfeiting
}

// Winner returns the layout that is clearly best, or "" if there is none.
func (v *Verdict) Winner() string {
	if v == nil || v.Tie {
		return ""
	}
	return v.Best[0]
}

func (c *Cell) judge() {
	for _, p := range c.Points {
		p.Forfeits = p.Result != nil && slices.ContainsFunc(c.Points, func(rival *Point) bool {
			return rival.Result != nil && p.Requests.LosesMoreThan(rival.Requests)
		})
	}
	c.Verdicts = map[Metric]*Verdict{}
	for _, m := range Metrics() {
		ranked := slices.DeleteFunc(slices.Clone(c.Points), func(p *Point) bool { return p.Forfeits || math.IsNaN(m.cost(p)) })
		if len(ranked) == 0 {
			continue
		}
		slices.SortStableFunc(ranked, func(a, b *Point) int { return cmp.Compare(m.cost(a), m.cost(b)) })
		best := ranked[0]
		v := &Verdict{Best: []string{best.Layout}, First: best}
		for _, rival := range ranked[1:] {
			modelError := trials.ModelError(calibration.Figure(m), best.Result, rival.Result)
			if v.Second == nil {
				v.Second, v.Lead, v.ModelError = rival, math.Expm1(m.cost(rival)-m.cost(best)), modelError
			}
			if !trials.Differ(best.Estimates[m], rival.Estimates[m], modelError) {
				v.Best, v.Tie = append(v.Best, rival.Layout), true
			}
		}
		c.Verdicts[m] = v
	}
}

// A Crossover is where one clear winner gives way to another, along one axis.
// Any settings between Before and After are ties.
type Crossover struct {
	Metric Metric  `json:"metric"`
	Key    string  `json:"key"`
	From   string  `json:"from"` // the winner before
	To     string  `json:"to"`
	Before Setting `json:"before"`
	After  Setting `json:"after"`
	// Near is where the two layouts' lines cross, if the key's values are numbers.
	Near *float64 `json:"near"`

	Axis int `json:"-"` // indexes [Comparison.Axes]
}

func (c *Comparison) findCrossovers() {
	for _, m := range Metrics() {
		for _, axis := range c.Varying() {
			for _, line := range c.Lines(axis) {
				c.crossoversAlong(m, axis, line)
			}
		}
	}
}

func (c *Comparison) crossoversAlong(m Metric, axis int, line []*Cell) {
	numbers, numeric := c.Axes[axis].Numbers()
	from, last := "", 0
	for i, cell := range line {
		to := cell.Verdicts[m].Winner()
		if to == "" {
			continue
		}
		if from != "" && from != to {
			x := Crossover{Metric: m, Key: c.Axes[axis].Key, From: from, To: to, Before: line[last].Setting, After: cell.Setting, Axis: axis}
			if numeric {
				var gaps []float64
				for _, between := range line[last : i+1] {
					gaps = append(gaps, m.cost(between.Points[slices.Index(c.Layouts, from)])-m.cost(between.Points[slices.Index(c.Layouts, to)]))
				}
				x.Near = root(numbers[last:i+1], gaps)
			}
			c.Crossovers = append(c.Crossovers, x)
		}
		from, last = to, i
	}
}

// root returns where the gaps first rise through zero, between values that are
// taken on a log scale if they can be.
func root(values, gaps []float64) *float64 {
	for i := 1; i < len(gaps); i++ {
		if gaps[i-1] < 0 && gaps[i] >= 0 {
			a, b, part := values[i-1], values[i], gaps[i-1]/(gaps[i-1]-gaps[i])
			if a > 0 && b > 0 {
				return new(a * math.Pow(b/a, part))
			}
			return new(a + (b-a)*part)
		}
	}
	return nil
}
