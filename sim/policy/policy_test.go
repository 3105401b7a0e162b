package policy_test

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"moesim/scenarios"
	"moesim/sim"
	"moesim/sim/policy"
)

type (
	router   func(policy.Ranks) int
	order    func(a, b policy.Request) bool
	balancer func(slots [][]int32) [][]int32
	scaler   func(now time.Duration) ([]int, time.Duration)
)

func (f router) Route(_ policy.Request, ranks policy.Ranks) int { return f(ranks) }
func (f order) Less(a, b policy.Request) bool                   { return f(a, b) }

func (f balancer) Place(_ policy.Loads, p policy.Placement) policy.Placement {
	return policy.Placement{Slots: f(p.Slots)}
}

func (f scaler) Tick(now time.Duration, _ []policy.Role) ([]int, time.Duration) { return f(now) }

func (f router) in() sim.Policies { return sim.Policies{Router: func() policy.Router { return f }} }
func (f order) in() sim.Policies {
	return sim.Policies{QueueOrder: func() policy.QueueOrder { return f }}
}
func (f balancer) in() sim.Policies {
	return sim.Policies{Balancer: func() policy.Balancer { return f }}
}
func (f scaler) in() sim.Policies { return sim.Policies{Scaler: func() policy.Scaler { return f }} }

