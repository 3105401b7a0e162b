package sim

import (
	"time"

	"moesim/engine"
	"moesim/internal/metrics"
	"moesim/sim/internal/kv"
	"moesim/skew"
	"moesim/workload"
)

// Result is what a run measured. Latencies and throughput are defined as
// vllm bench serve defines them, over the measuring window if there is one.
// A statistic without samples is nil.
type Result struct {
	Model     string   `json:"model"`
	Layout    string   `json:"layout"` // with a prefill side, "prefill/decode"
	GPUs      int      `json:"gpus"`
	DurationS float64  `json:"duration_s"`
	Requests  Requests `json:"requests"`
	Steps     int64    `json:"steps"`

	Preemptions int64 `json:"preemptions"`

	Window Window `json:"window"`
	// Startup has the latencies that a steady window leaves out: of each client's
	// first request in a closed loop, and of the warm-up in an open one.
	Startup *ClassResult `json:"startup,omitempty"`

	// Overloaded means that arrivals outrun the capacity or, in a trace or a
	// schedule, that the backlog kept growing or passed a minute.
	Overloaded bool `json:"overloaded"`
	// KeepsUp is false for a closed loop, and for a run that is too short to tell.
	KeepsUp bool `json:"keeps_up"`
	// CapacityPerS is the requests a second that are served when the queue is
	// never empty. It is found only for arrivals at a rate.
	CapacityPerS  *float64 `json:"capacity_per_s"`
	LongestQueueS float64  `json:"longest_queue_s"`

	InputTokens            int64    `json:"input_tokens"`
	OutputTokens           int64    `json:"output_tokens"`
	RequestsPerS           *float64 `json:"requests_per_s"`
	OutputTokensPerS       *float64 `json:"output_tokens_per_s"`
	OutputTokensPerSPerGPU *float64 `json:"output_tokens_per_s_per_gpu"`
	PrefixHitRate          *float64 `json:"prefix_hit_rate"`

	Cache *CacheResult `json:"cache"`

	GPUHours float64 `json:"gpu_hours"` // that were paid for within the window
	// Nil where the GPU's price or power is unknown. Energy is at board power.
	USDPerMillionOutputTokens *float64    `json:"usd_per_million_output_tokens"`
	KWhPerMillionOutputTokens *float64    `json:"kwh_per_million_output_tokens"`
	PriceSource               PriceSource `json:"price_source,omitempty"`

	TTFT Distribution `json:"ttft_ms"`
	TPOT Distribution `json:"tpot_ms"`
	ITL  Distribution `json:"itl_ms"`
	E2E  Distribution `json:"e2e_ms"`

	SLO      *Attainment    `json:"slo,omitempty"`
	Sessions *SessionResult `json:"sessions,omitempty"`
	Classes  []ClassResult  `json:"classes,omitempty"`
	Scaling  []Scaling      `json:"autoscale,omitempty"` // for each of the Sides
	Limit    Limit          `json:"limit"`
	Trust    Trust          `json:"trust"`
	Sides    []SideResult   `json:"sides"`
	Skew     *SkewResult    `json:"skew"` // nil for a dense model
	Ranks    []Rank         `json:"ranks"`

	Series []Point     `json:"series"`
	Faults []FaultSpan `json:"faults,omitempty"`

	// Warnings are about the inputs and about how far the figures can be trusted.
	Warnings []string `json:"-"`
	// Timeline has the steps that [Config.TimelineSteps] chose.
	Timeline []TimedStep `json:"-"`

	script *script
}

// Phase returns the part of each request that was simulated.
func (r *Result) Phase() Phase {
	switch {
	case len(r.Sides) != 1 || r.Sides[0].Role == Aggregated:
		return BothPhases
	case r.Sides[0].Role == Prefill:
		return PrefillOnly
	}
	return DecodeOnly
}

// Window is the part of a run that was measured.
type Window struct {
	Steady bool    `json:"steady"`
	FromS  float64 `json:"from_s"`
	UntilS float64 `json:"until_s"`
	// Converged means that throughput and TPOT are known to 2%, and p99 TTFT to 4%.
	Converged bool `json:"converged"`
	// Precision is nil unless a steady window had enough requests to estimate it.
	Precision *Precision `json:"precision,omitempty"`
	// Unsteady says why a steady state that was asked for was not measured.
	Unsteady Unsteady `json:"unsteady,omitempty"`
}

