package report

import (
	"fmt"

	"moesim/sim"
)

// hardware counts a side's GPUs, by kind if it has two.
func hardware(s *sim.Side) string {
	l := s.Layout.WithDefaults()
	experts, _ := l.ExpertsOn(s.GPU) // an unknown one is reported when the layout is used
	if experts.Name == s.GPU.Name {
		return Count(l.GPUs()) + " x " + gpuName(&s.GPU)
	}
	ffn := l.FFN * l.Replicas
	return fmt.Sprintf("%s x %s + %s x %s", Count(l.GPUs()-ffn), gpuName(&s.GPU), Count(ffn), gpuName(&experts))
}

// bubbles says how long each side of an attention-FFN split waits, and what to try.
func bubbles(side *sim.SideResult) string {
	const full = 0.1 // a side that waits less than this sets the pace
	b := side.Bubbles
	text := fmt.Sprintf("Bubbles: attention GPUs wait %s of the time, and FFN GPUs %s. ", Percent(b.Attention), Percent(b.FFN))
	switch {
	case max(b.Attention, b.FFN) < 2*full:
		return text + "The two sides are well matched."
	case b.Attention < full:
		return text + "Attention sets the pace, so try fewer FFN GPUs; compare finds the best ratio."
	case b.FFN < full:
		return text + "The experts set the pace, so try more FFN GPUs; compare finds the best ratio."
	case side.StepShares[sim.Skew] > side.StepShares[sim.Links]:
		return text + "Both wait for the busiest experts, which EPLB would spread."
	}
	return text + "Neither is kept busy; try more layout.micro_batches, or more FFN GPUs to share the traffic."
}

// designHoldings returns what DWDP or FFN GPUs add to a side's [holdings].
func designHoldings(p *sim.Placement) (rows [][]string) {
	if p.FetchGiB > 0 {
		rows = append(rows, []string{"Fetched experts", fmt.Sprintf("%.2f GiB for each layer, into two buffers that count as weights", p.FetchGiB)})
	}
	if f := p.FFN; f != nil {
		rows = append(rows, []string{"FFN GPUs", fmt.Sprintf("%s x %s, each with %.2f GiB of experts and nothing else", Count(f.GPUs), f.GPU, f.WeightsGiB)})
	}
	return rows
}

// designFindings returns what DWDP or balancing at dispatch adds to a layer's [Layer.Findings].
func designFindings(l *sim.LayerResult) (lines []string) {
	if l.FetchUS > 0 {
		lines = append(lines, fmt.Sprintf("Fetching its experts takes %s us, beside the layer before and its attention. "+
			"The rank waits for whatever those do not cover.", Number(l.FetchUS)))
	}
	if l.BalancingUS > 0 {
		lines = append(lines, fmt.Sprintf("The first %s us of dispatch go to working out where tokens are sent.", Number(l.BalancingUS)))
	}
	return lines
}
