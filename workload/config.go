package workload

import (
	"cmp"
	"time"

	"moesim/internal/trace"
	"moesim/units"
)

// Config is a scenario's [workload] table.
type Config struct {
	Requests    int            `toml:"requests" help:"Number of requests; by default a whole trace, or as many as a steady state needs"`
	Duration    units.Duration `toml:"duration" help:"Time for which requests are sent, in place of their number; a shorter trace is repeated"`
	Concurrency int            `toml:"concurrency" help:"Clients in a closed loop, each sending a request when its last one ends; or live sessions"`
	Rate        float64        `toml:"rate" help:"Requests a second, in an open loop; or new sessions"`
	Burstiness  float64        `toml:"burstiness" help:"Gamma shape of the gaps between arrivals: 1 is Poisson, and less is burstier"`
	Schedule    []RateStep     `toml:"schedule" help:"Changes of the rate over time"`

	Trace       string         `toml:"trace" path:"true" help:"File or folder of requests or sessions, in CSV or JSON, which may be gzipped"`
	TraceStart  units.Duration `toml:"trace_start" help:"Skip the trace up to this time after its first request"`
	TraceEnd    units.Duration `toml:"trace_end" help:"Stop at this time after the trace's first request"`
	Speedup     float64        `toml:"speedup" help:"Replay the trace this many times as fast"`
	Independent bool           `toml:"independent" help:"Replay a table's rows as they stand, without making a turn wait for the one before"`
	// Reading starts each pass over the Trace, which may be too long to hold. Package scenarios sets it.
	Reading *trace.Source `toml:"-"`
	// Recorded are the Trace's sessions, or nil if its requests are independent. Package scenarios sets it.
	Recorded *trace.Sessions `toml:"-"`

	Sessions Sessions       `toml:"sessions" help:"Generate conversations of many turns: agentic-coding, agentx, chat, or a table of these keys"`
	MaxPause units.Duration `toml:"max_pause" help:"Longest pause between the turns of a session; longer ones are cut to it. By default 5m for agentx, as in that benchmark"`
	// Drawn, if set, shares generated sessions with other runs.
	Drawn *Drawn `toml:"-"`

	Input        Length  `toml:"input_tokens" help:"Prompt length, any shared prefix included"`
	Output       Length  `toml:"output_tokens" help:"Output length"`
	PrefixTokens int     `toml:"prefix_tokens" help:"Leading tokens that a prompt shares with others"`
	Prefixes     int     `toml:"prefixes" help:"Number of distinct shared prefixes, all equally popular"`
	Prompts      Prompts `toml:"prompts" choices:"text,random" help:"Real text, or a benchmark's random token ids, which widen a model's own skew and are slower to tokenise; text by default"`
	Classes      []Class `toml:"classes" help:"Kinds of request to mix, or those that a trace names"`
}

// Prompts says what prompts are made of. The zero value is [Text].
type Prompts string

// The kinds of prompt.
const (
	Text   Prompts = "text"
	Random Prompts = "random"
)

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
	Priority     int     `toml:"priority" signed:"true" help:"Its place in the queue, where lower goes first; a trace's own column overrides it"`
	SLO          SLO     `toml:"slo" help:"Limits on its latency, in place of [slo]"`
}

// Closed reports whether a fixed number of clients send the requests.
func (c Config) Closed() bool { return c.Concurrency > 0 }

// Endless reports whether requests are generated for as long as they are asked for.
func (c Config) Endless() bool { return c.Requests == 0 && c.Duration == 0 && c.Trace == "" }

// RateAt returns the requests a second that arrive at a time, or 0 if they do not come at a rate.
func (c Config) RateAt(t time.Duration) float64 {
	rate := c.Rate
	for _, step := range c.Schedule {
		if step.At.Std() <= t {
			rate = step.Rate
		}
	}
	return rate
}

// PeakRate returns the highest rate at which requests arrive, or 0 if they do not come at a rate.
func (c Config) PeakRate() float64 {
	rate := c.Rate
	for _, step := range c.Schedule {
		rate = max(rate, step.Rate)
	}
	return rate
}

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

// Lengths sums up the sizes of a workload's requests, in tokens.
type Lengths struct {
	MeanInput, MeanOutput float64
	Longest               int // an input and its output together
	LongestOutput         int
}

// Lengths counts an unbounded distribution as its [Length.Greatest], a trace as
// the first 100,000 requests of its window, and generated sessions as a sample of them.
func (c Config) Lengths() (l Lengths, err error) {
	if err := join(c.checkContent(), c.checkSessions()); err != nil {
		return l, err
	}
	if c.HasSessions() {
		r, err := newRoster(c, 0)
		if err != nil {
			return l, err
		}
		return r.lengths(), nil
	}
	if c.Trace != "" {
		return c.traceLengths()
	}
	for _, k := range c.classes() {
		l.MeanInput += k.Share * k.Input.Average()
		l.MeanOutput += k.Share * k.Output.Average()
		l.Longest = max(l.Longest, k.Input.Greatest()+k.Output.Greatest())
		l.LongestOutput = max(l.LongestOutput, k.Output.Greatest())
	}
	return l, nil
}

func (c Config) traceLengths() (l Lengths, err error) {
	const sample = 100_000
	source, err := openReplay(c)
	if err != nil {
		return l, err
	}
	defer source.Close()
	var r Request
	var sum lengthSum
	for sum.n < min(sample, cmp.Or(c.Requests, sample)) && source.next(&r) {
		sum.add(r.Input, r.Output)
	}
	return sum.lengths(), source.err
}

// A lengthSum gathers the [Lengths] of requests.
type lengthSum struct{ n, inputs, outputs, longest, longestOutput int }

func (s *lengthSum) add(input, output int) {
	s.n, s.inputs, s.outputs = s.n+1, s.inputs+input, s.outputs+output
	s.longest, s.longestOutput = max(s.longest, input+output), max(s.longestOutput, output)
}

func (s *lengthSum) lengths() Lengths {
	n := float64(max(s.n, 1))
	return Lengths{float64(s.inputs) / n, float64(s.outputs) / n, s.longest, s.longestOutput}
}
