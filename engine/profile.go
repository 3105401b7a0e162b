// Package engine describes vLLM, SGLang and TensorRT-LLM by version: their defaults,
// their limits and what they refuse. What differs between them is a setting of a [Profile].
//
// # Adding a version or a rule
//
// Each engine has a file in profiles/, and rules for all of them are in shared.toml.
// A new version goes in the file's versions. An entry of [[overrides]], [[defaults]],
// [[moe_kernels]] or [[refuses]] can be limited with since and before, which must
// name known versions. An override sets any key of a scenario's engine table.
//
//	[[overrides]] # release notes of 0.14.0
//	before = "0.14"
//	async_scheduling = false
//
//	[[refuses]] # config/vllm.py
//	when = ["overlap"]
//	unless = ["backend=deepep*"]
//	reason = "it overlaps micro-batches only with a DeepEP backend"
//
// A rule applies to a side that has every feature in when, and none in unless. It says
// that the engine would not start. With starts = true, it says that the engine starts
// but differs from the simulation. So does lacks, which lists keys that the engine has no
// flag for. A pattern is a feature, a beginning such as "model=qwen3-*", or a bound such
// as "ep>160". sim/refusals.go derives a side's features.
//
// A new engine is also named in [Presets]. It borrows other engines' kernel coefficients
// until it has its own.
package engine

import (
	"cmp"
	"errors"
	"math"

	"moesim/input"
	"moesim/internal/collective"
	"moesim/internal/layout"
	"moesim/model"
	"moesim/units"
)

// MaxBatchTokens is the most tokens or requests in a step. It is far above any engine's, and keeps sums from overflowing.
const MaxBatchTokens = 1 << 24

// Bounds well above what engines use, to catch slips.
const (
	maxDraftTokens = 16
	maxBlockTokens = 1 << 13
)

// UsualPrefillWait is TensorRT-LLM's [Profile.DPPrefillWait] once its balancing is turned on.
const UsualPrefillWait = 50

// Tuning says where the settings that a scenario leaves open come from. The zero value is the engine's own defaults.
type Tuning string

// Tuned takes them from published recipes.
const Tuned Tuning = "recipe"

// Order is how prompts and decodes share steps.
type Order string

// The orders.
const (
	Mixed        Order = "mixed"         // decodes first, then prompts, in one batch
	PrefillFirst Order = "prefill-first" // decodes wait while any prompt can run
)

// Admission is the KV cache space that a request needs before it starts.
type Admission string

// The admission rules.
const (
	AdmitPrompt   Admission = "prompt"   // its prompt
	AdmitExpected Admission = "expected" // its whole length, and a share of what running requests will add
	AdmitFull     Admission = "full"     // its whole length, taken at once, so nothing is preempted
)

// Graphs says which batches replay a CUDA graph.
type Graphs string

// The graph modes.
const (
	NoGraphs     Graphs = "off"
	DecodeGraphs Graphs = "decode"
	MixedGraphs  Graphs = "mixed" // batches with prompts too, in pieces around attention
)

// Accounting is what an engine's memory fraction is a fraction of.
type Accounting string

// The ways of accounting for memory.
const (
	TotalMemory  Accounting = "total"  // weights, runtime and KV take the fraction of HBM
	StaticMemory Accounting = "static" // weights and KV take the fraction of what is free at start
	FreeMemory   Accounting = "free"   // KV takes the fraction of what weights and runtime leave
)

// Router is how requests are spread over replicas and DP ranks.
type Router string

// The request routers.
const (
	RoundRobin  Router = "round-robin"
	LeastLoaded Router = "least-loaded" // fewest unfinished requests
	LeastTokens Router = "least-tokens" // fewest prompt tokens in unfinished requests
	PrefixAware Router = "prefix-aware" // longest cached prefix, among ranks that are not much busier
	DPBalancer  Router = "dp-balancer"  // vLLM's: the least of 4 x waiting + running, by counts up to 100 ms old
	Session     Router = "session"      // the rank that had the session's first turn
	SessionHash Router = "session-hash" // the rank that the session's id hashes to
	KVAware     Router = "kv-aware"     // Dynamo's: the least of tokens to compute plus KV in use
)

// ReadsCaches reports whether a router goes by what the ranks have cached.
func (r Router) ReadsCaches() bool { return r == PrefixAware || r == KVAware }

