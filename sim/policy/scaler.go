package policy

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// A Scaler decides how many replicas each role has. A new replica costs money at
// once, and takes requests after its start-up time, with a cold cache. One that is
// no longer wanted takes no more requests, and stops when it has finished its own.
type Scaler interface {
	// Tick is first called at time 0. It returns the replicas that each role
	// should have, at least 1, and when to be called next, or 0 for never.
	Tick(now time.Duration, roles []Role) (replicas []int, next time.Duration)
}

// A Role is the state of the replicas that do one job.
type Role struct {
	Name     string // "aggregated", "decode" or "prefill"
	Up       int    // replicas that take requests
	Starting int
	// Waiting and Running are requests, over all its replicas. Arrived counts those since the run began.
	Waiting, Running, Arrived int64
	KVUse                     float64 // the share of the blocks of those that are up
	Sessions                  int     // the workload's live ones, paused or not
}

// A Metric is what a [Tracking] scaler holds at a target.
type Metric string

// The metrics.
const (
	ArrivalRate Metric = "rate"     // requests a second for each replica, much as in Dynamo's planner
	Unfinished  Metric = "requests" // waiting and running, for each replica
	KVUse       Metric = "kv"       // the share of the KV cache that requests hold; a long queue also adds one replica at a time
	Sessions    Metric = "sessions" // live ones for each replica, whose histories count as free cache while they pause
)

// A Goal is what a [Tracking] scaler keeps one role to.
type Goal struct {
	Target   float64
	Min, Max int // replicas
	First    int // those that it asks for at time 0; 0 keeps the layout's
}

// tolerance is the deviation from its target that Kubernetes' Horizontal Pod Autoscaler ignores.
const tolerance = 0.1

// saturatedQueue is the waiting requests at which llm-d counts a replica as full, whatever its cache holds.
const saturatedQueue = 5

// Tracking gives each role the replicas that would bring a metric to its target, by the rule of
// Kubernetes' Horizontal Pod Autoscaler. It grows at once, and shrinks only to the most that it has
// wanted within the cool-down.
type Tracking struct {
	Metric             Metric
	Goals              []Goal // for each role
	Interval, Cooldown time.Duration

	arrived int64
	wishes  [][]wish // for each role, those within the cool-down that no later one has matched
}

type wish struct {
	at       time.Duration
	replicas int
}

// Tick implements [Scaler].
func (t *Tracking) Tick(now time.Duration, roles []Role) (replicas []int, next time.Duration) {
	if t.wishes == nil {
		t.wishes = make([][]wish, len(roles))
	}
	before := t.arrived
	for _, role := range roles { // a decode role sees requests only after their prompts
		t.arrived = max(t.arrived, role.Arrived)
	}
	rate := float64(t.arrived-before) / t.Interval.Seconds()
	for i, role := range roles {
		goal, wanted := t.Goals[i], float64(role.Up+role.Starting)
		if need := t.load(role, rate) / goal.Target; now > 0 && math.Abs(need/wanted-1) > tolerance {
			wanted = math.Ceil(need)
		}
		switch {
		case now == 0 && goal.First > 0:
			wanted = float64(goal.First)
		case t.Metric == KVUse && role.Waiting > saturatedQueue*int64(role.Up):
			wanted = max(wanted, float64(role.Up+max(role.Starting, 1)))
		}
		latest := wish{now, max(int(min(wanted, float64(goal.Max))), goal.Min)}
		t.wishes[i] = append(slices.DeleteFunc(t.wishes[i], func(w wish) bool {
			return w.replicas <= latest.replicas || w.at <= now-t.Cooldown
		}), latest)
		replicas = append(replicas, t.wishes[i][0].replicas)
	}
	return replicas, now + t.Interval
}

// load returns the metric, summed over a role's replicas.
func (t *Tracking) load(role Role, rate float64) float64 {
	switch t.Metric {
	case Unfinished:
		return float64(role.Waiting + role.Running)
	case Sessions:
		return float64(role.Sessions)
	case KVUse:
		return role.KVUse * float64(role.Up)
	}
	return rate
}

// A Timetable changes the replicas at set times, from the earliest to the latest.
type Timetable []Change

// A Change asks for replicas at a time. New ones serve once they have started.
type Change struct {
	At       time.Duration
	Replicas []int // for each role; 0 leaves it as it is
}

// Tick implements [Scaler].
func (t Timetable) Tick(now time.Duration, roles []Role) (replicas []int, next time.Duration) {
	for _, role := range roles {
		replicas = append(replicas, role.Up+role.Starting)
	}
	for _, change := range t {
		if change.At > now {
			return replicas, change.At
		}
		for i := range replicas {
			replicas[i] = cmp.Or(change.Replicas[i], replicas[i])
		}
	}
	return replicas, 0
}