// Unsteady is a reason why a run has no steady state.
type Unsteady string

// The reasons.
const (
	TooFewRequests Unsteady = "too-few-requests"
	Overload       Unsteady = "overloaded"
	Changing       Unsteady = "changing" // a fault, a new rate or a shift of popularity comes at a set time
)

// Requests counts what became of the requests of the whole run. Offered is the
// sum of Completed, Rejected and Failed.
type Requests struct {
	Offered   int64 `json:"offered"`
	Completed int64 `json:"completed"`
	Rejected  int64 `json:"rejected"` // could never fit
	TooLong   int64 `json:"too_long"` // those of the rejected that exceed the model's context, which no layout could serve
	Failed    int64 `json:"failed"`   // lost to a fault
	Retried   int64 `json:"retried"`  // attempts that a fault ended and that were sent again
}

// Add adds another run's counts.
func (r *Requests) Add(o Requests) {
	r.Offered, r.Completed, r.Retried = r.Offered+o.Offered, r.Completed+o.Completed, r.Retried+o.Retried
	r.Rejected, r.TooLong, r.Failed = r.Rejected+o.Rejected, r.TooLong+o.TooLong, r.Failed+o.Failed
}

// LosesMoreThan reports whether a run loses requests that another of the same workload
// serves. Runs of different lengths must differ by a fifth, as chance alone parts their shares.
func (r Requests) LosesMoreThan(o Requests) bool {
	avoidable := func(r Requests) float64 { return float64(r.Rejected-r.TooLong+r.Failed) / float64(max(r.Offered, 1)) }
	if r.Offered == o.Offered {
		return r.Lost() > o.Lost()
	}
	return avoidable(r) > 1.2*avoidable(o)
}

// Lost returns the share of the requests that were rejected or failed.
func (r Requests) Lost() float64 { return float64(r.Rejected+r.Failed) / float64(max(r.Offered, 1)) }

// Attainment compares a run with its SLO.
type Attainment struct {
	Met bool `json:"met"`
	// Misses has every reason why it is not met.
	Misses []Miss `json:"misses"`
	// Margin is the greatest ratio of a percentile to its limit, and Binding names that limit.
	Margin  float64 `json:"margin"`
	Binding string  `json:"binding"`
	// Class is the one whose limit that is, where classes have SLOs of their own.
	Class string `json:"class,omitempty"`
	// GoodputPerS counts the requests that kept within every limit.
	GoodputPerS  *float64 `json:"goodput_per_s"`
	GoodFraction *float64 `json:"good_fraction"`

	lost float64 // the share of the requests
}

// A Miss is a reason why an SLO is not met.
type Miss string

// The reasons.
const (
	MissedLatency    Miss = "latency" // a percentile is beyond its limit
	MissedOverloaded Miss = "overloaded"
	MissedLost       Miss = "lost-requests"    // over 1% were rejected or failed
	MissedTooShort   Miss = "too-few-requests" // the run cannot show that it is met
)

// ClassResult is the latency of one class of requests.
type ClassResult struct {
	Name string       `json:"name"`
	TTFT Distribution `json:"ttft_ms"`
	TPOT Distribution `json:"tpot_ms"`
	E2E  Distribution `json:"e2e_ms"`
	// SLO is nil if the class is held to none.
	SLO        *Attainment `json:"slo,omitempty"`
	*ClassLoad             // nil for [Result.Startup]
}