// Profile is an engine's settings. Limits are for one DP rank. Its keys are
// those of a scenario's [engine] table.
type Profile struct {
	Name    string `toml:"name" help:"The engine whose defaults and coefficients apply"`
	Version string `toml:"version" help:"The engine's version, by default the newest that is known; an unknown one takes the nearest earlier"`
	Tuning  Tuning `toml:"tuning" choices:"none,recipe" help:"What unset keys take: the engine's own defaults, or the values that published recipes and benchmarks use"`
	Source  string `toml:"source" help:"Where the defaults come from"`

	MaxBatchedTokens   int       `toml:"max_batched_tokens" help:"Tokens in one step of a DP rank; 0 takes the engine's default for the GPU"`
	MaxRunningRequests int       `toml:"max_running_requests" help:"Requests that a DP rank runs at once; 0 takes the engine's default"`
	Order              Order     `toml:"order" choices:"mixed,prefill-first" help:"Whether prompts share steps with decodes or go before them"`
	ChunkedPrefill     bool      `toml:"chunked_prefill" help:"Split prompts over steps; without it a prompt above the token budget is rejected"`
	Admission          Admission `toml:"admission" choices:"prompt,expected,full" help:"The KV cache space that a request needs before it starts"`
	AdmitInterval      int       `toml:"admit_interval" help:"Steps between looks for new requests; 0 is every step"`
	DPPrefillWait      int       `toml:"dp_prefill_wait" help:"Decode steps that new prompts wait for every DP rank to have one, so that ranks prefill together"`
	FrontEnds          int       `toml:"front_ends" help:"Processes that take in and tokenise a replica's requests; by default one for each DP rank in vLLM, else for each host"`
	AsyncScheduling    bool      `toml:"async_scheduling" help:"Compose the next step while this one runs"`
	RequestRouter      Router    `toml:"request_router" choices:"least-loaded,round-robin,least-tokens,dp-balancer,prefix-aware,session,session-hash,kv-aware" help:"How requests are spread over replicas and DP ranks"`
	FirstToken         string    `toml:"first_token" choices:"prefill,decode" help:"Which side of a disaggregated deployment samples the first token"`

	SchedulingPolicy   SchedulingPolicy `toml:"scheduling_policy" choices:"fcfs,priority" help:"The order of the queue and of preemption; priority by default if requests differ in it"`
	PriorityFirst      string           `toml:"priority_first" choices:"low,high" help:"Which values of priority lead; low by default, for every engine"`
	PriorityPreemption bool             `toml:"priority_preemption" help:"Let a waiting request displace running ones of a later priority, as SGLang does"`
	PriorityMargin     int              `toml:"priority_margin" help:"It displaces only those whose priority differs by more than this"`
	LongPrefillTokens  int              `toml:"long_prefill_tokens" help:"The most prompt tokens of one request in a step, which leaves budget for others; 0 is no limit"`

	MemoryAccounting Accounting  `toml:"memory_accounting" choices:"total,static,free" help:"What memory_fraction is a fraction of"`
	MemoryFraction   float64     `toml:"memory_fraction" help:"The engine's share of HBM, in that engine's meaning; 0 takes its default"`
	Reserve          units.Bytes `toml:"reserve" help:"Memory for KV and runtime together, in place of memory_fraction"`
	KVTokens         int         `toml:"kv_tokens" help:"KV capacity of a DP rank as the engine logs it, in place of the estimate"`
	BlockTokens      int         `toml:"block_tokens" help:"Tokens in a KV block"`
	PrefixCaching    bool        `toml:"prefix_caching" help:"Keep finished prompts' blocks for reuse until space is needed"`

	Graphs               Graphs `toml:"graphs" choices:"mixed,decode,off" help:"Which batches replay a CUDA graph"`
	MaxGraphTokens       int    `toml:"max_graph_tokens" help:"The largest batch with a CUDA graph; 0 takes the engine's default"`
	DPPadding            bool   `toml:"dp_padding" help:"Pad every DP rank to the largest batch while CUDA graphs are in use"`
	LowLatencyTokens     int    `toml:"low_latency_tokens" help:"Tokens that a rank sends in one low-latency DeepEP call"`
	OverlapTokens        int    `toml:"overlap_tokens" help:"Decode tokens that every DP rank needs for two micro-batches; 16 times that with prompts"`
	OverlapSharedExperts bool   `toml:"overlap_shared_experts" help:"Run shared experts beside the all-to-all, or beside small batches' routed experts"`
	MoEKernel            string `toml:"moe_kernel" choices:"auto,triton,cutlass,trtllm,deepgemm,marlin" help:"The grouped GEMM kernel; auto is the engine's usual one"`

	DoubleLimits bool        `toml:"double_limits" help:"Double the defaults of max_batched_tokens and max_running_requests, as vLLM's throughput mode does"`
	MaxKVTokens  int         `toml:"max_kv_tokens" help:"The most KV capacity that a DP rank takes, if it has room for more"`
	KVBytes      units.Bytes `toml:"kv_bytes" help:"KV cache on each GPU, in place of what memory_fraction leaves"`

	FuseSharedExperts string       `toml:"fuse_shared_experts" choices:"auto,on,off" help:"Run a shared expert as one more routed expert; auto is where the engine does"`
	OverlapOrder      OverlapOrder `toml:"overlap_order" choices:"alternating,staged" help:"Whether two micro-batches take turns with each transfer, or stage low-latency ones beside attention"`

	// These follow from a scenario's [balance] table.
	Dispatch  Dispatch `toml:"-"`
	Waterfill bool     `toml:"-"`

	DraftTokens int       `toml:"draft_tokens" help:"Tokens drafted for each request and step"`
	DraftMethod string    `toml:"draft_method" choices:"mtp,eagle3,dspark,dflash" help:"How tokens are drafted; by default the model's usual way"`
	Acceptance  []float64 `toml:"acceptance" help:"The chance that each draft token is kept, given that those before it were; the last repeats. By default as measured for the model"`
}

