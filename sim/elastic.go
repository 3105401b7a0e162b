package sim

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"moesim/input"
	"moesim/internal/layout"
	"moesim/sim/internal/cluster"
	"moesim/sim/internal/step"
	"moesim/sim/policy"
	"moesim/units"
)

// defaultRegroup stands for noticing a loss and forming new communicators. No published timing was found.
const defaultRegroup = units.Duration(5 * time.Second)

// A Resize gives every aggregated or decode replica another number of DP ranks.
type Resize struct {
	At units.Duration `toml:"at" help:"When new GPUs are ready to take weights, or old ones stop taking requests"`
	DP int            `toml:"dp" help:"DP ranks from then on; each keeps its slots, so the spare ones grow or shrink"`
}

// A Regrouping is one change of an elastic expert group.
type Regrouping struct {
	Replica int     `json:"replica"`
	StartS  float64 `json:"start_s"`
	// DoneS is when all experts were in place. It is nil if another change or the end of the run came first.
	DoneS  *float64 `json:"done_s"`
	FromDP int      `json:"from_dp"`
	ToDP   int      `json:"to_dp"`
	// MovedGiB came from other GPUs, and LoadedGiB from host memory.
	MovedGiB  float64 `json:"moved_gib"`
	LoadedGiB float64 `json:"loaded_gib"`
	// MissingExperts, over all MoE layers, were on no GPU meanwhile.
	MissingExperts int `json:"missing_experts"`
}

func (c *Config) validateResizes() error {
	var problems []error
	for i, resize := range c.Resizes {
		refuse := func(bad bool, key, msg, hint string) {
			if bad {
				problems = append(problems, &input.Problem{Key: fmt.Sprintf("resizes.%d.%s", i, key), Msg: msg, Hint: hint})
			}
		}
		refuse(i == 0 && !c.Serve.Balance.Elastic, "dp", "only an elastic expert group can be resized", "set balance.elastic = true")
		refuse(i == 0 && c.Serve.Balance.Map != "", "dp", "balance.map is for one number of ranks", "remove one of them")
		refuse(resize.DP < 2 || resize.DP > layout.MaxReplicaGPUs, "dp", fmt.Sprintf("%d is outside 2 to %d", resize.DP, layout.MaxReplicaGPUs), "")
		refuse(i > 0 && resize.At <= c.Resizes[i-1].At || resize.At.Std() > horizon, "at",
			fmt.Sprintf("%v is out of order or beyond ten years", resize.At), "list the resizes from the earliest to the latest")
	}
	return errors.Join(problems...)
}

// withDP returns the side with another number of DP ranks, each with as many slots as before.
func (s Side) withDP(dp, experts int) Side {
	l := s.Layout.WithDefaults()
	each := units.CeilDiv(experts+s.Balance.RedundantExperts, l.EP)
	s.Layout.DP, s.Layout.EP = dp, dp*l.TP
	s.Balance.RedundantExperts = each*s.Layout.EP - experts
	if s.Balance.Policy == "hierarchical" { // it holds only at sizes that the nodes divide
		s.Balance.Policy = "auto"
	}
	return s
}

// grown returns the deployment at its largest, with a first resize to the size at which it starts.
func (c Config) grown() *Config {
	start := c.Serve.Layout.WithDefaults().DP
	most := start
	for _, resize := range c.Resizes {
		most = max(most, min(resize.DP, layout.MaxReplicaGPUs))
	}
	if most == start {
		return &c
	}
	c.Serve = c.Serve.withDP(most, c.Model.Experts)
	if c.Resizes[0].At > 0 {
		c.Resizes = slices.Concat([]Resize{{DP: start}}, c.Resizes)
	}
	return &c
}

