package sim

import (
	"time"

	"moesim/sim/metrics"
	"moesim/skew"
	"moesim/workload"
)

// Result is what a run measured. Latencies and throughput are defined as
// vllm bench serve defines them, over the measuring window if there is one.
// A statistic without samples is nil.
type Result struct {
	Layout    string   `json:"layout"` // with a prefill side, "prefill/decode"
	GPUs      int      `json:"gpus"`
	DurationS float64  `json:"duration_s"`
	Requests  Requests `json:"requests"`
	Steps     int64    `json:"steps"`

	Preemptions int64 `json:"preemptions"`
	Overloaded  bool  `json:"overloaded"` // an open-loop backlog grew until arrivals ended

	InputTokens            int64    `json:"input_tokens"`
	OutputTokens           int64    `json:"output_tokens"`
	RequestsPerS           *float64 `json:"requests_per_s"`
	OutputTokensPerS       *float64 `json:"output_tokens_per_s"`
	OutputTokensPerSPerGPU *float64 `json:"output_tokens_per_s_per_gpu"`
	PrefixHitRate          *float64 `json:"prefix_hit_rate"`

	// Nil where the GPU's price or power is unknown. Energy is at board power.
	USDPerMillionOutputTokens *float64    `json:"usd_per_million_output_tokens"`
	KWhPerMillionOutputTokens *float64    `json:"kwh_per_million_output_tokens"`
	PriceSource               PriceSource `json:"price_source,omitempty"`

	TTFT metrics.Distribution `json:"ttft_ms"`
	TPOT metrics.Distribution `json:"tpot_ms"`
	ITL  metrics.Distribution `json:"itl_ms"`
	E2E  metrics.Distribution `json:"e2e_ms"`

	SLO     *Attainment   `json:"slo,omitempty"`
	Classes []ClassResult `json:"classes,omitempty"`
	Limit   Limit         `json:"limit"`
	Trust   Trust         `json:"trust"`
	Sides   []SideResult  `json:"sides"`
	Skew    *SkewResult   `json:"skew"` // nil for a dense model
	Ranks   []Rank        `json:"ranks"`

	Series []metrics.Point `json:"series"`

	// Warnings are about the inputs and about how far the figures can be trusted.
	Warnings []string `json:"-"`
	// Timeline has the steps that [Config.TimelineSteps] chose.
	Timeline []TimedStep `json:"-"`
}

// Requests counts what became of the requests of the whole run. Offered is the
// sum of the next three.
type Requests struct {
	Offered   int64 `json:"offered"`
	Completed int64 `json:"completed"`
	Rejected  int64 `json:"rejected"` // could never fit
	Failed    int64 `json:"failed"`   // lost to a fault
	Retried   int64 `json:"retried"`  // attempts that a fault ended and that were sent again
}

// Attainment compares a run with its SLO.
type Attainment struct {
	Met bool `json:"met"` // every percentile is within its limit, and the run is not overloaded
	// Margin is the greatest ratio of a percentile to its limit, and Binding names that limit.
	Margin  float64 `json:"margin"`
	Binding string  `json:"binding"`
	// GoodputPerS counts the requests that kept within every limit.
	GoodputPerS  *float64 `json:"goodput_per_s"`
	GoodFraction *float64 `json:"good_fraction"`
}

// ClassResult is the latency of one class of requests.
type ClassResult struct {
	Name string               `json:"name"`
	TTFT metrics.Distribution `json:"ttft_ms"`
	TPOT metrics.Distribution `json:"tpot_ms"`
	E2E  metrics.Distribution `json:"e2e_ms"`
}

// Resource is something that can limit a deployment.
type Resource string

// The resources.
const (
	HBM         Resource = "hbm"
	Compute     Resource = "compute"
	Links       Resource = "links"
	Skew        Resource = "skew"
	Host        Resource = "host"
	KVSpace     Resource = "kv-space"
	BatchLimit  Resource = "batch-limit" // max_running_requests
	OfferedLoad Resource = "offered-load"
)

// Limit says what holds a deployment back, on its busiest side.
type Limit struct {
	Resource Resource `json:"resource"`
	Side     Role     `json:"side"`
	// StepShares divide the time of steps among HBM, compute, links, skew and host.
	StepShares map[Resource]float64 `json:"step_shares"`
	// Shares of the run in which a DP rank held requests back for want of
	// blocks or slots, and in which the side had no step to run.
	KVStalled    float64 `json:"kv_stalled"`
	SlotsStalled float64 `json:"slots_stalled"`
	NoWork       float64 `json:"no_work"`
	// FrontEndBusy is the share of the run in which requests were being taken in and tokenised.
	FrontEndBusy float64 `json:"front_end_busy"`
}

// Role is the part of each request that a side serves.
type Role string

// The roles.
const (
	Aggregated Role = "aggregated"
	Prefill    Role = "prefill"
	Decode     Role = "decode"
)

// SideResult describes the replicas of one role.
type SideResult struct {
	Role                   Role     `json:"role"`
	GPU                    string   `json:"gpu"`
	Layout                 string   `json:"layout"`
	GPUs                   int      `json:"gpus"`
	InputTokensPerSPerGPU  *float64 `json:"input_tokens_per_s_per_gpu"`  // nil on the decode side
	OutputTokensPerSPerGPU *float64 `json:"output_tokens_per_s_per_gpu"` // nil on the prefill side
	MeanStepMS             *float64 `json:"mean_step_ms"`
	MeanStepTokens         *float64 `json:"mean_step_tokens"` // over a replica's DP ranks
	KVTokensPerDPRank      int      `json:"kv_tokens_per_dp_rank"`
	PeakKVUse              float64  `json:"peak_kv_use"` // on the fullest DP rank

	StepShares map[Resource]float64 `json:"step_shares"` // as in [Limit]
}

