// Package gating says which experts tokens choose.
//
// A [Popularity] gives each expert's share of a layer's assignments, from a
// distribution or a recording. A [Router] turns shares into each token's
// experts, and a [Drawer] straight into a batch's counts. Only [Read] and
// [ReadMap] open files.
//
// Layers are MoE layers, numbered from 0. Dense layers do not count.
package gating

import "moesim/input"

// Limits on a model's shape.
const (
	MaxExperts = 1 << 16 // ids are kept in 16 bits
	MaxTopK    = 64      // a token's choices are kept in an array of this size

	maxSigma = 10 // the top k experts then take nearly everything
)

// DefaultOverloaded is the load over the mean above which an expert is
// overloaded, unless [skew.Config.Overloaded] says otherwise.
const DefaultOverloaded = 1.5

// Shape is what routing needs to know of a model.
type Shape struct {
	Layers      []int // the model's index of each MoE layer
	ModelLayers int   // dense layers included
	Experts     int   // routed experts in a layer
	TopK        int

	Gate           string // "softmax" (also ""), "sigmoid" or "sigmoid-bias"
	Groups         int    // groups of consecutive experts; 0 or 1 without groups
	GroupsPerToken int    // groups that a token may use; 0 without a limit

	HashLayers, Vocab int // the leading MoE layers that route by token id, and the number of ids

	Sigma, Cluster float64 // the model's default skew
}

func (s Shape) validate() error {
	switch {
	case s.Experts < 1 || s.Experts > MaxExperts:
		return input.Problemf("model", "found %d experts, expected 1 to %d", s.Experts, MaxExperts)
	case s.TopK < 1 || s.TopK > min(s.Experts, MaxTopK):
		return input.Problemf("model", "found top-%d, expected 1 to %d", s.TopK, min(s.Experts, MaxTopK))
	case !(s.Sigma >= 0 && s.Sigma <= maxSigma && s.Cluster >= 0 && s.Cluster <= 1):
		return input.Problemf("model", "found a default skew with sigma %g and cluster %g, expected 0 to %d and 0 to 1",
			s.Sigma, s.Cluster, maxSigma)
	}
	return nil
}
