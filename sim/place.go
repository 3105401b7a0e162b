package sim

import (
	"cmp"
	"strings"

	"moesim/input"
	"moesim/sim/engine"
	"moesim/sim/layout"
	"moesim/sim/step"
	"moesim/skew"
	"moesim/topology/collective"
	"moesim/units"
	"moesim/workload/model"
)

// A Fitting is a side laid out on its GPUs.
type Fitting struct {
	Plan    *layout.Plan
	Profile engine.Profile // with the engine's defaults filled in
	Budget  engine.Budget

	given *skew.Placement // read from a file
}

// Fit lays a model out on a side. It fails if the layout is illegal, and not
// if memory is short.
func (s *Side) Fit(m *model.Model) (*Fitting, error) {
	f := &Fitting{}
	extras := layout.Extras{SpareSlots: s.Balance.RedundantExperts, Draft: s.Engine.DraftTokens > 0}
	var err error
	if s.Balance.Map != "" && s.Layout.EP > 1 {
		if f.given, err = skew.ReadPlacement(s.Balance.Map, SkewShape(m), s.Layout.EP); err != nil {
			return nil, err
		}
		extras.SpareSlots = len(f.given.Slots[0]) - m.Experts
	}
	if f.Plan, err = layout.New(s.Layout, *m, s.GPU, extras); err != nil {
		return nil, err
	}
	if err := s.Balance.check(f.Plan); err != nil {
		return nil, err
	}
	f.Profile = s.Engine.For(f.Plan)
	f.Budget = engine.NewBudget(f.Plan, &f.Profile)
	return f, nil
}

// maxSuggestedGPUs bounds the search for layouts that fit.
const maxSuggestedGPUs = 256

// fitting returns the layouts of the fewest GPUs that hold a request of the
// given length, among those that keep accepts.
func (s *Side) fitting(m *model.Model, tokens int, keep func(layout.Layout) bool) []layout.Layout {
	trial := Side{GPU: s.GPU, Engine: s.Engine}
	for n := 1; n <= maxSuggestedGPUs; n *= 2 {
		var found []layout.Layout
		for _, trial.Layout = range layout.Candidates(n) {
			if trial.Layout.Offload = s.Layout.Offload; !keep(trial.Layout) {
				continue
			}
			if f, err := trial.Fit(m); err == nil && f.Budget.Fits(tokens) {
				found = append(found, trial.Layout)
			}
		}
		if found != nil {
			return found
		}
	}
	return nil
}

// SmallestTP returns the smallest legal TP that holds a request of the given
// length. Experts stay whole, or stages are added, only where TP alone cannot do.
func (s *Side) SmallestTP(m *model.Model, tokens int) (layout.Layout, bool) {
	for _, keep := range []func(layout.Layout) bool{
		func(l layout.Layout) bool { return l.DP == 1 && l.PP == 1 && (l.EP == 1 || l.EP == l.TP) },
		func(l layout.Layout) bool { return l.DP == 1 },
	} {
		if found := s.fitting(m, tokens, keep); found != nil {
			return found[0], true
		}
	}
	return layout.Layout{}, false
}

// alternatives names a few of the smallest layouts that fit.
func (s *Side) alternatives(m *model.Model, tokens int) []string {
	const most = 4
	names := []string{}
	plain := func(l layout.Layout) bool {
		return (l.EP == 1 && l.DP == 1 || l.EP == l.Ranks()) && (l.PP == 1 || l.TP >= s.GPU.GPUsPerNode)
	}
	for _, l := range s.fitting(m, tokens, plain) {
		names = append(names, l.String())
	}
	return names[:min(len(names), most)]
}

// checkRoom returns a problem if a side has no room for any request.
func (s *Side) checkRoom(m *model.Model, f *Fitting, longest int) error {
	b := &f.Budget
	switch {
	case b.Fits(1) && (b.KV >= b.RequestBytes(f.Profile.BlockTokens) || f.Profile.KVTokens > 0):
		return nil
	case b.Reserve > 0 && b.Fits(1):
		return input.Problemf("engine.reserve", "%v leaves no KV space after %v of runtime", b.Reserve, b.Runtime).Try("raise it")
	}
	p := input.Problemf("layout", "%s does not fit %s on %s: %s", m.Name, f.Plan.Layout, s.GPU.Name, b.Sum(longest))
	if names := s.alternatives(m, longest); len(names) > 0 {
		return p.Try("these layouts would: %s; so might a larger GPU, lower model.weights or layout.offload", strings.Join(names, ", "))
	}
	return p.Try("no layout of up to %d GPUs does; try a larger GPU, lower model.weights or shorter requests", maxSuggestedGPUs)
}

// Longest returns the longest request of the workload that the model accepts.
func (c *Config) Longest() (int, error) {
	_, _, longest, err := c.Workload.Lengths()
	return min(longest, cmp.Or(c.Model.MaxContext, longest)), err
}

