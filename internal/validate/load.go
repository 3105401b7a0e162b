package validate

import (
	"cmp"
	"math"
	"strings"

	"moesim/scenarios"
	"moesim/workload"
)

// What is assumed where a row does not say.
const (
	requestsPerClient = 10  // as benchmark scripts commonly send
	openLoopSeconds   = 100 // of arrivals
	// shareGPTSigma is the spread of the logarithms of a chat's lengths: a standard deviation of 1.3 times the mean.
	shareGPTSigma = 1
	// shareGPTReach is how many times its mean a length can be, as benchmark clients drop longer requests.
	shareGPTReach = 8
	// evenGaps is a burstiness at which gaps between arrivals vary by 1%.
	evenGaps = 10_000
)

// A load is what a benchmark's client sent.
type load struct {
	input, output         workload.Length
	prompts               workload.Prompts
	concurrency, requests int
	rate, burstiness      float64
}

func (r *row) load() load {
	l := load{prompts: workload.Text, concurrency: r.whole("concurrency"), requests: r.whole("requests"), rate: r.number("request_rate")}
	if l.concurrency == 0 && l.rate == 0 {
		r.err = cmp.Or[error](r.err, r.table.BadCell(r.table.Column("concurrency", "request_rate"), "is empty or 0").Try("give concurrency, or request_rate for an open loop"))
	}
	if r.flagged("constant_gaps") {
		l.burstiness = evenGaps
	}
	dataset := cmp.Or(r.word("dataset"), "random")
	if strings.HasPrefix(dataset, "random") {
		l.prompts = workload.Random
	}
	l.input, l.output = r.length("input_tokens", dataset), r.length("output_tokens", dataset)
	return l
}

// length returns the distribution of a row's prompts or outputs. Where the row has
// the mean that was really sent, a uniform distribution's top moves to give that mean.
func (r *row) length(column, dataset string) workload.Length {
	most, mean := r.whole(column), r.number("mean_"+column)
	if dataset == "sharegpt" {
		mean = cmp.Or(mean, float64(most))
		return workload.Length{Dist: "lognormal", Mean: mean, Sigma: shareGPTSigma, Min: 1, Max: int(shareGPTReach * mean)}
	}
	ratio := cmp.Or(r.number("length_ratio"), 1)
	if mean > 0 {
		most = int(math.Round(2 * mean / (1 + ratio)))
	}
	least := int(math.Ceil(ratio * float64(most)))
	if least == most {
		return workload.Fixed(most)
	}
	return workload.Uniform(least, most)
}

// flagged reports whether the row's flags hold a word.
func (r *row) flagged(flag string) bool { return strings.Contains(r.word("flags"), flag) }

// settings returns the load as a benchmark measures it: whole, with its opening burst and its drain.
// A row that has both clients and a rate is a closed loop.
func (l *load) settings() settings {
	all := settings{scenarios.Setting{Key: "measure.steady", Value: false}}
	all.set("workload.input_tokens", l.input)
	all.set("workload.output_tokens", l.output)
	all.set("workload.prompts", string(l.prompts))
	if l.concurrency > 0 {
		all.set("workload.concurrency", l.concurrency)
		all.set("workload.requests", cmp.Or(l.requests, requestsPerClient*l.concurrency))
		return all
	}
	all.set("workload.rate", l.rate)
	all.set("workload.burstiness", l.burstiness)
	all.set("workload.requests", cmp.Or(l.requests, int(math.Ceil(openLoopSeconds*l.rate))))
	return all
}
