package htmlreport

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"moesim/internal/layout"
	"moesim/internal/report"
	"moesim/sim"
)

// drawnGPUs is how many GPUs a diagram has room for: one row of a page.
const drawnGPUs = 8

// A namedConfig is a deployment to draw. Its name, if any, tells it from others in the report.
type namedConfig struct {
	name   string
	config *sim.Config
}

type deployment struct {
	Name  string
	Sides []diagram
}

// A diagram is what the GPUs of one side hold, and how they are grouped.
type diagram struct {
	Role    string // empty unless there are two sides
	Title   string
	HBMGiB  float64
	Memory  []segment
	Experts string // what each GPU has of a layer's experts
	Groups  []node
}

// A segment is one use of a GPU's memory.
type segment struct {
	Kind, Label, Detail string
	GiB, Percent        float64
}

// A node is a GPU, a group of nodes, or a gap that stands for some left out.
type node struct {
	Kind     string // replica, experts, attention, gpu or gap
	Label    string
	Children []node
	Side     *diagram // of a GPU
}

func deployments(configs []namedConfig) (all []deployment, err error) {
	for _, h := range configs {
		p, err := sim.Place(*h.config, 1)
		if err != nil {
			return nil, err
		}
		d := deployment{Name: h.name}
		if p.Prefill == nil {
			d.Sides = diagrams("", h.config.Serve.Layout, p, 0)
		} else {
			d.Sides = append(diagrams("Prefill", h.config.Prefill.Layout, p.Prefill, p.GPUs), diagrams("Decode", h.config.Serve.Layout, p, 0)...)
		}
		all = append(all, d)
	}
	return all, nil
}

// diagrams draws a side, with its FFN GPUs on their own.
func diagrams(role string, l layout.Layout, p *sim.Placement, first int) []diagram {
	if p.FFN == nil {
		return []diagram{newDiagram(role, levels(l, p.ExpertsPerRank > 0), p, first)}
	}
	attention := *p
	attention.GPUs, attention.ExpertsPerRank = p.GPUs-p.FFN.GPUs, 0
	ffn := sim.Placement{
		Layout: p.Layout, GPU: p.FFN.GPU, GPUs: p.FFN.GPUs, ExpertsPerRank: p.ExpertsPerRank,
		WeightsGiB: p.FFN.WeightsGiB, RuntimeGiB: p.FFN.RuntimeGiB, HBMGiB: p.FFN.HBMGiB,
	}
	return []diagram{
		newDiagram(strings.TrimSpace(role+" Attention"), levels(l, false), &attention, first),
		newDiagram(strings.TrimSpace(role+" FFN"), expertLevels(l.Replicas, l.ReplicaGPUs(), l.FFN), &ffn, first+l.AttentionRanks()),
	}
}

// newDiagram draws a side whose GPUs are numbered from first, as in [sim.Result.Ranks].
func newDiagram(role string, nesting []level, p *sim.Placement, first int) diagram {
	d := &diagram{Role: role, Title: fmt.Sprintf("%s × %s as %s", report.Count(p.GPUs), p.GPU, p.Layout), HBMGiB: p.HBMGiB, Memory: memory(p)}
	switch {
	case p.ExpertSlices > 1 && p.ExpertsPerRank > 0:
		d.Experts = fmt.Sprintf("1/%d of %s", p.ExpertSlices, report.Plural(p.ExpertsPerRank, "expert"))
	case p.ExpertsPerRank > 0:
		d.Experts = report.Plural(p.ExpertsPerRank, "expert")
	}
	d.Groups = d.draw(nesting, first)
	return *d
}

func memory(p *sim.Placement) []segment {
	kv := segment{Kind: "kv", Label: "KV cache", GiB: p.KVGiB}
	if p.KVTokensPerDPRank != nil {
		kv.Detail = report.Count(*p.KVTokensPerDPRank) + " tokens on a DP rank"
	}
	weights := segment{Kind: "weights", Label: "Weights", GiB: p.WeightsGiB}
	if p.FetchGiB > 0 {
		weights.Detail = "with two buffers of " + report.Number(p.FetchGiB) + " GiB for fetched experts"
	}
	all := []segment{
		weights,
		{Kind: "runtime", Label: "Runtime", GiB: p.RuntimeGiB},
		kv,
		{Kind: "unused", Label: "Left free", GiB: max(p.HBMGiB-p.WeightsGiB-p.RuntimeGiB-p.KVGiB, 0)},
	}
	for i := range all {
		all[i].Percent = 100 * all[i].GiB / p.HBMGiB
	}
	return all
}

// A level is one kind of group: how many its parent has, their size, and how many are drawn.
type level struct {
	kind, noun         string
	count, gpus, drawn int
}

// levels returns a layout's nesting, outermost first.
func levels(l layout.Layout, moe bool) []level {
	if l.DWDP > 1 {
		return expertLevels(l.Replicas/l.DWDP, l.DWDP, l.DWDP)
	}
	stage := "expert group"
	if l.PP > 1 {
		stage = "pipeline stage"
	}
	all := []level{
		{kind: "replica", noun: "replica", count: l.Replicas, gpus: l.ReplicaGPUs()},
		{kind: "experts", noun: stage, count: l.PP, gpus: l.Ranks()},
		{kind: "attention", noun: "attention group", count: l.DP, gpus: l.TP},
		{kind: "gpu", noun: "GPU", count: l.TP, gpus: 1},
	}
	shareRoom(all)
	if !moe && l.PP == 1 {
		all = slices.Delete(all, 1, 2)
	}
	if l.Replicas == 1 {
		all = all[1:]
	}
	return all
}

// expertLevels returns the nesting of expert groups that have no attention groups within them, and start stride GPUs apart.
func expertLevels(groups, stride, gpus int) []level {
	all := []level{{kind: "experts", noun: "expert group", count: groups, gpus: stride}, {kind: "gpu", noun: "GPU", count: gpus, gpus: 1}}
	shareRoom(all)
	return all
}

// shareRoom decides how many of each level are drawn. Inner groups have first
// call on the room, so that one group is seen whole before others repeat it.
func shareRoom(all []level) {
	room := drawnGPUs
	for i := range slices.Backward(all) {
		all[i].drawn = min(all[i].count, room)
		room /= all[i].drawn
	}
}

// draw returns the groups of the outermost level, from a first GPU. Where some
// are left out, the last is kept if there is room, to show where the numbers end.
func (d *diagram) draw(levels []level, first int) (nodes []node) {
	if len(levels) == 0 {
		return nil
	}
	l := levels[0]
	add := func(i int) {
		n := node{Kind: l.kind, Label: l.noun, Children: d.draw(levels[1:], first+i*l.gpus)}
		if l.kind == "gpu" {
			n.Label, n.Side = "GPU "+strconv.Itoa(first+i), d
		} else if l.count > 1 {
			n.Label = strings.TrimSuffix(l.noun, " group") + " " + strconv.Itoa(i)
		}
		nodes = append(nodes, n)
	}
	head, tail := l.drawn, 0
	if l.drawn < l.count && l.drawn > 1 {
		head, tail = max(l.drawn-2, 1), 1 // the gap takes a place too
	}
	for i := range head {
		add(i)
	}
	if hidden := l.count - head - tail; hidden > 0 {
		nodes = append(nodes, node{Kind: "gap", Label: report.Plural(hidden, "more "+l.noun)})
	}
	if tail > 0 {
		add(l.count - 1)
	}
	return nodes
}
