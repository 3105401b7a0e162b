package serve

import (
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"moesim/internal/htmlreport"
	"moesim/internal/layout"
	"moesim/internal/report"
	"moesim/scenarios"
	"moesim/sim"
	"moesim/study/compare"
)

// Limits on the work of the page.
const (
	maxLayouts  = 4
	maxLoads    = 8
	maxGPUs     = 1024    // in one layout
	maxRequests = 200_000 // over all layouts and loads
	maxAtOnce   = 2       // answers being worked out
	deadline    = 20 * time.Second

	beyondLimits = "the command line has no such limit"
)

// A question is a form as a scenario, within the page's limits.
type question struct {
	*scenarios.Resolved
	compares bool // it has several layouts or loads, in its [compare] table
}

func (f *form) question() (*question, error) {
	s, err := f.withLayouts(f.start.Scenario.Without("description", "compare"))
	if err != nil {
		return nil, err
	}
	s, err = f.withLoads(f.withSkew(f.withKeys(s)))
	if err != nil {
		return nil, err
	}
	r, err := s.Resolve()
	if err != nil {
		return nil, err
	}
	points := max(len(f.list("layouts")), 1) * max(len(f.list("load")), 1)
	if each := r.Config.Workload.Requests; each > maxRequests/points {
		return nil, fieldNamed("requests").problemf("%s requests in all are more than the page's %s", report.Count(each*points), report.Count(maxRequests)).Try(beyondLimits)
	}
	if points > 1 && !s.Has("compare.layouts") { // or compare would choose some
		r, err = s.With("", scenarios.Setting{Key: "compare.layouts", Value: []any{r.Config.LayoutName()}}).Resolve()
	}
	return &question{r, points > 1}, err
}

// withKeys applies the fields that are one key each. An empty one takes the key's default.
func (f *form) withKeys(s scenarios.Scenario) scenarios.Scenario {
	if f.changed("eplb") { // the schedule and the counts belong to one kind of EPLB
		s = s.Without("balance.policy", "balance.counts", "balance.interval", "balance.window", "balance.blocking")
	}
	for _, field := range fields() {
		switch value := f.values[field.Name]; {
		case field.key == "" || !f.changed(field.Name):
		case value == "":
			s = s.Without(field.key)
		default:
			s = s.With(field.Label, scenarios.Setting{Key: field.key, Value: value})
		}
	}
	return s
}

func (f *form) withSkew(s scenarios.Scenario) scenarios.Scenario {
	if m, err := s.Model(); err == nil && s.Has("skew.loads") && m.Experts != f.start.Config.Model.Experts {
		s = s.Without("skew.loads").WithNotes(f.values["start"] + "'s loads are for another number of experts, so they are left out")
	}
	label := fieldNamed("strength").Label
	switch strength, err := strconv.ParseFloat(f.values["strength"], 64); {
	case err == nil && strength == 0: // to the key, 0 means unset
		return s.Without("skew").With(label, scenarios.Setting{Key: "skew.kind", Value: "uniform"})
	case err == nil && strength == 1:
		return s
	}
	return s.With(label, scenarios.Setting{Key: "skew.strength", Value: f.values["strength"]})
}

func (f *form) withLayouts(s scenarios.Scenario) (scenarios.Scenario, error) {
	field, names := fieldNamed("layouts"), f.list("layouts")
	if len(names) > maxLayouts {
		return s, field.problemf("the page compares up to %d layouts", maxLayouts).Try(beyondLimits)
	}
	for _, name := range names {
		if _, err := s.WithLayout(field.Label, name); err != nil {
			return s, err
		}
		gpus := 0
		for side := range strings.SplitSeq(name, sim.LayoutSeparator) {
			l, _ := layout.Parse(strings.Trim(side, `"'`)) // WithLayout has read it
			gpus += l.WithDefaults().GPUs()
		}
		if gpus > maxGPUs {
			return s, field.problemf("%s has more than the page's %s GPUs", name, report.Count(maxGPUs)).Try(beyondLimits)
		}
	}
	switch {
	case len(names) == 0:
		return s.Without("layout", "prefill"), nil
	case len(names) > 1:
		return s.With(field.Label, scenarios.Setting{Key: "compare.layouts", Value: strings.Join(names, ",")}), nil
	case !strings.Contains(names[0], sim.LayoutSeparator):
		s = s.Without("prefill")
	}
	s, dropped, err := s.ForLayout(field.Label, names[0])
	if len(dropped) > 0 {
		s = s.WithNotes("left out, as this layout has no use for them: " + strings.Join(dropped, ", "))
	}
	return s, err
}