// fitResized returns the serving side's fitting at its largest resize, or nil if it has no resizes.
// The engine chooses its limits and allocates its KV cache as it starts, so those stay as they were.
func (c *Config) fitResized() (*Fitting, error) {
	if c.Resizes == nil {
		return nil, nil
	}
	f, err := c.FitSide(&c.Serve)
	if err != nil {
		return nil, err
	}
	for i, resize := range c.Resizes {
		key, each := fmt.Sprintf("resizes.%d.dp", i), f.Plan.ExpertsPerRank()*f.Plan.TP
		if resize.DP*each < c.Model.Experts {
			return nil, input.Problemf(key, "%d DP ranks of %d slots cannot hold the %d experts", resize.DP, each, c.Model.Experts).
				Try("keep at least %d, or raise balance.redundant_experts", units.CeilDiv(c.Model.Experts, each))
		}
		resized := c.Serve.withDP(resize.DP, c.Model.Experts)
		other, err := resized.Fit(&c.Model)
		if err != nil {
			return nil, input.Problemf(key, "at that size, %s", input.Problems(err)[0].Msg)
		}
		if other.Plan.DP > f.Plan.DP {
			f.Plan = other.Plan
		}
	}
	return f, nil
}

// elasticity tells a cluster how a side's expert groups change, or returns nil if they do not.
func (d *deployment) elasticity(s *side) *cluster.Elasticity {
	b := &s.Balance
	if !b.Elastic {
		return nil
	}
	timers := map[int]*step.Timer{s.Plan.DP: s.timer}
	e := &cluster.Elasticity{
		NewBalancer: func() policy.Balancer { return d.Policies.balancer(s) },
		Shares: func(now time.Duration) [][]float64 {
			return d.popularity.Shares(d.popularity.Epoch(now), d.promptShare(s.role))
		},
		DP: s.Plan.DP, Pause: cmp.Or(b.Regroup, defaultRegroup).Std(), Blocking: b.Blocking, Free: d.freeRebalancing,
	}
	e.Timer = func(dp int) *step.Timer {
		if _, known := timers[dp]; known || dp < 2 {
			return timers[dp]
		}
		whole := *s.Side
		whole.Balance.Map, whole.Balance.RedundantExperts = "", s.Plan.Slots-d.Model.Experts
		timers[dp] = nil
		if part := whole.withDP(dp, d.Model.Experts); part.Balance.RedundantExperts >= 0 {
			if f, err := part.Fit(&d.Model); err == nil {
				timers[dp] = step.NewTimer(f.Plan, &s.Profile, d.calibration())
			}
		}
		return timers[dp]
	}
	if len(d.Resizes) > 0 && d.Resizes[0].At == 0 {
		e.DP = d.Resizes[0].DP
	}
	return e
}

func (s *simulation) scheduleResizes() {
	for _, resize := range s.Resizes {
		if resize.At > 0 {
			s.cluster.At(resize.At.Std(), func() { s.cluster.Roles[0].Resize(resize.DP) })
		}
	}
}

// regroupings lists the changes of every elastic group, replica by replica.
func (s *simulation) regroupings() (all []Regrouping) {
	for _, r := range s.cluster.Roles[0].Replicas {
		for _, g := range r.Regroupings {
			one := Regrouping{r.Index, g.Start.Seconds(), nil, g.From, g.To, g.Moved.GiB(), g.Loaded.GiB(), g.Missing}
			if g.Done > 0 {
				one.DoneS = new(g.Done.Seconds())
			}
			all = append(all, one)
		}
	}
	return all
}

// elasticWarnings say why an elastic group did not do what was asked of it.
func (s *simulation) elasticWarnings() (warnings []string) {
	side, role := s.serving(), s.cluster.Roles[0]
	if role.Elasticity == nil {
		return nil
	}
	if plan := side.Plan; s.FaultyRanks(Outage) != nil && role.Elasticity.Timer(plan.DP-1) == nil {
		warnings = append(warnings, fmt.Sprintf(
			"balance.elastic: without one DP rank the rest cannot hold every expert, so the whole replica goes down; that needs dp above 2 and %d redundant experts",
			units.CeilDiv(s.Model.Experts, (plan.DP-1)*plan.TP)*plan.EP-s.Model.Experts))
	}
	for _, resize := range s.Resizes {
		if resize.At.Std() > s.now() {
			return append(warnings, fmt.Sprintf("the resize at %v comes after the run has ended", resize.At))
		}
	}
	return warnings
}