// For fills in the limits that the engine would choose for a plan.
func (p Profile) For(plan *layout.Plan) Profile {
	rules, _ := p.release() // Validate reports it
	var budget, running, graph int
	for _, d := range rules.Tiers {
		if plan.GPU.HBM >= d.MinHBM && plan.GPU.Generation != d.ExceptGeneration {
			budget, running, graph = d.MaxBatchedTokens, d.MaxRunningRequests, d.MaxGraphTokens
		}
	}
	for _, k := range rules.MoEKernels {
		applies := cmp.Or(k.DP, plan.DP) == plan.DP && cmp.Or(k.EP, plan.EP) == plan.EP && cmp.Or(k.Weights, plan.Model.Weights) == plan.Model.Weights
		if applies && k.Generation == plan.GPU.Generation && plan.Model.Experts > 0 && cmp.Or(p.MoEKernel, "auto") == "auto" {
			p.MoEKernel = k.Kernel
		}
	}
	frontEnds := plan.DP
	if !rules.FrontEndEachRank {
		frontEnds = max(min(plan.DP, plan.ReplicaGPUs()/plan.GPU.GPUsPerNode), 1)
	}
	p.FrontEnds = cmp.Or(p.FrontEnds, frontEnds)
	if rules.PipelineStopsAsync && plan.PP > 1 {
		p.AsyncScheduling = false
	}
	if rules.DPDividesBudget {
		const leastBudget = 256 // so that very wide DP still makes headway on a prompt
		budget = max(budget/plan.DP, leastBudget)
	}
	if rules.LowLatencyLimits && plan.AllToAll == collective.DeepEPLL {
		budget, running = p.LowLatencyTokens, p.LowLatencyTokens
	}
	p.MaxBatchedTokens = cmp.Or(p.MaxBatchedTokens, max(budget, p.DecodeTokens()))
	switch {
	case plan.Model.Compressed() && rules.CompressedRequests > 0:
		running = rules.CompressedRequests / plan.DP
	case p.DraftTokens > 0 && rules.SpeculativeRequests > 0:
		running = rules.SpeculativeRequests / plan.DP
	}
	if p.Order == Mixed {
		running = min(running, p.MaxBatchedTokens/(1+p.DraftTokens))
	}
	p.MaxRunningRequests = cmp.Or(p.MaxRunningRequests, max(running, 1))
	if p.Graphs != NoGraphs {
		p.MaxGraphTokens = cmp.Or(p.MaxGraphTokens, graph*(1+p.DraftTokens))
	}
	if p.DraftTokens > 0 {
		draft := plan.Model.Draft(p.DraftMethod)
		p.DraftMethod = draft.Method
		if p.Acceptance == nil {
			p.Acceptance = draft.Acceptance(p.DraftTokens)
		}
	}
	return p
}

// PromptGraphTokens returns the largest batch with prompts that replays a CUDA graph, or 0 if none does.
func (p *Profile) PromptGraphTokens(plan *layout.Plan) int {
	const latentTokens = 2048 // SGLang's model_executor/cuda_graph_config.py
	switch {
	case p.Graphs == MixedGraphs:
		return p.MaxGraphTokens
	case p.Graphs == NoGraphs || !p.Traits().PrefillGraphs || plan.GPU.AMD() || plan.Overlap:
		return 0
	case plan.Model.Latent():
		return latentTokens
	default:
		return p.MaxBatchedTokens
	}
}

