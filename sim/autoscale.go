package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"moesim/input"
	"moesim/internal/layout"
	"moesim/sim/policy"
	"moesim/units"
	"moesim/workload"
)

// The defaults of [Autoscale].
const (
	// DefaultStartup is about what vLLM took to serve DeepSeek-V4 and Kimi-K2.5 in published logs: 232 and 279 s.
	DefaultStartup = units.Duration(4 * time.Minute)
	// DefaultCooldown and the interval are those of Kubernetes' Horizontal Pod Autoscaler.
	DefaultCooldown      = units.Duration(5 * time.Minute)
	defaultScaleInterval = units.Duration(15 * time.Second)
	leastScaleInterval   = units.Duration(time.Millisecond)

	requestsTarget = 250 // as in llm-d's guide to autoscaling
	kvTarget       = 0.7 // llm-d adds a replica within 0.1 of 80%
)

const noSessions = "the workload has no sessions to count"

// capacityShares are the parts of a replica's capacity that are tried as its target. The first
// leaves room for chance and for draining a backlog, and the others are for an SLO that it misses.
var capacityShares = []float64{0.7, 0.5, 0.35, 0.25}

// Autoscale says how the number of replicas follows the load. Its keys are those of a scenario's [autoscale] table.
type Autoscale struct {
	RoleScaling
	Prefill  RoleScaling    `toml:"prefill" help:"The same for the prefill side, whose bounds are otherwise the decode side's"`
	Metric   policy.Metric  `toml:"metric" choices:"rate,requests,kv,sessions" help:"What is held at the target: arrivals a second (the default), unfinished requests, the share of the KV cache in use, or live sessions (their default)"`
	Startup  units.Duration `toml:"startup" help:"How long a new replica is paid for before it serves; 4m by default"`
	Interval units.Duration `toml:"interval" help:"Time between looks at the metric; 15s by default"`
	Cooldown units.Duration `toml:"cooldown" help:"How long fewer replicas must have been enough before any is drained; 5m by default"`
	Schedule []ReplicaStep  `toml:"schedule" help:"Replicas by time, in place of a metric"`

	// SizeAtStart begins with the replicas that the opening rate needs, and not with those of the layouts.
	SizeAtStart bool `toml:"-"`
}

// RoleScaling is the bounds and the target of one role.
type RoleScaling struct {
	MinReplicas int     `toml:"min_replicas" help:"The fewest replicas; 1 by default"`
	MaxReplicas int     `toml:"max_replicas" help:"The most replicas"`
	Target      float64 `toml:"target" help:"The metric for each replica; by default 70% of its capacity or less if the SLO needs that, 250 requests, or 0.7 of its cache"`
}

// A ReplicaStep asks for a number of replicas at a time.
type ReplicaStep struct {
	At              units.Duration `toml:"at" help:"When replicas begin to start or to drain"`
	Replicas        int            `toml:"replicas" help:"Replicas from then on; with [prefill], of the decode side"`
	PrefillReplicas int            `toml:"prefill_replicas" help:"Those of the prefill side"`
}

// Of returns the bounds and the target of the side that is at an index of [Config.Sides].
func (a *Autoscale) Of(side int) RoleScaling {
	r := a.RoleScaling
	if side > 0 {
		r = RoleScaling{cmp.Or(a.Prefill.MinReplicas, r.MinReplicas), cmp.Or(a.Prefill.MaxReplicas, r.MaxReplicas), a.Prefill.Target}
	}
	return RoleScaling{max(r.MinReplicas, 1), cmp.Or(r.MaxReplicas, layout.MaxGPUs), r.Target}
}

func (a *Autoscale) metric() policy.Metric { return cmp.Or(a.Metric, policy.ArrivalRate) }

func (a *Autoscale) interval() units.Duration { return cmp.Or(a.Interval, defaultScaleInterval) }

// scales reports whether the number of replicas may change.
func (c *Config) scales() bool { return c.Autoscale != nil || c.Policies.Scaler != nil }

// settled returns when the replicas will have followed a load that last changes at a time.
func (a *Autoscale) settled(lastChange units.Duration) units.Duration {
	if n := len(a.Schedule); n > 0 {
		return max(lastChange, a.Schedule[n-1].At+a.Startup)
	}
	return lastChange + a.interval() + max(a.Startup, a.Cooldown)
}

