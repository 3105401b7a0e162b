package plan

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"moesim/scenarios"
	"moesim/units"
	"moesim/workload"
)

const (
	// sampleSessions are kept live to find how often one sends a turn, over sampleTurns.
	sampleSessions, sampleTurns = 128, 2 * sampleRequests
	// leastWindow lets the caches of a run of sessions fill and evict.
	leastWindow = 5 * time.Minute
	// nominalTTFT is that of the answers with which sessions are sampled.
	nominalTTFT = time.Second
)

// sessionWindow returns for how long sessions are measured, to see about so many turns.
func sessionWindow(rate float64, turns int) units.Duration {
	return units.Duration(max(seconds(float64(turns)/rate).Std(), leastWindow).Round(time.Second))
}

func (t *traffic) sessionsAt(rate float64) int {
	return int(min(max(math.Round(rate/t.perSession), 1), workload.MaxInFlight))
}

// readSessions samples sessions whose answers are as slow as the SLO allows. Faster answers
// bring turns sooner, so a replica that cannot carry this rate cannot carry the sessions.
func (s *survey) readSessions(ctx context.Context, base *scenarios.Resolved) (err error) {
	c := &base.Config
	given, slo := c.Workload, &c.SLO
	talk := conversation{seed: c.Seed, tpot: cmp.Or(slo.TPOTP50, slo.TPOTP90, slo.TPOTP99, units.Duration(defaultTPOT)).Std()}
	sample := given
	sample.Concurrency, sample.Rate, sample.Burstiness, sample.Schedule, sample.Speedup = sampleSessions, 0, 0, nil, 0
	sample.Requests, sample.Duration = 0, units.Duration(24*time.Hour) // so that recorded ones come round again
	rate, err := talk.hold(ctx, sample, sampleTurns, s)
	if err != nil {
		return err
	}
	s.perSession = rate / sampleSessions
	switch {
	case given.Closed() && base.Scenario.Has("workload.concurrency"):
		s.rate = float64(given.Concurrency) * s.perSession
	case given.PeakRate() > 0:
		sample.Concurrency, sample.Rate = 0, given.PeakRate()
		s.rate, err = talk.hold(ctx, sample, sampleTurns, &survey{})
	case !given.Closed():
		whole := survey{maxContext: s.maxContext, known: map[uint64]int{}}
		given.Duration = 0
		s.rate, err = talk.hold(ctx, given, math.MaxInt, &whole)
		s.replayed, s.most, s.longest, s.seen, s.tooLong = true, whole.seen, max(s.longest, whole.longest), whole.seen, whole.tooLong
	}
	return err
}

// A conversation answers sessions at a fixed speed, with no cluster.
type conversation struct {
	seed uint64
	tpot time.Duration
}

type answer struct {
	at      time.Duration
	request workload.Request
}

// hold shows a survey up to so many turns, and returns how many came in a second.
func (c conversation) hold(ctx context.Context, w workload.Config, turns int, s *survey) (float64, error) {
	clients, err := workload.StartSessions(w, c.seed, true)
	if err != nil {
		return 0, err
	}
	defer clients.Close()
	var answers []answer // the latest first
	var now time.Duration
	for s.seen < turns && !clients.Done() && ctx.Err() == nil {
		at, due := clients.Due()
		if last := len(answers) - 1; last >= 0 && (!due || answers[last].at <= at) {
			now = answers[last].at
			clients.Ended(now, &answers[last].request)
			answers = answers[:last]
			continue
		}
		if !due {
			break
		}
		now = max(now, at)
		warming := clients.Warming()
		a := answer{now, clients.Send(now)}
		if !warming {
			s.add(&a.request)
			a.at += nominalTTFT + c.tpot*time.Duration(a.request.Output)
		} else if s.known != nil {
			s.remember(&a.request)
		}
		i, _ := slices.BinarySearchFunc(answers, a.at, func(b answer, at time.Duration) int { return cmp.Compare(at, b.at) })
		answers = slices.Insert(answers, i, a)
	}
	return float64(s.seen) / max(now, nominalTTFT).Seconds(), clients.Err()
}