func TestNonsenseIsAnErrorThatNamesThePolicy(t *testing.T) {
	const (
		plain    = "layout.tp=2 layout.replicas=2 engine.max_running_requests=4 workload.requests=100 "
		periodic = skewed + " balance.eplb=periodic balance.interval=20"
	)
	put := func(expert int32) sim.Policies {
		return balancer(func(slots [][]int32) [][]int32 {
			slots[3] = slices.Repeat([]int32{expert}, len(slots[3]))
			return slots
		}).in()
	}
	replicas := func(next time.Duration, n ...int) sim.Policies {
		return scaler(func(time.Duration) ([]int, time.Duration) { return n, next }).in()
	}
	for _, c := range []struct {
		settings string
		policies sim.Policies
		want     string
	}{
		{plain, router(func(policy.Ranks) int { return 2 }).in(), "policy_test.router: it sent request 0 to rank 2"},
		{plain, router(func(policy.Ranks) int { return -1 }).in(), "rank -1"},
		{plain, router(func(r policy.Ranks) int { return r.At(9).DPRank }).in(), "policy_test.router: it panicked"},
		{plain + "faults.0.down_for=1h", router(func(policy.Ranks) int { return 0 }).in(), "not up"},
		{plain, sim.Policies{Router: func() policy.Router { return nil }}, "Policies.Router"},
		{plain, order(func(_, _ policy.Request) bool { return true }).in(), "policy_test.order: it puts each"},
		{skewed, put(0), "policy_test.balancer: it left expert 1 of MoE layer 3 with no slot"},
		{periodic, put(0), "it left expert 1"},
		{periodic, put(8), "it put expert 8"},
		{periodic, balancer(func([][]int32) [][]int32 { return nil }).in(), "it placed 0 MoE layers of 32"},
		{periodic, balancer(func(s [][]int32) [][]int32 { return append(s[1:], nil) }).in(), "0 slots"},
		{plain, put(0), "never asked"},
		{plain, replicas(0, 0), "policy_test.scaler: it asked for 0 aggregated replicas"},
		{plain, replicas(0, math.MaxInt), "outside 1 to"},
		{plain, replicas(0, 1, 1), "2 numbers of replicas for 1 roles"},
		{plain, replicas(time.Second, 1), "at 1s it asked to be called next at 1s"},
	} {
		if _, err := try(c.settings, c.policies); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func TestBuiltInPoliciesGiveTheScenariosOwnFigures(t *testing.T) {
	const settings = skewed + " balance.eplb=periodic balance.interval=100"
	named := run(settings, sim.Policies{})
	given := run(settings, sim.Policies{
		Router:     func() policy.Router { return &policy.DPBalancer{APIServers: 8, CountsOwn: true} },
		QueueOrder: func() policy.QueueOrder { return policy.FirstComeFirstServed{} },
		Balancer:   func() policy.Balancer { return policy.EPLB{} },
	})
	if *named.E2E.Mean != *given.E2E.Mean {
		t.Errorf("the mean time is %g by name, and %g through the interfaces", *named.E2E.Mean, *given.E2E.Mean)
	}
}

func records(t *testing.T, text string, policies sim.Policies) (all []sim.Record, r *sim.Result) {
	t.Helper()
	s, err := scenarios.Parse("test", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	resolved, err := s.Resolve()
	if err != nil {
		t.Fatal(err)
	}
	resolved.Config.Policies, resolved.Config.OnRequest = policies, func(r sim.Record) { all = append(all, r) }
	if r, err = resolved.Run(t.Context()); err != nil {
		t.Fatal(err)
	}
	return all, r
}

// All arrive while the first runs alone, so the rest must end in the policy's order.
func TestTheQueueFollowsItsOrder(t *testing.T) {
	all, _ := records(t, `layout.tp = 2
		engine.max_running_requests = 1
		workload = { requests = 90, concurrency = 90, input_tokens = "10..20", output_tokens = 200 }`,
		order(func(a, b policy.Request) bool { return a.PromptTokens < b.PromptTokens }).in())
	if !slices.IsSortedFunc(all[1:], func(a, b sim.Record) int { return cmp.Or(a.Input-b.Input, int(a.ID-b.ID)) }) {
		t.Errorf("they ended as %v", all)
	}
}

func TestReplicasStartDrainAndArePaidFor(t *testing.T) {
	const grow, shrink, startup = 20 * time.Second, 60 * time.Second, 10 * time.Second
	for _, layout := range []string{"layout.tp = 2", "layout.tp = 2\nprefill.tp = 2"} {
		roles := strings.Count(layout, "tp")
		policies := scaler(func(now time.Duration) ([]int, time.Duration) {
			n := map[time.Duration]int{0: 1, grow: 2, shrink: 1}[now]
			return slices.Repeat([]int{n}, roles), map[time.Duration]time.Duration{0: grow, grow: shrink}[now]
		}).in()
		policies.Startup = startup
		all, r := records(t, layout+"\nworkload = { requests = 500, rate = 5 }", policies)
		var lastEnd time.Duration
		for _, record := range all {
			if record.Replica < roles {
				continue
			}
			if record.Arrival+record.TTFT < grow+startup || record.Arrival > shrink {
				t.Fatalf("the new replica served %+v", record)
			}
			lastEnd = max(lastEnd, record.Arrival+record.E2E)
		}
		if r.Requests.Completed != 500 || lastEnd <= shrink {
			t.Errorf("%+v, and the new replica's last request ended at %v", r.Requests, lastEnd)
		}
		// A prefill replica drains almost at once.
		paid := 2 * (float64(roles)*r.DurationS + (lastEnd - grow).Seconds() + float64(roles-1)*(shrink-grow).Seconds())
		if got := 3600 * r.GPUHours; math.Abs(got/paid-1) > 0.003 {
			t.Errorf("%.1f GPU seconds were paid for, want %.1f", got, paid)
		}
	}
}

// Between reports, one API server adds its own choices to the counts, so a burst is dealt out evenly.
// Several servers do not see each other's choices.
func TestDPBalancerGuessesBetweenReports(t *testing.T) {
	spread := func(servers int) int {
		all, _ := records(t, fmt.Sprintf(`model = {name = "qwen3-30b-a3b", layers = 2}
			layout.dp = 8
			engine.front_ends = %d
			measure.steady = false
			workload = {concurrency = 64, requests = 64}`, servers), sim.Policies{})
		counts := make([]int, 8)
		for _, r := range all {
			counts[r.DPRank]++
		}
		return slices.Max(counts) - slices.Min(counts)
	}
	if one, eight := spread(1), spread(8); one != 0 || eight < 1 || eight > 8 {
		t.Errorf("the ranks' counts differ by %d with one server and by %d with eight; want 0, and 1 to 8", one, eight)
	}
}

// By the older score, every server sends a report's worth of arrivals to the one least rank.
func TestCountingOwnRequestsBreaksUpHerds(t *testing.T) {
	repeats := func(version string) (n int) {
		all, _ := records(t, `model = {name = "qwen3-30b-a3b", layers = 2}
			layout.dp = 8
			engine.version = "`+version+`"
			measure.steady = false
			workload = {rate = 60, requests = 600, input_tokens = 100, output_tokens = 2000}`, sim.Policies{})
		slices.SortFunc(all, func(a, b sim.Record) int { return int(a.Arrival - b.Arrival) })
		for i := 1; i < len(all); i++ {
			if all[i].DPRank == all[i-1].DPRank {
				n++
			}
		}
		return n
	}
	if older, newer := repeats("0.24"), repeats("0.31"); 3*newer > 2*older {
		t.Errorf("%d requests follow the one before in 0.31, and %d in 0.24; want a third fewer", newer, older)
	}
}

// A report has the counts of the last multiple of 100 ms, whatever has happened since.
func TestReportsAreAsOldAsTheyClaim(t *testing.T) {
	var seen []policy.Report
	spy := router(func(ranks policy.Ranks) int {
		seen = append(seen, ranks.Reported(0))
		return 0
	})
	all, _ := records(t, `model = {name = "qwen3-30b-a3b", layers = 8}
		layout.dp = 2
		measure.steady = false
		workload = {rate = 40, requests = 200, output_tokens = "20..200"}`, spy.in())
	for _, asker := range all {
		report, want := seen[asker.ID], 0
		for _, r := range all {
			if r.Arrival < report.At && r.Arrival+r.E2E >= report.At {
				want++
			}
		}
		if report.At != asker.Arrival.Truncate(100*time.Millisecond) || report.Waiting+report.Running != want {
			t.Fatalf("at %v the report is %+v, and %d requests were there", asker.Arrival, report, want)
		}
	}
}