func (a *Autoscale) validate(c *Config) error {
	if a == nil {
		return nil
	}
	var problems []error
	refuse := func(bad bool, key, msg, hint string) {
		if bad {
			problems = append(problems, &input.Problem{Key: "autoscale." + key, Msg: msg, Hint: hint})
		}
	}
	const needsPrefill = "there is no prefill side"
	tracks := a.Schedule == nil
	refuse(c.Policies.Scaler != nil, "metric", "Policies.Scaler already decides the replicas", "remove one of them")
	refuse(tracks && a.MaxReplicas == 0, "max_replicas", "nothing says how many replicas there may be", "give it, or autoscale.schedule")
	refuse(c.Prefill == nil && a.Prefill != RoleScaling{}, "prefill", needsPrefill, "remove it, or add [prefill]")
	refuse(max(a.Startup, a.Interval, a.Cooldown).Std() > horizon, "startup", "a time lies beyond ten simulated years", "check its unit")
	refuse(a.interval() < leastScaleInterval, "interval", "it is under a millisecond", `try "15s"`)
	refuse(!tracks && (a.Metric != "" || a.Target+a.Prefill.Target > 0 || a.Interval+a.Cooldown > 0), "schedule",
		"it takes the place of metric, target, interval and cooldown", "remove those, or the schedule")
	refuse(a.Metric == policy.Sessions && c.Workload.Trace == "" && !c.Workload.HasSessions(), "metric", noSessions, "choose another")
	i := 0
	for _, side := range c.Sides() {
		r, table := a.Of(i), []string{"", "prefill."}[i]
		most := layout.MaxGPUs / max(side.Layout.WithDefaults().ReplicaGPUs(), 1)
		refuse(r.MinReplicas > r.MaxReplicas, table+"min_replicas", fmt.Sprintf("%d is above max_replicas", r.MinReplicas), "lower it")
		refuse(tracks && a.MaxReplicas > 0 && r.MaxReplicas > most, table+"max_replicas", fmt.Sprintf("the limit is %d of these replicas", most), "lower it")
		refuse(a.Metric == policy.KVUse && r.Target >= 1, table+"target", "it is a share of the cache, below 1", "write 70% as 0.7")
		for _, step := range a.Schedule {
			n, key := step.replicas()[i], []string{"schedule.replicas", "schedule.prefill_replicas"}[i]
			refuse(n != 0 && (n < r.MinReplicas || n > min(r.MaxReplicas, most)), key,
				fmt.Sprintf("%d is outside %d to %d", n, r.MinReplicas, min(r.MaxReplicas, most)), "change it, or the bounds")
		}
		i++
	}
	for i, step := range a.Schedule {
		refuse(i > 0 && step.At <= a.Schedule[i-1].At || step.At.Std() > horizon, "schedule.at",
			fmt.Sprintf("step %d, at %v, is out of order or beyond ten years", i+1, step.At), "list the steps from the earliest to the latest")
		refuse(step.Replicas+step.PrefillReplicas == 0, "schedule.replicas", fmt.Sprintf("step %d asks for no replica", i+1), "give at least 1")
		refuse(c.Prefill == nil && step.PrefillReplicas > 0, "schedule.prefill_replicas", needsPrefill, "remove it, or add [prefill]")
	}
	return errors.Join(problems...)
}

// replicas returns the step's numbers in the order of [Config.Sides].
func (s ReplicaStep) replicas() []int { return []int{s.Replicas, s.PrefillReplicas} }

// scaler returns the policy that decides the replicas, and how long they take to start.
func (d *deployment) scaler() (policy.Scaler, time.Duration) {
	a := d.Autoscale
	if a == nil {
		return d.Policies.Scaler(), d.Policies.Startup
	}
	if a.Schedule == nil {
		return &policy.Tracking{Metric: a.metric(), Goals: d.goals, Interval: a.interval().Std(), Cooldown: a.Cooldown.Std()}, a.Startup.Std()
	}
	var timetable policy.Timetable
	for _, step := range a.Schedule {
		timetable = append(timetable, policy.Change{At: step.At.Std(), Replicas: step.replicas()})
	}
	return timetable, a.Startup.Std()
}

