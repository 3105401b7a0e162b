package workload

import (
	"cmp"

	"moesim/units"
)

// Config is a scenario's [workload] table.
type Config struct {
	Requests    int        `toml:"requests" help:"Number of requests; with a trace, 0 means all of it"`
	Concurrency int        `toml:"concurrency" help:"Clients in a closed loop, each sending a request when its last one ends"`
	Rate        float64    `toml:"rate" help:"Requests a second, in an open loop"`
	Burstiness  float64    `toml:"burstiness" help:"Gamma shape of the gaps between arrivals: 1 is Poisson, and less is burstier"`
	Schedule    []RateStep `toml:"schedule" help:"Changes of the rate over time"`

	Trace      string         `toml:"trace" path:"true" help:"CSV or JSON Lines file of requests, which may be gzipped"`
	TraceStart units.Duration `toml:"trace_start" help:"Skip the trace up to this time after its first request"`
	TraceEnd   units.Duration `toml:"trace_end" help:"Stop at this time after the trace's first request"`
	Speedup    float64        `toml:"speedup" help:"Replay the trace this many times as fast"`

	Input        Length  `toml:"input_tokens" help:"Prompt length, any shared prefix included"`
	Output       Length  `toml:"output_tokens" help:"Output length"`
	PrefixTokens int     `toml:"prefix_tokens" help:"Leading tokens that a prompt shares with others"`
	Prefixes     int     `toml:"prefixes" help:"Number of distinct shared prefixes, all equally popular"`
	Classes      []Class `toml:"classes" help:"Kinds of request to mix"`
}

// A RateStep sets the rate from a time until the next step.
type RateStep struct {
	At   units.Duration `toml:"at" help:"When the rate changes"`
	Rate float64        `toml:"rate" help:"Requests a second from then on"`
}

// A Class is one kind of request in a mix. What it leaves unset comes from the [Config].
type Class struct {
	Name         string  `toml:"name" help:"Name of the class in results"`
	Share        float64 `toml:"share" help:"Weight of the class among the requests"`
	Input        Length  `toml:"input_tokens" help:"Prompt length, any shared prefix included"`
	Output       Length  `toml:"output_tokens" help:"Output length"`
	PrefixTokens int     `toml:"prefix_tokens" help:"Leading tokens that a prompt shares with others of its class"`
	Prefixes     int     `toml:"prefixes" help:"Number of distinct shared prefixes, all equally popular"`
}

// Closed reports whether a fixed number of clients send the requests.
func (c Config) Closed() bool { return c.Concurrency > 0 }

// paced reports whether arrivals are drawn at a rate.
func (c Config) paced() bool { return c.Rate > 0 || len(c.Schedule) > 0 }

// classes returns at least one class, with lengths inherited and shares that sum to 1.
func (c Config) classes() []Class {
	classes := make([]Class, max(1, len(c.Classes)))
	copy(classes, c.Classes)
	var total float64
	for i := range classes {
		k := &classes[i]
		k.Input, k.Output, k.Share = cmp.Or(k.Input, c.Input), cmp.Or(k.Output, c.Output), cmp.Or(k.Share, 1)
		total += k.Share
	}
	for i := range classes {
		classes[i].Share /= total
	}
	return classes
}

// Lengths returns the mean input and output, and the greatest sum of the two.
// An unbounded distribution counts as its [Length.Greatest], and a trace as the
// first 100,000 requests of its window.
func (c Config) Lengths() (meanInput, meanOutput float64, longest int, err error) {
	if c.Trace != "" {
		return c.traceLengths()
	}
	if err := join(c.checkContent()); err != nil {
		return 0, 0, 0, err
	}
	for _, k := range c.classes() {
		meanInput += k.Share * k.Input.Average()
		meanOutput += k.Share * k.Output.Average()
		longest = max(longest, k.Input.Greatest()+k.Output.Greatest())
	}
	return meanInput, meanOutput, longest, nil
}

func (c Config) traceLengths() (meanInput, meanOutput float64, longest int, err error) {
	const sample = 100_000
	source, err := openReplay(c)
	if err != nil {
		return 0, 0, 0, err
	}
	defer source.Close()
	var r Request
	var n, inputs, outputs int
	for ; n < min(sample, cmp.Or(c.Requests, sample)) && source.next(&r); n++ {
		inputs, outputs, longest = inputs+r.Input, outputs+r.Output, max(longest, r.Input+r.Output)
	}
	if source.err != nil {
		return 0, 0, 0, source.err
	}
	return float64(inputs) / float64(max(n, 1)), float64(outputs) / float64(max(n, 1)), longest, nil
}
