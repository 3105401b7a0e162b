package sim

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"moesim/sim/calibration"
)

// Without evidence, layouts that differ by less than this are not told apart.
const defaultRankingError = 0.1

// Trust says how far a result can be relied on, from the measured runs most like it.
type Trust struct {
	// Validated is false if no measured run had this engine, GPU generation and kind of deployment.
	Validated bool `json:"validated"`
	Runs      int  `json:"runs"`
	// Median absolute errors, as fractions, of those runs while left out of the fit.
	TPOTError *float64 `json:"tpot_error"`
	TTFTError *float64 `json:"ttft_error"`
	// Unvalidated names what this deployment uses that no measured run did.
	Unvalidated []string `json:"unvalidated"`
	Summary     string   `json:"summary"`

	rankingError float64
}

// RankingError returns the relative gap between two candidates below which
// measured runs were not ordered reliably.
func (t Trust) RankingError() float64 { return cmp.Or(t.rankingError, defaultRankingError) }

// Kind returns the class of deployments whose measured error applies to this one.
func (c *Config) Kind() calibration.Kind {
	return calibration.Kind{
		Engine: c.Serve.Engine.Name, Generation: c.Serve.GPU.Generation, MoE: c.Model.Experts > 0,
		Disaggregated: c.Prefill != nil, AttentionDP: c.Serve.Layout.DP > 1, Speculative: c.Serve.Engine.DraftTokens > 0,
	}
}

func (d *deployment) trust() Trust {
	cal, kind := d.calibration(), d.Kind()
	t := Trust{Unvalidated: d.unvalidated(), rankingError: cal.RankingError}
	words := []string{kind.Engine, kind.Generation + " GPUs", map[bool]string{true: "MoE", false: "dense"}[kind.MoE]}
	for _, trait := range []struct {
		has  bool
		word string
	}{{kind.Disaggregated, "disaggregated"}, {kind.AttentionDP, "attention DP"}, {kind.Speculative, "MTP"}} {
		if trait.has {
			words = append(words, trait.word)
		}
	}
	if i := slices.IndexFunc(cal.Evidence, func(e calibration.Evidence) bool { return e.Kind == kind }); i >= 0 {
		e := cal.Evidence[i]
		t.Validated, t.Runs, t.TPOTError, t.TTFTError = true, e.Runs, &e.TPOTError, &e.TTFTError
		t.Summary = fmt.Sprintf("Median error: TPOT %.0f%%, TTFT %.0f%%, on %d measured runs like this (%s).",
			100*e.TPOTError, 100*e.TTFTError, e.Runs, strings.Join(words, ", "))
	} else {
		t.Summary = fmt.Sprintf("Nothing like this was validated (%s); measure it before you buy.", strings.Join(words, ", "))
	}
	if t.Validated && len(t.Unvalidated) > 0 {
		t.Summary += " None of them had " + strings.Join(t.Unvalidated, " or ") + "."
	}
	return t
}

func (d *deployment) unvalidated() []string {
	features := []string{}
	add := func(name string, used func(*side) bool) {
		if slices.ContainsFunc(d.sides(), used) {
			features = append(features, name)
		}
	}
	add("pipeline stages", func(s *side) bool { return s.Plan.PP > 1 })
	add("decode context parallelism", func(s *side) bool { return s.Plan.DCP > 1 })
	add("offloading", func(s *side) bool { return s.Plan.Offload > 0 })
	add("micro-batch overlap", func(s *side) bool { return s.Plan.Overlap })
	add("periodic EPLB", func(s *side) bool { return s.Balance.EPLB == PeriodicEPLB })
	add("a capacity factor", func(s *side) bool { return s.Balance.CapacityFactor > 0 })
	add("links between racks", func(s *side) bool { return s.Plan.ExpertGroup.Racks > 1 })
	add("faults", func(*side) bool { return len(d.Faults) > 0 })
	return features
}