// findGoals gives each role its bounds and its target, if a metric decides the replicas.
func (d *deployment) findGoals(ctx context.Context) (err error) {
	a := d.Autoscale
	if a == nil || a.Schedule != nil {
		return nil
	}
	var opening float64
	switch {
	case a.Metric == policy.Sessions && !d.Workload.HasSessions(): // a trace shows that once it is read
		err = input.Problemf("autoscale.metric", noSessions).Try("choose another")
	case a.SizeAtStart && a.Metric == policy.Sessions:
		opening, err = d.openingSessions()
	case a.SizeAtStart && a.metric() == policy.ArrivalRate:
		opening, err = d.openingRate()
	}
	if err != nil {
		return err
	}
	for i, s := range d.sides {
		r := a.Of(i)
		target := cmp.Or(r.Target, map[policy.Metric]float64{policy.Unfinished: requestsTarget, policy.KVUse: kvTarget}[a.Metric])
		if d.script != nil && d.script.goals != nil { // so that the fleet stays as it was
			target = d.script.goals[min(i, len(d.script.goals)-1)].Target
		}
		if target == 0 {
			target, err = d.profile(ctx, s)
			if err != nil {
				return err
			}
		}
		first := int(min(math.Ceil(opening/target), float64(r.MaxReplicas)))
		d.goals = append(d.goals, policy.Goal{Target: target, Min: r.MinReplicas, Max: r.MaxReplicas, First: first})
	}
	return nil
}

// openingRate returns the requests a second at the start, or in a trace's first minute. It is 0 if they wait for answers.
func (d *deployment) openingRate() (float64, error) {
	const span = time.Minute
	switch w := &d.Workload; {
	case w.Closed() || w.HasSessions():
		return 0, nil
	case w.PeakRate() > 0:
		return w.RateAt(0), nil
	}
	stream, err := workload.Open(d.Workload, d.Seed)
	if err != nil {
		return 0, err
	}
	defer stream.Close()
	var r workload.Request
	arrived := 0.0
	for stream.Next(&r) && r.Arrival < span {
		arrived++
	}
	return arrived / max(min(r.Arrival, span), time.Second).Seconds(), stream.Err()
}

// profile finds the requests a second or the sessions that one replica of a side should take, as
// Dynamo's planner is told by a profiling run: a share of its capacity that meets the SLO.
func (d *deployment) profile(ctx context.Context, s *side) (float64, error) {
	bySessions := d.Autoscale.Metric == policy.Sessions
	if d.Workload.HasSessions() && !bySessions {
		return 0, input.Problemf("autoscale.target", "sessions have no capacity in requests a second, as their cache decides it").
			Try("give the turns a second that one replica should take, or another autoscale.metric")
	}
	c, _ := d.probeConfig()
	c.Serve, c.Prefill, c.Faults = *s.Side, nil, nil
	c.Serve.Layout.Replicas = 1
	c.Measure.Phase = map[Role]Phase{Aggregated: BothPhases, Prefill: PrefillOnly, Decode: DecodeOnly}[s.role]
	if bySessions {
		capacity, err := d.sessionCapacity(ctx, c, s)
		if err != nil {
			return 0, err
		}
		return d.withinSLO(ctx, capacity, func(sessions float64) Config { return withSessions(c, sessions) })
	}
	find := func() (float64, error) { return c.Pools.capacity(c, func() (float64, error) { return probe(ctx, c) }) }
	capacity, err := find()
	if capacity == 0 && err == nil { // a trace is too short, and its mean request stands for it
		fixed := func(mean float64) workload.Length { return workload.Fixed(max(int(mean), 1)) }
		c.Workload = workload.Config{Input: fixed(d.lengths.MeanInput), Output: fixed(d.lengths.MeanOutput)}
		capacity, err = find()
	}
	if err != nil {
		return 0, err
	}
	if capacity == 0 {
		return 0, input.Problemf("autoscale.target", "no capacity was found for a %s replica", s.role).Try("give the requests a second that one should take")
	}
	return d.withinSLO(ctx, capacity, func(rate float64) Config {
		c.Workload.Concurrency, c.Workload.Requests, c.Workload.Rate = 0, usualRequests, rate
		return c
	})
}

// withinSLO returns the first of the [capacityShares] at which one replica meets the SLO.
func (d *deployment) withinSLO(ctx context.Context, capacity float64, atLoad func(float64) Config) (float64, error) {
	for _, share := range capacityShares {
		c := atLoad(share * capacity)
		c.SLO, c.SkipCapacity = d.SLO, true
		if c.SLO == (SLO{}) && !c.JudgedByClass() {
			break
		}

		r, err := Run(ctx, c)
		if err != nil || r.SLO.Margin <= 1 {
			return share * capacity, err
		}
	}
	return capacityShares[0] * capacity, nil // more replicas would not meet the SLO either
}
