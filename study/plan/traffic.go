package plan

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"moesim/input"
	"moesim/internal/trials"
	"moesim/scenarios"
	"moesim/sim"
	"moesim/workload"
)

// sampleRequests is how many requests describe a workload's lengths.
const sampleRequests = 5000

// traffic is what the bounds need to know of a workload.
type traffic struct {
	rate     float64 // requests a second to carry; 0 to find the highest
	replayed bool    // arrivals are a trace's own, and rate is their mean
	most     int     // requests that the workload can supply
	longest  int
	// perSession is the turns a second of a live session whose answers are slow. It is 0 for independent requests.
	perSession float64

	seen, tooLong int // requests, and those beyond the model's context
	prefixes      int // distinct spans in the sample

	// Means over requests, in tokens. Cached is what an unbounded prefix cache would serve,
	// and shared the part of that which running requests can hold in common.
	input, cached, shared, output float64
	context                       float64       // the mean over output tokens
	prompts                       []float64     // uncached lengths, sorted
	byLength                      []promptClass // the longest 15%, the next 35%, and the rest
}

// A survey gathers the [traffic] of some requests.
type survey struct {
	traffic
	maxContext int
	caches     bool
	known      map[uint64]int // the furthest end of each span so far
	firstTurns float64
}

// describeTraffic reads a sample of the requests, and a trace to its end.
func describeTraffic(ctx context.Context, base *scenarios.Resolved) (*traffic, error) {
	c := &base.Config
	s := survey{maxContext: c.Model.MaxContext, caches: c.Serve.Engine.PrefixCaching, known: map[uint64]int{}}
	s.most = workload.MaxRequests
	var err error
	if c.Workload.HasSessions() {
		err = s.readSessions(ctx, base)
	} else {
		err = s.readRequests(ctx, c.Workload, c.Seed)
	}
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil:
		return nil, err
	case len(s.prompts) == 0:
		return nil, input.Problemf("workload", "every request exceeds the model's context of %d tokens", c.Model.MaxContext).
			Try("shorten them, or raise model.max_context if it is served with more")
	}
	t, sampled := &s.traffic, float64(len(s.prompts))
	t.context, t.shared, t.prefixes = t.context/t.output, t.shared/max(s.firstTurns, 1), len(s.known)
	t.input, t.cached, t.output = t.input/sampled, t.cached/sampled, t.output/sampled
	t.sortPrompts()
	return t, nil
}

func (s *survey) readRequests(ctx context.Context, w workload.Config, seed uint64) error {
	s.rate, w.Duration = w.PeakRate(), 0
	s.replayed = w.Trace != "" && s.rate == 0 && !w.Closed()
	if w.Trace == "" {
		w.Requests, w.Concurrency, w.Rate, w.Schedule, w.Burstiness = sampleRequests, 1, 0, nil, 0
	}
	stream, err := workload.Open(w, seed)
	if err != nil {
		return err
	}
	defer stream.Close()
	var r workload.Request
	for ctx.Err() == nil && stream.Next(&r) {
		s.add(&r)
	}
	if w.Trace != "" {
		s.most = s.seen
	}
	switch {
	case stream.Err() != nil || !s.replayed:
		return stream.Err()
	case r.Arrival <= 0:
		return input.Problemf("workload.trace", "all its requests arrive at once, so it has no rate").Try("give one with --rate")
	}
	s.rate = float64(s.seen) / r.Arrival.Seconds()
	return nil
}

func (s *survey) add(r *workload.Request) {
	s.seen++
	if r.Input+r.Output > s.maxContext { // rejected whatever the layout
		s.tooLong++
		return
	}
	s.longest = max(s.longest, r.Input+r.Output)
	if len(s.prompts) == sampleRequests {
		return
	}
	in, out, cached := float64(r.Input), float64(r.Output), float64(s.remember(r))
	s.input, s.cached, s.output = s.input+in, s.cached+cached, s.output+out
	s.context += out * (in + out/2)
	s.prompts = append(s.prompts, in-cached)
	if r.Turn == 0 { // what a later turn finds is its own session's
		s.shared, s.firstTurns = s.shared+cached, s.firstTurns+1
	}
}

// remember puts a prompt in an unbounded cache, and returns the tokens that were there.
func (s *survey) remember(r *workload.Request) (cached int) {
	for _, span := range r.Prefix {
		if s.known[span.ID] > 0 && s.caches {
			cached = min(span.End, s.known[span.ID], r.Input-1)
		}
		s.known[span.ID] = max(s.known[span.ID], span.End)
	}
	return cached
}

