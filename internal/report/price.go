package report

import (
	"fmt"
	"slices"

	"moesim/sim"
)

// AtPrice returns the words that follow an amount in dollars, which are none if the price is the user's.
func AtPrice(source sim.PriceSource) string {
	if source == sim.CostModelPrice {
		return " at a cost model's price"
	}
	return ""
}

// PriceNote names the listed GPUs whose prices are not the user's. It is empty if there are none.
func (p *Plan) PriceNote() string {
	var gpus []string
	for _, c := range slices.Concat(p.Candidates, p.Frontier) {
		if c.PriceSource == sim.CostModelPrice && !slices.Contains(gpus, c.GPU) {
			gpus = append(gpus, c.GPU)
		}
	}
	if gpus == nil {
		return ""
	}
	return fmt.Sprintf("Dollars for %s are a cost model's, not a quote; give yours like --gpus %s=2.50.", sentenceList(gpus), gpus[0])
}