// thousands matches a load like 1,024, which could also be a list.
var thousands = regexp.MustCompile(`\d,0\d\d\b`)

// withLoads makes the heaviest load the scenario's own, since it has the most requests.
func (f *form) withLoads(s scenarios.Scenario) (scenarios.Scenario, error) {
	field, texts := fieldNamed("load"), f.list("load")
	switch {
	case !f.changed("load") && !f.changed("arrivals"):
		return s, nil
	case len(texts) == 0 || len(texts) > maxLoads:
		return s, field.problemf("the page takes 1 to %d loads", maxLoads).Try("write them like 8, 64, 512")
	case thousands.MatchString(f.values["load"]):
		return s, field.problemf("a comma parts one load from the next").Try("write a thousand as 1000")
	}
	var loads []float64
	for _, text := range texts {
		load, err := strconv.ParseFloat(text, 64)
		if err != nil || !(load > 0 && load <= maxRequests) {
			return s, field.problemf("%q is not a number above 0 and up to %s", text, report.Count(maxRequests))
		}
		loads = append(loads, load)
	}
	arrivals := f.values["arrivals"]
	if len(loads) > 1 {
		s = s.With(field.Label, scenarios.Setting{Key: "compare." + arrivals, Value: strings.Join(texts, ",")})
	}
	return s.With(field.Label, scenarios.Setting{Key: "workload." + arrivals, Value: texts[slices.Index(loads, slices.Max(loads))]}), nil
}

// answer simulates as run or compare would, with one seed. It also says whether every layout ran.
func (q *question) answer(ctx context.Context, pools *sim.Pools) (r *htmlreport.Report, whole bool, err error) {
	if q.compares {
		comparison, err := compare.Run(ctx, compare.Request{Scenario: q.Scenario, Seeds: 1, Pools: pools})
		if err != nil {
			return nil, false, err
		}
		doc := report.NewCompare(comparison)
		return htmlreport.Compare(doc), len(doc.Failures()) == 0, nil
	}
	q.Config.Pools = pools
	result, err := q.Run(ctx)
	if err != nil {
		return nil, false, err
	}
	doc := report.NewRun(q.Resolved, result)
	doc.FixedFleets, err = sim.FixedFleets(ctx, q.Config, result)
	if err != nil {
		return nil, false, err
	}
	return htmlreport.Run(doc), true, nil
}

// fitting offers TP, TP+EP and DP+EP layouts that are legal and fit, on the
// three fewest counts of GPUs that have any.
func (q *question) fitting() (names []string) {
	const counts = 3
	c := &q.Config
	longest, err := c.Longest()
	if err != nil {
		return nil
	}
	for n, found := 1, 0; n <= maxGPUs && found < counts; n *= 2 {
		before := len(names)
		for _, l := range slices.Compact([]layout.Layout{{TP: n, DP: 1, EP: 1}, {TP: n, DP: 1, EP: n}, {TP: 1, DP: n, EP: n}}) {
			side := c.Serve
			side.Layout = l.WithDefaults()
			if f, err := side.Fit(&c.Model); err == nil && f.Budget.Fits(longest) {
				names = append(names, side.Layout.String())
			}
		}
		if len(names) > before {
			found++
		}
	}
	return names
}
