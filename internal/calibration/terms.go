package calibration

import (
	"math"
	"reflect"
	"slices"

	"moesim/units"
)

// Terms are what kernel benchmarks cannot show. They belong to an engine on a
// generation of GPUs, never to a model.
type Terms struct {
	// The host.
	HostStep        units.Micros `toml:"host_step_us" help:"Scheduling a step, which async scheduling hides"`
	HostRequest     units.Micros `toml:"host_request_us" help:"The same, for each request in the batch"`
	StepGap         units.Micros `toml:"step_gap_us" help:"GPU time between steps that nothing hides"`
	RequestGap      units.Micros `toml:"request_gap_us" help:"The same, for each request in the batch"`
	Verify          units.Micros `toml:"verify_us" help:"Checking one request's drafts, in engines that do so on the host"`
	EagerLaunch     units.Micros `toml:"eager_launch_us" help:"Launching one kernel without a CUDA graph"`
	PiecewiseLaunch units.Micros `toml:"piecewise_launch_us" help:"The same, on average, from CUDA graphs that leave out attention"`
	LaunchExposed   float64      `toml:"launch_exposed" help:"The share of launching and running that cannot overlap, since the host waits for the GPU now and then"`

	// The front end.
	FrontLatency units.Micros `toml:"front_latency_us" help:"From the client to the scheduler and back"`
	FrontRequest units.Micros `toml:"front_request_us" help:"Taking in one request, one after another"`
	FrontToken   units.Micros `toml:"front_token_us" help:"Tokenising one prompt token, likewise"`
	FrontStream  units.Micros `toml:"front_stream_us" help:"Delay behind each other request whose tokens are being streamed"`
	Handoff      units.Micros `toml:"handoff_us" help:"Passing a request from the prefill side to the decode side"`

	// Factors on kernel times, which were measured alone, warm and unfused.
	KernelFloor      float64 `toml:"kernel_floor" help:"Fixed cost of GEMM and attention kernels inside a whole-model CUDA graph"`
	SmallKernels     float64 `toml:"small_kernels" help:"Fixed cost of the norms, gates and activations that fusion leaves"`
	SmallTraffic     float64 `toml:"small_traffic" help:"Their memory traffic"`
	DenseMemory      float64 `toml:"dense_memory" help:"Reading dense weights"`
	DenseCompute     float64 `toml:"dense_compute" help:"Dense arithmetic under sustained load"`
	DecodeAttention  float64 `toml:"decode_attention" help:"Reading the KV cache in ragged batches"`
	PrefillAttention float64 `toml:"prefill_attention" help:"Prompt attention in ragged batches"`
	ExpertFloor      float64 `toml:"expert_floor" help:"Fixed cost of a MoE layer's kernels"`
	ExpertMemory     float64 `toml:"expert_memory" help:"Reading expert weights"`
	ExpertCompute    float64 `toml:"expert_compute" help:"Expert arithmetic under sustained load"`
	LinkLatency      float64 `toml:"link_latency" help:"Fixed cost of a collective"`
	LinkTransfer     float64 `toml:"link_transfer" help:"Moving a collective's bytes inside a scale-up domain"`
	NetworkTransfer  float64 `toml:"network_transfer" help:"The same, between domains"`
	GatherCalls      float64 `toml:"gather_calls" help:"Small collectives beside a MoE layer's all-gather between DP ranks: the gate's choices, their weights and the tokens' scales travel too"`
	KVTransfer       float64 `toml:"kv_transfer" help:"Moving a KV cache block by block, against the link's rate"`

	// Engines get faster from version to version.
	YearlyFloor float64 `toml:"yearly_floor" help:"Fixed cost of kernels in a version that is a year older"`
	YearlyRate  float64 `toml:"yearly_rate" help:"Its attention and expert work, likewise"`

	// These act only where a workload's prompts are random.
	BenchmarkSkew       float64 `toml:"benchmark_skew" help:"Spread of expert popularity under random prompts, against the model's own"`
	BenchmarkAcceptance float64 `toml:"benchmark_acceptance" help:"Odds that a draft token is kept after a random prompt, against those after text"`
	BenchmarkTokenising float64 `toml:"benchmark_tokenising" help:"Time to take in a random prompt's tokens, which form no usual words, against text's"`
}