// Placement is what each GPU of a side holds. Sizes are those of the fullest GPU.
type Placement struct {
	Layout       string `json:"layout"`
	GPU          string `json:"gpu"`
	GPUs         int    `json:"gpus"`
	TotalParams  int64  `json:"total_params"`
	ActiveParams int64  `json:"active_params"`
	MoELayer     struct {
		Total  int64 `json:"total"`
		Active int64 `json:"active"`
	} `json:"moe_layer_params"`
	ExpertsPerRank int `json:"experts_per_rank"`
	ExpertSlices   int `json:"expert_slices"`

	WeightsGiB      float64  `json:"weights_gib_per_gpu"`
	IdealWeightsGiB float64  `json:"ideal_weights_gib_per_gpu"`
	RuntimeGiB      float64  `json:"runtime_gib_per_gpu"`
	KVGiB           float64  `json:"kv_gib_per_gpu"`
	RequiredGiB     float64  `json:"required_gib_per_gpu"`
	UsableGiB       float64  `json:"usable_gib_per_gpu"`
	HBMGiB          float64  `json:"hbm_gib_per_gpu"`
	Fits            bool     `json:"fits"`
	Sum             string   `json:"sum"`
	Alternatives    []string `json:"layouts_that_fit,omitempty"`

	// Nil for a model that is given by parameter counts alone. With windowed
	// layers, the capacity is for requests of the workload's greatest length.
	KVBytesPerToken   *int64 `json:"kv_bytes_per_token_per_gpu"`
	KVTokensPerDPRank *int64 `json:"kv_tokens_per_dp_rank"`

	// For a batch of Tokens, spread evenly over the ranks.
	Tokens               int     `json:"tokens"`
	AssignmentsPerExpert float64 `json:"assignments_per_expert"`
	LogicalDispatchBytes int64   `json:"logical_dispatch_bytes_per_rank"`
	WireDispatchBytes    int64   `json:"wire_dispatch_bytes_per_rank"`

	AttentionGroups [][]int `json:"attention_groups"`
	ExpertGroups    [][]int `json:"expert_groups"`

	Prefill *Placement `json:"prefill,omitempty"`
}

// Place says what each GPU holds and whether it fits, with batch figures for
// the given tokens. Not fitting is an answer, not an error.
func Place(c Config, tokens int) (*Placement, error) {
	if err := c.Validate(); err != nil {
		return nil, err
	}
	longest, err := c.Longest()
	if err != nil {
		return nil, err
	}
	p, err := c.place(&c.Serve, tokens, longest)
	if err != nil || c.Prefill == nil {
		return p, err
	}
	if p.Prefill, err = c.place(c.Prefill, tokens, longest); err != nil {
		return nil, onPrefillSide(err)
	}
	return p, nil
}

func (c *Config) place(s *Side, tokens, longest int) (*Placement, error) {
	m := &c.Model
	f, err := s.Fit(m)
	if err != nil {
		return nil, err
	}
	plan, b := f.Plan, &f.Budget
	p := &Placement{
		Layout: plan.String(), GPU: s.GPU.Name, GPUs: plan.GPUs(),
		TotalParams: m.TotalParams(), ActiveParams: m.ActiveParams(),
		ExpertsPerRank: plan.ExpertsPerRank(), ExpertSlices: plan.Slices(),
		WeightsGiB: (plan.Fullest().Weights - plan.Offload).GiB(), IdealWeightsGiB: plan.Fullest().IdealWeights.GiB(),
		RuntimeGiB: b.Runtime.GiB(), KVGiB: max(b.KV, 0).GiB(), RequiredGiB: b.Required(longest).GiB(),
		UsableGiB: b.Usable.GiB(), HBMGiB: s.GPU.HBM.GiB(), Fits: b.Fits(longest), Sum: b.Sum(longest),
		Tokens: tokens, AttentionGroups: plan.Groups(plan.TP), ExpertGroups: plan.Groups(plan.Ranks()),
	}
	p.MoELayer.Total, p.MoELayer.Active = m.MoELayerParams()
	if !p.Fits {
		p.Alternatives = s.alternatives(m, longest)
	}
	if !m.CountsOnly() {
		p.KVBytesPerToken, p.KVTokensPerDPRank = new(int64(b.FullBytes+b.LocalBytes)), new(int64(f.KVTokens(longest)))
	}
	if m.Experts > 0 {
		assignments := float64(tokens) * float64(m.TopK)
		p.AssignmentsPerExpert = assignments / float64(m.Experts)
		p.LogicalDispatchBytes = int64(assignments * float64(m.Hidden) * units.BF16.WeightBytes() / float64(plan.Ranks()))
		fabric := collective.New(s.GPU, f.Profile.Name, c.calibration().Collectives, collective.Scale{Latency: 1, Transfer: 1})
		p.WireDispatchBytes = int64(step.WireBytes(plan, fabric, tokens))
	}
	return p, nil
}

// KVTokens returns the tokens that a DP rank can cache, in requests of the given length.
func (f *Fitting) KVTokens(length int) int {
	space := f.Budget.Space(&f.Profile)
	switch {
	case !f.Budget.Fits(0):
		return 0
	case space.Bounded == nil:
		return space.Blocks * space.BlockTokens
	}
	return int(float64(space.Blocks) * float64(length) / float64(space.BlocksFor(length, length)))
}