// Rank is one GPU over the whole run.
type Rank struct {
	Rank           int            `json:"rank"`
	Replica        int            `json:"replica"`
	Role           Role           `json:"role"`
	Assignments    int64          `json:"assignments"` // token-expert pairs routed to it; a slice counts all of its expert's
	IdleFraction   float64        `json:"idle_fraction"`
	StragglerShare float64        `json:"straggler_share"`
	Time           metrics.Shares `json:"time"`
}

// SkewResult is how unevenly the run's tokens fell. Expert figures cover every
// side; rank figures cover the aggregated or decode side.
type SkewResult struct {
	ExpertMaxOverMean   *float64 `json:"expert_max_over_mean"`
	RankMaxOverMean     *float64 `json:"rank_max_over_mean"`
	StepRankMaxOverMean *float64 `json:"step_rank_max_over_mean"`
	DroppedFraction     *float64 `json:"dropped_fraction"`

	OverloadedAbove   float64            `json:"overloaded_above"`
	OverloadedExperts []OverloadedExpert `json:"overloaded_experts"` // hottest first
	Layers            []LayerSkew        `json:"layers"`
	Rebalances        []Rebalance        `json:"rebalances,omitempty"` // of the first replica

	// ExpertLoads has each MoE layer's assignments, by logical expert.
	ExpertLoads [][]int64 `json:"-"`
	// HottestLayer indexes Layers: the one whose ranks waited longest, or failing that the most uneven.
	HottestLayer int `json:"-"`
	// Typical is that layer in a step of the mean size.
	Typical *LayerResult `json:"-"`
	// RankLoadsBefore and RankLoadsAfter are that layer's loads over their mean,
	// by EP rank, without and with EPLB's last placement. They are nil without EPLB.
	RankLoadsBefore, RankLoadsAfter []float64 `json:"-"`
	// Placement is the first replica's at the end.
	Placement *skew.Placement `json:"-"`
}

// An OverloadedExpert took more than the threshold times its layer's mean load.
type OverloadedExpert struct {
	Layer        int     `json:"layer"` // counting dense layers too
	Expert       int     `json:"expert"`
	Rank         int     `json:"rank"` // the first GPU that holds it at the end
	LoadOverMean float64 `json:"load_over_mean"`
}

// LayerSkew is one MoE layer's imbalance.
type LayerSkew struct {
	Layer           int     `json:"layer"`
	RankMaxOverMean float64 `json:"rank_max_over_mean"`
	// WaitShare is its part of all the time that ranks waited for busier ones.
	WaitShare float64 `json:"wait_share"`
	// BusiestRank is its most loaded GPU, and HotExperts that GPU's most loaded experts.
	BusiestRank int   `json:"busiest_rank"`
	HotExperts  []int `json:"hot_experts"`
}

// A Rebalance is one run of EPLB.
type Rebalance struct {
	StartS   float64 `json:"start_s"`
	DoneS    float64 `json:"done_s"` // when the new placement took effect
	MovedGiB float64 `json:"moved_gib"`
}

// LayerResult is one MoE layer under exact loads.
type LayerResult struct {
	Layer             int     `json:"layer"`
	Tokens            int     `json:"tokens"`
	Loads             []int64 `json:"loads"`
	MeanLoad          float64 `json:"mean_load"`
	MaxOverMean       float64 `json:"max_over_mean"`
	StragglerRank     int     `json:"straggler_rank"`
	OverloadedAbove   float64 `json:"overloaded_above"`
	OverloadedExperts []int   `json:"overloaded_experts"`
	LayerUS           float64 `json:"layer_us"`
	BalancedLayerUS   float64 `json:"balanced_layer_us"`
	// Regime is what limits the straggler's GEMMs: HBM or Compute.
	Regime Resource    `json:"regime"`
	Ranks  []LayerRank `json:"ranks"`
	// Notes name what was ignored in the input files.
	Notes []string `json:"-"`
}

// LayerRank is one GPU in a [LayerResult]. It dispatches, runs its experts,
// idles until the straggler is done, and combines.
type LayerRank struct {
	Rank        int     `json:"rank"`
	Assignments int64   `json:"assignments"`
	DispatchUS  float64 `json:"dispatch_us"`
	ExpertsUS   float64 `json:"experts_us"`
	CombineUS   float64 `json:"combine_us"`
	IdleUS      float64 `json:"idle_us"`
}

// Fate is how a request ended.
type Fate string

// The fates.
const (
	Completed Fate = "completed"
	Rejected  Fate = "rejected"
	Failed    Fate = "failed"
)

// A Record is one request's story. Times are set only if it completed.
type Record struct {
	ID                     int64
	Fate                   Fate
	Arrival                time.Duration
	Input, Output, Cached  int
	Class, Replica, DPRank int
	Queue, TTFT, TPOT, E2E time.Duration // TPOT is 0 for a single token
	Preemptions, Retries   int
	Prefix                 workload.Prefix
}