// DraftChance returns the chance that a draft token is kept, given that those before it were.
func (p *Profile) DraftChance(position int) float64 {
	return p.Acceptance[min(position, len(p.Acceptance)-1)]
}

// TokensPerStep returns the mean tokens that a request gains in a step.
func (p *Profile) TokensPerStep() float64 {
	tokens, kept := 1.0, 1.0
	for position := range p.DraftTokens {
		kept *= p.DraftChance(position)
		tokens += kept
	}
	return tokens
}

// DecodeTokens returns the part of the token budget that a full set of decodes takes.
func (p *Profile) DecodeTokens() int {
	if p.Order == PrefillFirst {
		return 0
	}
	return max(p.MaxRunningRequests, 1) * (1 + p.DraftTokens)
}

// Validate refuses settings that are out of range or cannot apply.
func (p Profile) Validate() error {
	_, err := p.CheckVersion()
	problems := []error{err}
	refuse := func(bad bool, key, format string, args ...any) {
		if bad {
			problems = append(problems, input.Problemf("engine."+key, format, args...))
		}
	}
	refuse(p.MaxBatchedTokens > MaxBatchTokens, "max_batched_tokens", "%d is above the limit of %d", p.MaxBatchedTokens, MaxBatchTokens)
	refuse(p.MaxRunningRequests > MaxBatchTokens, "max_running_requests", "%d is above the limit of %d", p.MaxRunningRequests, MaxBatchTokens)
	refuse(p.FrontEnds > layout.MaxGPUs, "front_ends", "%d is above the limit of %d", p.FrontEnds, layout.MaxGPUs)
	refuse(p.DraftTokens > maxDraftTokens, "draft_tokens", "%d is above the limit of %d", p.DraftTokens, maxDraftTokens)
	refuse(p.BlockTokens < 1 || p.BlockTokens > maxBlockTokens, "block_tokens", "%d is outside 1 to %d", p.BlockTokens, maxBlockTokens)
	refuse(p.LowLatencyTokens < 16, "low_latency_tokens", "%d is below the least of 16", p.LowLatencyTokens)
	refuse(p.MaxBatchedTokens > 0 && p.MaxBatchedTokens < p.DecodeTokens(), "max_batched_tokens",
		"%d is less than the %d tokens that the running requests decode in a step; raise it or lower max_running_requests", p.MaxBatchedTokens, p.DecodeTokens())
	refuse(p.PriorityMargin > math.MaxInt32, "priority_margin", "%d is above the limit of %d", p.PriorityMargin, math.MaxInt32)
	refuse(p.LongPrefillTokens > 0 && !p.ChunkedPrefill, "long_prefill_tokens", "it cuts prompts into chunks, and so needs chunked_prefill")
	refuse(p.KVBytes > 0 && p.KVTokens > 0, "kv_bytes", "kv_tokens already fixes the KV cache; remove one of them")
	refuse(p.MemoryFraction > 1, "memory_fraction", "%g is above 1; write 90%% as 0.9", p.MemoryFraction)
	refuse(p.Graphs == NoGraphs && p.MaxGraphTokens > 0, "max_graph_tokens", "it has no effect with graphs off; remove it")
	refuse(p.RequestRouter == PrefixAware && !p.PrefixCaching, "request_router", "prefix-aware routing needs prefix_caching")
	refuse(p.DraftMethod != "" && model.Draft{Method: p.DraftMethod}.Title() == "", "draft_method", "unknown method %q", p.DraftMethod)
	refuse(len(p.Acceptance) > p.DraftTokens, "acceptance", "%d chances for %d draft tokens; raise draft_tokens", len(p.Acceptance), p.DraftTokens)
	for _, chance := range p.Acceptance {
		refuse(chance > 1, "acceptance", "%g is above 1; give the chance for each position, like [0.9, 0.7]", chance)
	}
	return errors.Join(problems...)
}

// GraphTokens rounds a batch up to a captured size: 1, 2, 4, then multiples of
// 8 up to 256, then of 16. With drafts, sizes count requests.
func (p *Profile) GraphTokens(tokens int) int {
	n, width := tokens, 1+p.DraftTokens
	if width > 1 { // a division is dear, for every rank in every step
		n = units.CeilDiv(tokens, width)
	}
	switch {
	case n <= 2:
	case n <= 4:
		n = 4
	case n <= 256:
		n = (n + 7) &^ 7
	default:
		n = (n + 15) &^ 15
	}
	return n * width
}