// Prior returns the terms before any end-to-end run is seen: kernels as they
// were measured, and host times of the size that engines report.
func Prior() Terms {
	return Terms{
		HostStep: 1500, HostRequest: 10, StepGap: 200, RequestGap: 2, Verify: 100, EagerLaunch: 60, PiecewiseLaunch: 25, LaunchExposed: 0.2,
		FrontLatency: 8000, FrontRequest: 1000, FrontToken: 1.5, FrontStream: 50, Handoff: 30000,
		KernelFloor: 1, SmallKernels: 1, SmallTraffic: 1, DenseMemory: 1, DenseCompute: 1, DecodeAttention: 1, PrefillAttention: 1,
		ExpertFloor: 1, ExpertMemory: 1, ExpertCompute: 1, LinkLatency: 1, LinkTransfer: 1,
		NetworkTransfer: 1, GatherCalls: 3, KVTransfer: 2, YearlyFloor: 1.15, YearlyRate: 1.15, BenchmarkSkew: 1, BenchmarkAcceptance: 1, BenchmarkTokenising: 2,
	}
}

// TermNames returns the terms' keys, in the order of their fields.
func TermNames() []string {
	var names []string
	for field := range reflect.TypeFor[Terms]().Fields() {
		names = append(names, field.Tag.Get("toml"))
	}
	return names
}

// Values returns the terms in the order of [TermNames].
func (t Terms) Values() []float64 {
	var values []float64
	for _, field := range reflect.ValueOf(t).Fields() {
		values = append(values, field.Float())
	}
	return values
}

// TermsOf is the inverse of [Terms.Values].
func TermsOf(values []float64) (t Terms) {
	for i, value := range values {
		reflect.ValueOf(&t).Elem().Field(i).SetFloat(value)
	}
	return t
}

// maxTermFactor is how far from its prior a term may be, either way.
const maxTermFactor = 1000

// Bounded returns the terms, with any that are absurdly far from the prior brought to the limit.
func (t Terms) Bounded() Terms {
	values := t.Values()
	for i, prior := range Prior().Values() {
		values[i] = min(max(values[i], prior/maxTermFactor), prior*maxTermFactor)
	}
	return TermsOf(values)
}

// RemoveHost makes scheduling, kernel launches and the front end take no time.
func (t *Terms) RemoveHost() {
	t.HostStep, t.HostRequest, t.StepGap, t.RequestGap, t.Verify, t.EagerLaunch, t.PiecewiseLaunch = 0, 0, 0, 0, 0, 0, 0
	t.FrontLatency, t.FrontRequest, t.FrontToken, t.FrontStream, t.Handoff = 0, 0, 0, 0, 0
}

// AfterRandomPrompt returns the chance that a draft token is kept, given its chance after text.
func (t *Terms) AfterRandomPrompt(chance float64) float64 {
	kept := chance * t.BenchmarkAcceptance
	return kept / (kept + 1 - chance)
}

// Age slows the kernels to those of a version of the engine that is some years old.
func (t *Terms) Age(years float64) {
	names, values := TermNames(), t.Values()
	for yearly, name := range names {
		for _, slowed := range Aged(name) {
			values[slices.Index(names, slowed)] *= math.Pow(values[yearly], years)
		}
	}
	*t = TermsOf(values)
}

// Aged returns the terms that a yearly term slows, or nil for any other.
func Aged(term string) []string {
	switch term {
	case "yearly_floor":
		return []string{"kernel_floor", "small_kernels", "expert_floor"}
	case "yearly_rate":
		return []string{"decode_attention", "prefill_attention", "expert_memory", "expert_compute"}
	}
	return nil
}

// FrontWork returns how long a front end takes to take in and tokenise a prompt.
func (t *Terms) FrontWork(promptTokens int) units.Micros {
	return t.FrontRequest + units.Micros(promptTokens)*t.FrontToken
}