// ClassLoad is what became of one class's requests within the window.
type ClassLoad struct {
	Priority     int      `json:"priority"`
	RequestsPerS *float64 `json:"requests_per_s"`
	MeanQueueMS  *float64 `json:"mean_queue_ms"`
	Preemptions  int64    `json:"preemptions"`
	Lost         int64    `json:"lost"` // rejected or failed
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
	Role                   Role          `json:"role"`
	GPU                    string        `json:"gpu"`
	Layout                 string        `json:"layout"`
	GPUs                   int           `json:"gpus"`
	RequestRouter          engine.Router `json:"request_router,omitempty"`    // empty for a policy of the caller's
	InputTokensPerSPerGPU  *float64      `json:"input_tokens_per_s_per_gpu"`  // nil on the decode side
	OutputTokensPerSPerGPU *float64      `json:"output_tokens_per_s_per_gpu"` // nil on the prefill side
	MeanStepMS             *float64      `json:"mean_step_ms"`
	MeanStepTokens         *float64      `json:"mean_step_tokens"` // over a replica's DP ranks
	KVTokensPerDPRank      int           `json:"kv_tokens_per_dp_rank"`
	PeakKVUse              float64       `json:"peak_kv_use"` // on the fullest DP rank

	StepShares map[Resource]float64 `json:"step_shares"`       // as in [Limit]
	Bubbles    *Bubbles             `json:"bubbles,omitempty"` // nil without FFN GPUs
}

// Rank is one GPU within the measuring window.
type Rank struct {
	Rank           int     `json:"rank"`
	Replica        int     `json:"replica"`
	Role           Role    `json:"role"`
	FFN            bool    `json:"ffn,omitempty"` // it holds experts, and runs no attention
	Assignments    int64   `json:"assignments"`   // token-expert pairs routed to it; a slice counts all of its expert's
	IdleFraction   float64 `json:"idle_fraction"`
	StragglerShare float64 `json:"straggler_share"`
	Time           Shares  `json:"time"`
}

// SkewResult is how unevenly the run's tokens fell. Expert figures cover every
// side; rank figures cover the aggregated or decode side.
type SkewResult struct {
	ExpertMaxOverMean   *float64 `json:"expert_max_over_mean"`
	RankMaxOverMean     *float64 `json:"rank_max_over_mean"`
	StepRankMaxOverMean *float64 `json:"step_rank_max_over_mean"`
	DroppedFraction     *float64 `json:"dropped_fraction"`

	OverloadedAbove   float64            `json:"overloaded_above"`
	OverloadedExperts []OverloadedExpert `json:"overloaded_experts"` // costliest first, then hottest
	Layers            []LayerSkew        `json:"layers"`
	Rebalances        []Rebalance        `json:"rebalances,omitempty"` // of the first replica
	Regroupings       []Regrouping       `json:"regroupings,omitempty"`

	// ExpertLoads has each MoE layer's assignments, by logical expert.
	ExpertLoads [][]int64 `json:"-"`
	// HottestLayer indexes Layers: that of the first overloaded expert or, with none, the one that skew costs most in.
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
	// Cost is the share of the time of steps that would be saved if it had the mean load.
	Cost float64 `json:"cost"`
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
	// BalancingUS is the start of each rank's dispatch, in which they work out where tokens go.
	BalancingUS float64 `json:"balancing_us,omitempty"`
	// FetchUS is how long a DWDP rank takes to get the layer's experts, while it computes the layer before. LayerUS leaves it out.
	FetchUS float64 `json:"fetch_us,omitempty"`
	// Regime is what limits the straggler's GEMMs: HBM or Compute.
	Regime Resource `json:"regime"`
	// Ranks are those that run the layer's experts in the first replica, of the deployment's GPUs.
	Ranks []LayerRank `json:"ranks"`
	GPUs  int         `json:"gpus"`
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
	Session                int64 // 0 for none; each sub-agent has its own
	Turn                   int

	cachedIn          kv.ByTier
	ideal, recomputed int // as in [CacheResult]
}

type (
	// A Distribution sums up latencies in milliseconds: Mean, P50, P90, P99, P999 and
	// Max, which are nil without samples, their Count, and a method Percentile.
	Distribution = metrics.Distribution
	// Shares divide a rank's time among Attention, Experts, Communication, Wait, Padding, Host, NoWork and Down.
	Shares = metrics.Shares
	// A Point has the means over a stretch of a run: Seconds, Queued, Running,
	// KVUse, OutputTokensPerS and, where it has samples, TTFT, ITL, Imbalance and Cache.
	Point = metrics.Point
	// Precision has the half-widths of 95% intervals, as fractions: Throughput, TPOTP50, TPOTP99 and TTFTP99.
	Precision = metrics.Precision
)
