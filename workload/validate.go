package workload

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"moesim/input"
)

// Bounds that keep arrival times finite and meaningful.
const (
	maxRate                      = 1e9
	minBurstiness, maxBurstiness = 0.01, 1e9
	minSpeedup, maxSpeedup       = 1e-6, 1e9
)

// problems collects the faults in a Config.
type problems []*input.Problem

func (p *problems) add(problem *input.Problem) { *p = append(*p, problem) }

// fault returns a problem with a key of the workload table.
func fault(key, format string, args ...any) *input.Problem {
	return input.Problemf("workload."+key, format, args...)
}

// within reports whether a value is in range or unset, and records it if not. NaN is not.
func (p *problems) within(key string, value, lo, hi float64) bool {
	if value == 0 || value >= lo && value <= hi {
		return true
	}
	p.add(fault(key, "%.10g is out of range", value).Try("use %.10g to %.10g", lo, hi))
	return false
}

// A setting is a key, and whether it has a value.
type setting struct {
	key string
	set bool
}

// refuse records each of the settings that has a value.
func (p *problems) refuse(reason string, settings ...setting) {
	for _, s := range settings {
		if s.set {
			p.add(fault(s.key, "%s", reason).Try("remove it"))
		}
	}
}

func join(lists ...problems) error {
	var errs []error
	for _, problem := range slices.Concat(lists...) {
		errs = append(errs, problem)
	}
	return errors.Join(errs...)
}

// Validate reports the settings that are out of range or cannot apply. It does not read the trace.
func (c Config) Validate() error {
	return join(c.checkArrivals(), c.checkTrace(), c.checkContent(), c.checkLabels(), c.checkSessions())
}

func (c Config) checkArrivals() (p problems) {
	p.within("requests", float64(c.Requests), 1, MaxRequests)
	p.within("duration", c.Duration.Std().Seconds(), 0, maxSpan.Seconds())
	if c.Requests > 0 && c.Duration > 0 {
		p.add(fault("duration", "it stands in place of a number of requests").Try("remove it, or workload.requests"))
	}
	p.within("concurrency", float64(c.Concurrency), 1, MaxInFlight)
	p.within("rate", c.Rate, 0, maxRate)
	p.within("burstiness", c.Burstiness, minBurstiness, maxBurstiness)
	for i, step := range c.Schedule {
		p.within("schedule.rate", step.Rate, 0, maxRate)
		if step.At < 0 || i > 0 && step.At <= c.Schedule[i-1].At {
			p.add(fault("schedule.at", "step %d, at %v, is out of order", i+1, step.At).Try("list the steps from the earliest to the latest"))
		}
	}
	if n := len(c.Schedule); n > 0 {
		p.refuse("has no effect, as the schedule starts at 0s", setting{"rate", c.Rate > 0 && c.Schedule[0].At == 0})
		if c.Schedule[n-1].Rate == 0 {
			p.add(fault("schedule.rate", "the last rate is 0, so some requests might never arrive").Try("end the run with workload.requests"))
		}
	}
	if len(p) > 0 {
		return p
	}
	switch {
	case c.Closed() && c.paced():
		p.add(fault("concurrency", "a closed loop has no rate or schedule").Try("give either a concurrency or a rate"))
	case c.paced():
		if c.PeakRate()*c.Duration.Std().Seconds() > MaxRequests {
			p.add(fault("duration", "at this rate it is over the limit of %d requests", MaxRequests).Try("shorten it"))
		}
		if rates := newRateCurve(c); rates.seconds(float64(c.Requests)) > maxSpan.Seconds() {
			p.add(tooSlow("rate"))
		}
	case !c.Closed() && c.Trace == "":
		p.add(fault("concurrency", "nothing says when requests arrive").Try("give a concurrency, a rate or a trace"))
	default:
		p.refuse("applies only to arrivals at a rate", setting{"burstiness", c.Burstiness != 0})
	}
	return p
}

func tooSlow(key string) *input.Problem {
	return fault(key, "the requests would take more than ten years to arrive").Try("raise it, or send fewer")
}

