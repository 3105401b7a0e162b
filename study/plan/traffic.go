package plan

import (
	"context"
	"slices"

	"gonum.org/v1/gonum/stat"

	"moesim/input"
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

	// Means over requests, in tokens. Cached is what an unbounded prefix cache would serve.
	input, cached, output float64
	context               float64       // the mean over output tokens
	prompts               []float64     // uncached lengths, sorted
	byLength              []promptClass // the longest 15%, the next 35%, and the rest
}

// describeTraffic reads a sample of the requests, and a trace to its end.
func describeTraffic(ctx context.Context, c *sim.Config) (*traffic, error) {
	w := c.Workload
	if w.HasSessions() {
		return nil, input.Problemf("workload", "plan sizes for a rate of independent requests, and these are sessions").
			Try("see how many fit with moesim compare and a list of live sessions, like --concurrency 16,64,256")
	}
	w.Duration = 0
	t := &traffic{rate: w.Rate, most: workload.MaxRequests}
	for _, step := range w.Schedule {
		t.rate = max(t.rate, step.Rate)
	}
	t.replayed = w.Trace != "" && t.rate == 0 && !w.Closed()
	if w.Trace == "" {
		w.Requests, w.Concurrency, w.Rate, w.Schedule, w.Burstiness = sampleRequests, 1, 0, nil, 0
	}
	stream, err := workload.Open(w, c.Seed)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	var r workload.Request
	n, seen := 0, map[uint64]int{}
	for ; ctx.Err() == nil && stream.Next(&r); n++ {
		if r.Input+r.Output > c.Model.MaxContext { // rejected whatever the layout
			continue
		}
		t.longest = max(t.longest, r.Input+r.Output)
		if len(t.prompts) < sampleRequests {
			t.add(&r, seen, c.Serve.Engine.PrefixCaching)
		}
	}
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case stream.Err() != nil:
		return nil, stream.Err()
	case len(t.prompts) == 0:
		return nil, input.Problemf("workload", "every request exceeds the model's context of %d tokens", c.Model.MaxContext).
			Try("shorten them, or raise model.max_context if it is served with more")
	case t.replayed && r.Arrival <= 0:
		return nil, input.Problemf("workload.trace", "all its requests arrive at once, so it has no rate").Try("give one with --rate")
	case t.replayed:
		t.rate = float64(n) / r.Arrival.Seconds()
	}
	if w.Trace != "" {
		t.most = n
	}
	sampled := float64(len(t.prompts))
	t.context /= t.output
	t.input, t.cached, t.output = t.input/sampled, t.cached/sampled, t.output/sampled
	t.sortPrompts()
	return t, nil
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

func (t *traffic) add(r *workload.Request, seen map[uint64]int, caches bool) {
	cached := 0
	for _, span := range r.Prefix {
		if seen[span.ID] > 0 && caches {
			cached = min(span.End, seen[span.ID], r.Input-1)
		}
		seen[span.ID] = max(seen[span.ID], span.End)
	}
	in, out := float64(r.Input), float64(r.Output)
	t.input, t.cached, t.output = t.input+in, t.cached+float64(cached), t.output+out
	t.context += out * (in + out/2)
	t.prompts = append(t.prompts, in-float64(cached))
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

// at returns a workload's requests at a steady rate.
func (t *traffic) at(w workload.Config, rate float64, requests int) workload.Config {
	w.Rate, w.Requests = rate, min(requests, t.most)
	w.Concurrency, w.Duration, w.Schedule, w.Speedup = 0, 0, nil, 0
	return w
}
