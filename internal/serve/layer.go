package serve

import (
	"fmt"
	"html/template"
	"net/http"
	"slices"
	"strings"

	"moesim/internal/htmlreport"
	"moesim/internal/report"
	"moesim/plots"
	"moesim/sim"
)

// A layerView is one MoE layer under the form's loads.
type layerView struct {
	Title   string
	Lines   []string
	Figures template.HTML
	Unused  bool // the field has loads, and something else decides the popularity
	// Adopt puts the loads that are drawn into the field, if they are not its own.
	Adopt *action
}

func (p *Page) layer(r *http.Request, f *form) (any, error) {
	single := f
	if names := f.list("layouts"); len(names) > 1 { // prefer whole experts, since under TP all ranks have the same work
		whole := slices.IndexFunc(names, func(name string) bool { return strings.Contains(name, "+") })
		single = f.with("layouts", names[max(whole, 0)])
	}
	q, err := single.question()
	if err != nil {
		return nil, err
	}
	if q.Config.Model.Experts == 0 {
		return nil, fieldNamed("model").problemf("%s is dense, and has no experts to load", q.Config.Model.Name).Try("choose an MoE model")
	}
	q.Config.Pools = &p.pools
	layer, err := sim.Layer(q.Config, 0)
	if err != nil {
		return nil, q.Scenario.Locate(err)
	}
	view := layerView{
		Title: fmt.Sprintf("One layer of %s, with %s tokens", q.Config.Serve.Layout, report.Count(layer.Tokens)),
		Lines: (&report.Layer{LayerResult: layer}).Findings(),
	}
	view.Unused = q.Config.Skew.Loads == nil && f.values["experts"] != ""
	figures := plots.Layer(layer)
	slices.Reverse(figures) // the timeline comes next to the loads
	view.Figures, err = htmlreport.Figures(r.Context(), figures)
	if err != nil {
		return nil, err
	}
	if q.Config.Skew.Loads == nil || f.changed("strength") {
		loads := strings.Join(strings.Fields(strings.Trim(fmt.Sprint(layer.Loads), "[]")), ", ")
		adopted := f.with("experts", loads).with("skew", "").with("strength", "1")
		view.Adopt = &action{Label: "Edit the loads that are drawn", Query: adopted.Query()}
	}
	return view, nil
}
