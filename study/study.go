// Package study holds what the answers of its three packages share:
// [moesim/study/compare] sets layouts side by side, [moesim/study/explain] finds
// what holds one deployment back, and [moesim/study/plan] finds the cheapest that meets an SLO.
package study

import "moesim/sim"

// An Estimate is a figure's mean over seeds, with Student's 95% interval for that
// mean. With one seed the interval is the figure itself.
type Estimate struct {
	Mean float64 `json:"mean"`
	Low  float64 `json:"low"`
	High float64 `json:"high"`

	Samples []float64 `json:"samples"` // one for each seed
}

// A Sensitivity is what more of one hardware resource does to the same requests.
type Sensitivity struct {
	// Resource is hbm_bandwidth, hbm, flops, scale_up_bandwidth or nic_bandwidth.
	Resource string `json:"resource"`
	// Name is the resource in a sentence.
	Name string `json:"-"`
	// Factor is how much of it the GPUs were given, over what they have.
	Factor float64 `json:"factor"`
	*sim.Effect
	// LoadRatio is the highest rate within the SLO, with over without. Only a plan finds it.
	LoadRatio *float64 `json:"load_ratio,omitempty"`
}