func (c Config) checkTrace() (p problems) {
	speedup := setting{"speedup", c.Speedup != 0}
	if c.Trace == "" {
		p.refuse("applies only to a trace", setting{"trace_start", c.TraceStart != 0}, setting{"trace_end", c.TraceEnd != 0}, speedup,
			setting{"independent", c.Independent})
		return p
	}
	if p.within("speedup", c.Speedup, minSpeedup, maxSpeedup) && (c.Closed() || c.paced()) && c.Recorded == nil {
		p.refuse("has no effect when a concurrency or a rate replaces the trace's times", speedup)
	}
	if c.TraceStart < 0 || c.TraceEnd != 0 && c.TraceEnd <= c.TraceStart {
		p.add(fault("trace_end", "the window from %v to %v is empty", c.TraceStart, c.TraceEnd).Try("count both from the trace's first request"))
	}
	p.refuse("cannot be combined with a trace, which gives each request's content",
		append(c.content(), setting{"sessions", c.generatesSessions()})...)
	return p
}

// content lists the settings that say what independent requests hold.
func (c Config) content() []setting {
	return []setting{
		{"input_tokens", c.Input != Length{}}, {"output_tokens", c.Output != Length{}},
		{"prefix_tokens", c.PrefixTokens != 0}, {"prefixes", c.Prefixes != 0},
	}
}

// checkContent checks the lengths, prefixes and classes of generated requests.
func (c Config) checkContent() (p problems) {
	if c.Trace != "" || c.generatesSessions() {
		return nil
	}
	if len(c.Classes) > maxClasses {
		p.add(fault("classes", "%d classes are over the limit of %d", len(c.Classes), maxClasses))
		return p
	}
	p.checkClass("", Class{Input: c.Input, Output: c.Output, PrefixTokens: c.PrefixTokens, Prefixes: c.Prefixes})
	if len(c.Classes) > 0 {
		p = append(p, c.checkMix()...)
	}
	if len(p) > 0 {
		return p
	}
	for i, k := range c.classes() {
		table, owner := "", ""
		if len(c.Classes) > 0 {
			table, owner = "classes.", fmt.Sprintf(" for class %d", i+1)
		}
		if k.Input == (Length{}) {
			p.add(fault(table+"input_tokens", "no length is given%s", owner).Try("give at least 1 token"))
		} else if prefix := cmp.Or(k.PrefixTokens, c.PrefixTokens); prefix > k.Input.Greatest() {
			p.add(fault(table+"prefix_tokens", "%d is more than the longest prompt%s, %d", prefix, owner, k.Input.Greatest()).
				Try("count the prefix in input_tokens too"))
		}
		if k.Output == (Length{}) {
			p.add(fault(table+"output_tokens", "no length is given%s", owner).Try("give at least 1 token"))
		}
	}
	return p
}

// checkClass checks the keys that a class has in common with the workload.
func (p *problems) checkClass(table string, k Class) {
	k.Input.check(p, table+"input_tokens")
	k.Output.check(p, table+"output_tokens")
	p.within(table+"prefix_tokens", float64(k.PrefixTokens), 1, MaxTokens)
	p.within(table+"prefixes", float64(k.Prefixes), 1, maxPrefixes)
	p.refuse("has no effect without prefix_tokens", setting{table + "prefixes", k.Prefixes > 0 && k.PrefixTokens == 0})
}

func (c Config) checkMix() (p problems) {
	var inputs, outputs, prefixed, shares int // how many classes have their own
	prefixes := c.Prefixes
	for i, k := range c.Classes {
		p.checkClass("classes.", k)
		p.within("classes.share", k.Share, 0, MaxRequests)
		if k.Name != "" && slices.ContainsFunc(c.Classes[:i], func(other Class) bool { return other.Name == k.Name }) {
			p.add(fault("classes.name", "two classes are named %q", k.Name).Try("rename one"))
		}
		inputs += count(k.Input != Length{})
		outputs += count(k.Output != Length{})
		prefixed += count(k.PrefixTokens != 0)
		shares += count(k.Share != 0)
		prefixes += k.Prefixes
	}
	all := len(c.Classes)
	if shares != 0 && shares != all {
		p.add(fault("classes.share", "only %d of the %d classes have a share", shares, all).Try("give each a share above 0, or none for an even mix"))
	}
	if len(p) == 0 && prefixes > maxPrefixes {
		p.add(fault("classes.prefixes", "%d prefixes in all are over the limit of %d", prefixes, maxPrefixes))
	}
	p.refuse("has no effect, as every class has its own",
		setting{"input_tokens", inputs == all && c.Input != Length{}},
		setting{"output_tokens", outputs == all && c.Output != Length{}},
		setting{"prefix_tokens", prefixed == all && c.PrefixTokens != 0})
	return p
}

func count(b bool) int {
	if b {
		return 1
	}
	return 0
}
