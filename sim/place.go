package sim

import (
	"fmt"
	"slices"

	"moesim/internal/collective"
	"moesim/sim/internal/step"
	"moesim/units"
)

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
	// A long request holds GrowingBytes for each of its tokens, and BoundedBytes of full windows and state.
	GrowingBytes int64 `json:"kv_growing_bytes_per_token_per_gpu"`
	BoundedBytes int64 `json:"kv_bounded_bytes_per_request_per_gpu"`

	// For a batch of Tokens, spread evenly over the ranks.
	Tokens               int     `json:"tokens"`
	AssignmentsPerExpert float64 `json:"assignments_per_expert"`
	LogicalDispatchBytes int64   `json:"logical_dispatch_bytes_per_rank"`
	WireDispatchBytes    int64   `json:"wire_dispatch_bytes_per_rank"`

	AttentionGroups [][]int `json:"attention_groups"`
	ExpertGroups    [][]int `json:"expert_groups"`

	// FetchGiB is what a DWDP rank fetches for each MoE layer. Its weights include two buffers of that size.
	FetchGiB float64 `json:"fetch_gib_per_layer,omitempty"`
	// FFN is set if the experts have GPUs of their own. The other sizes are then an attention GPU's.
	FFN *FFNPlacement `json:"ffn,omitempty"`

	Prefill *Placement `json:"prefill,omitempty"`

	// Notes name what was ignored in the recordings and the map.
	Notes []string `json:"-"`
}

// FFNPlacement is what each of a side's FFN GPUs holds.
type FFNPlacement struct {
	GPU        string  `json:"gpu"`
	GPUs       int     `json:"gpus"`
	WeightsGiB float64 `json:"weights_gib_per_gpu"`
	RuntimeGiB float64 `json:"runtime_gib_per_gpu"`
	HBMGiB     float64 `json:"hbm_gib_per_gpu"`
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
	if !c.Model.CountsOnly() {
		if _, err := c.fitResized(); err != nil {
			return nil, err
		}
	}
	var notes []string
	if c.Model.Experts > 0 && !c.Model.CountsOnly() { // the skew does not change what a GPU holds, but must suit the model
		pool, err := c.Pools.pool(&c)
		if err != nil {
			return nil, err
		}
		notes = pool.Popularity().Notes()
	}
	p, err := c.place(&c.Serve, c.servingRole(), tokens, longest)
	if err != nil {
		return nil, err
	}
	p.Notes = slices.Concat(notes, p.Notes)
	if c.Prefill == nil {
		return p, nil
	}
	p.Prefill, err = c.place(c.Prefill, Prefill, tokens, longest)
	if err != nil {
		return nil, c.onSide(c.Prefill, err)
	}
	for _, note := range p.Prefill.Notes {
		if !slices.Contains(p.Notes, note) {
			p.Notes = append(p.Notes, "on the prefill side, "+note)
		}
	}
	return p, nil
}

func (c *Config) place(s *Side, role Role, tokens, longest int) (*Placement, error) {
	m := &c.Model
	f, err := s.FitLaunched(m, role)
	if err != nil {
		return nil, err
	}
	changes := f.Changes
	if asGiven, _ := s.fitAs(m, role); !asGiven.Budget.Fits(1) { // the answer is then that the engine does not start
		f = asGiven
	}
	plan, b := f.Plan, &f.Budget
	// An engine that checks its context as it starts needs room for a request of that length, whatever the workload.
	shortOfContext := s.Engine.Traits().ChecksContext && !m.CountsOnly() && b.Fits(longest) && !b.Fits(m.MaxContext)
	if shortOfContext {
		longest = m.MaxContext
	}
	p := &Placement{
		Layout: plan.String(), GPU: s.GPU.Name, GPUs: plan.GPUs(),
		TotalParams: m.TotalParams(), ActiveParams: m.ActiveParams(),
		ExpertsPerRank: plan.ExpertsKept(), ExpertSlices: plan.Slices(),
		WeightsGiB: (plan.Fullest().Loaded - plan.Offload).GiB(), IdealWeightsGiB: plan.Fullest().IdealWeights.GiB(),
		RuntimeGiB: b.Runtime.GiB(), KVGiB: max(b.KV, 0).GiB(), RequiredGiB: b.Required(longest).GiB(),
		UsableGiB: b.Usable.GiB(), HBMGiB: s.GPU.HBM.GiB(), Fits: b.Fits(longest), Sum: b.Sum(longest),
		Tokens: tokens, AttentionGroups: plan.AttentionGroups(), ExpertGroups: plan.ExpertGroups(),
	}
	p.MoELayer.Total, p.MoELayer.Active = m.MoELayerParams()
	p.FetchGiB = plan.FetchBytes().GiB()
	if ffn := b.FFN; ffn != nil {
		p.FFN = &FFNPlacement{plan.ExpertsGPU.Name, plan.FFN * plan.Replicas, ffn.Weights.GiB(), ffn.Runtime.GiB(), ffn.HBM.GiB()}
	}
	if f.given != nil {
		p.Notes = f.given.Notes
	}
	p.Notes = slices.Concat(p.Notes, changes)
	if shortOfContext {
		p.Notes = append(p.Notes, fmt.Sprintf("the engine starts only if one request of its whole context fits; lower model.max_context (--max-model-len) from %d", m.MaxContext))
	}
	if !p.Fits {
		p.Alternatives = s.alternatives(m, longest)
	}
	if !m.CountsOnly() {
		p.KVBytesPerToken, p.KVTokensPerDPRank = new(int64(b.FullBytes+b.LocalBytes)), new(int64(f.KVTokens(longest)))
		p.GrowingBytes = int64(b.FullBytes)
		p.BoundedBytes = int64(b.RequestBytes(m.MaxContext)) - p.GrowingBytes*int64(m.MaxContext)
		if m.Compressed() { // its windows only repeat the last few tokens
			*p.KVBytesPerToken = p.GrowingBytes
		}
	}
	if m.Experts > 0 {
		assignments := float64(tokens) * float64(m.TopK)
		p.AssignmentsPerExpert = assignments / float64(m.Experts)
		p.LogicalDispatchBytes = int64(assignments * float64(plan.DispatchWidth()) * units.BF16.WeightBytes() / float64(plan.AttentionRanks()))
		fabric := collective.New(s.GPU, f.Profile.Name, c.calibration().Collectives, collective.Scale{})
		p.WireDispatchBytes = int64(step.WireBytes(plan, fabric, tokens))
	}
	return p, nil
}
