package report

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"moesim/scenarios/launch"
	"moesim/sim"
)

// listedGroups is how many rank groups a summary spells out.
const listedGroups = 4

// Summary returns what each GPU holds, and whether it fits.
func (p *Place) Summary() string {
	var t Text
	m := &p.Resolved.Config.Model
	t.Line("%s", Deployment(&p.Resolved.Config))
	line := fmt.Sprintf("%s parameters, %s active, in %s", Params(p.TotalParams), Params(p.ActiveParams), cmp.Or(m.Weights, "bf16"))
	if m.Experts > 0 && !m.CountsOnly() {
		line += fmt.Sprintf("; each MoE layer has %s, of which %s are active", Params(p.MoELayer.Total), Params(p.MoELayer.Active))
	}
	t.Line("%s", line)
	if p.Prefill != nil {
		side(&t, "On each prefill GPU", p.Prefill)
		side(&t, "On each decode GPU", p.Placement)
	} else {
		side(&t, "On each GPU", p.Placement)
	}
	return t.String()
}

// A Recipe is a placement that is told as the commands that launch it.
type Recipe struct{ *Place }

// Summary returns shell text that starts the deployment, and then offers it the workload.
func (r Recipe) Summary() string {
	c := &r.Resolved.Config
	text := launch.Command(c) + "\n\n" + launch.Benchmark(c, "measured.json") + "\n"
	if !r.Fits || r.Prefill != nil && !r.Prefill.Fits {
		return "# With the engine's defaults it does not fit; moesim place gives the sum.\n" + text
	}
	return text
}

// holdings returns what each GPU of a side holds, as names and values.
func holdings(p *sim.Placement) [][]string {
	rows := [][]string{{"Weights", fmt.Sprintf("%.2f GiB (idealised: %.2f)", p.WeightsGiB, p.IdealWeightsGiB)}}
	if p.ExpertsPerRank > 0 {
		how := "whole"
		if p.FFN != nil {
			how = "whole, on each FFN GPU"
		}
		if p.ExpertSlices > 1 {
			how = fmt.Sprintf("each a 1/%d slice", p.ExpertSlices)
		}
		rows = append(rows, []string{"Experts", fmt.Sprintf("%d in each layer, %s", p.ExpertsPerRank, how)})
	}
	rows = append(rows, designHoldings(p)...)
	if p.KVBytesPerToken != nil {
		rows = append(rows, []string{"KV cache", fmt.Sprintf("%s bytes a token; room for %s tokens on a DP rank",
			Count(cmp.Or(p.GrowingBytes, *p.KVBytesPerToken)), Count(*p.KVTokensPerDPRank))})
	}
	if p.GrowingBytes > 0 && p.BoundedBytes > 0 {
		rows = append(rows, []string{"Windows and state", fmt.Sprintf("up to %s MiB more for each request", Number(float64(p.BoundedBytes)/(1<<20)))})
	}
	if p.ExpertsPerRank > 0 {
		rows = append(rows,
			[]string{"Batch", fmt.Sprintf("%s tokens, %s assignments an expert", Count(p.Tokens), Number(p.AssignmentsPerExpert))},
			[]string{"Dispatch", fmt.Sprintf("%s logical bytes, %s on the wire", Count(p.LogicalDispatchBytes), Count(p.WireDispatchBytes))})
	}
	return append(rows, []string{"Attention groups", groups(p.AttentionGroups)}, []string{"Expert groups", groups(p.ExpertGroups)})
}

func side(t *Text, title string, p *sim.Placement) {
	if p.FFN != nil {
		title = strings.TrimSuffix(title, "GPU") + "attention GPU"
	}
	t.Gap()
	t.Table("l", []string{title, ""}, holdings(p))
	t.Gap()
	if p.Fits {
		t.Line("Fits: %s.", p.Sum)
		return
	}
	t.Line("Does not fit: %s.", p.Sum)
	if len(p.Alternatives) > 0 {
		t.Line("These layouts would: %s.", strings.Join(p.Alternatives, ", "))
	}
	t.Line("A larger GPU, lower precision (model.weights) or offloading (layout.offload) may also do.")
}

func groups(all [][]int) string {
	var names []string
	for i, g := range all {
		switch {
		case len(all) > listedGroups && i == listedGroups-1:
			names = append(names, "...")
		case i >= listedGroups && i < len(all)-1:
		case len(g) <= 2:
			names = append(names, "{"+strings.ReplaceAll(list(g), " ", "")+"}")
		default:
			names = append(names, "{"+strconv.Itoa(g[0])+".."+strconv.Itoa(g[len(g)-1])+"}")
		}
	}
	return strings.Join(names, " ")
}