func (t *traffic) sortPrompts() {
	slices.Sort(t.prompts)
	n, end := float64(len(t.prompts)), len(t.prompts)
	for _, quantile := range []float64{0.85, 0.5, 0} {
		if start := int(quantile * n); start < end {
			t.byLength, end = append(t.byLength, promptClass{float64(end-start) / n, stat.Mean(t.prompts[start:end], nil)}), start
		}
	}
}

// prompt returns the mean tokens that a prompt has to compute.
func (t *traffic) prompt() float64 { return t.input - t.cached }

// gaps returns the mean tokens that a request decodes after its first, taken as at least one.
func (t *traffic) gaps() float64 { return max(t.output-1, 1) }

// promptAt returns a quantile of the tokens that prompts have to compute.
func (t *traffic) promptAt(quantile float64) float64 {
	return t.prompts[int(quantile*float64(len(t.prompts)-1))]
}

// A promptClass is a share of the prompts, and their mean uncached length.
type promptClass struct{ share, tokens float64 }

// classes divides the prompts, longest first, joining those whose chunks under a budget are alike.
func (t *traffic) classes(budget float64) (classes []promptClass) {
	const alike = 1.2
	for _, c := range t.byLength {
		last := len(classes) - 1
		if last < 0 || min(classes[last].tokens, budget) > alike*min(c.tokens, budget) {
			classes = append(classes, c)
			continue
		}
		share := classes[last].share + c.share
		classes[last] = promptClass{share, (classes[last].share*classes[last].tokens + c.share*c.tokens) / share}
	}
	return classes
}

// at returns about so many of a workload's requests at a steady rate, or from as many live sessions as send that.
func (t *traffic) at(w workload.Config, rate float64, requests int) workload.Config {
	w.Rate, w.Requests, w.Concurrency, w.Duration, w.Schedule, w.Speedup = 0, 0, 0, 0, nil, 0
	if t.perSession > 0 {
		w.Duration, w.Burstiness = sessionWindow(rate, requests), 0
	} else {
		w.Requests = min(requests, t.most)
	}
	t.setRate(&w, rate)
	return w
}

// typical returns one request of the mean lengths, with prompts of a workload's kind.
func (t *traffic) typical(w *workload.Config) workload.Config {
	return workload.Config{Requests: 1, Concurrency: 1, Input: workload.Fixed(int(t.input)), Output: workload.Fixed(int(t.output)), Prompts: w.Prompts}
}

// setRate changes the load of a workload that [traffic.at] has returned.
func (t *traffic) setRate(w *workload.Config, rate float64) {
	if t.perSession > 0 {
		w.Concurrency = t.sessionsAt(rate)
	} else {
		w.Rate = rate
	}
}

// atRate returns a configuration at another rate, with a window that still ends at the last arrival.
func (t *traffic) atRate(c sim.Config, rate float64) sim.Config {
	t.setRate(&c.Workload, rate)
	if c.Measure.Until > 0 {
		c.Measure.Until = max(seconds(float64(c.Workload.Requests)/rate), c.Measure.From+c.Measure.From/2)
	}
	return c
}

// load returns the setting that does for a scenario what [traffic.setRate] does.
func (t *traffic) load(rate float64) scenarios.Setting {
	if t.perSession > 0 {
		return scenarios.Setting{Key: trials.ConcurrencyKey, Value: t.sessionsAt(rate), Origin: origin}
	}
	return scenarios.Setting{Key: trials.RateKey, Value: rate, Origin: origin}
}

// requestsIn returns about how many requests a run of a workload measures.
func (t *traffic) requestsIn(w *workload.Config) float64 {
	switch {
	case w.Requests > 0:
		return float64(w.Requests)
	case w.Duration > 0:
		return max(t.rate, float64(w.Concurrency)*t.perSession) * w.Duration.Std().Seconds()
	}
	return float64(t.most)
}

// heavier returns a workload with its load multiplied, of whatever kind that is.
func (t *traffic) heavier(w workload.Config, by float64) workload.Config {
	w.Rate, w.Schedule = by*w.Rate, slices.Clone(w.Schedule)
	for i := range w.Schedule {
		w.Schedule[i].Rate *= by
	}
	w.Concurrency = int(math.Round(by * float64(w.Concurrency)))
	if t.replayed && w.PeakRate() == 0 && !w.Closed() {
		w.Speedup = by * cmp.Or(w.Speedup, 1)
	}
	return w
}
