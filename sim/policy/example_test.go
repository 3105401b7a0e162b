package policy_test

import (
	"context"
	"fmt"
	"log"
	"strings"
	"time"

	"moesim/scenarios"
	"moesim/sim"
	"moesim/sim/policy"
)

// try runs a scenario that is given as key=value words, under some policies.
func try(settings string, policies sim.Policies) (*sim.Result, error) {
	var s scenarios.Scenario
	for setting := range strings.FieldsSeq(settings) {
		key, value, _ := strings.Cut(setting, "=")
		s = s.With("example", scenarios.Setting{Key: key, Value: value})
	}
	resolved, err := s.Resolve()
	if err != nil {
		return nil, err
	}
	resolved.Config.Policies = policies
	return resolved.Run(context.Background())
}

func run(settings string, policies sim.Policies) *sim.Result {
	result, err := try(settings, policies)
	if err != nil {
		log.Fatal(err)
	}
	return result
}

// byLength keeps long prompts on the first replica, so that they stall no short request.
type byLength struct{}

func (byLength) Route(r policy.Request, _ policy.Ranks) int {
	if r.PromptTokens > 7000 {
		return 0
	}
	return 1
}

func ExampleRouter() {
	const settings = "layout.tp=2 layout.replicas=2 workload.concurrency=8 workload.input_tokens=100..8000 workload.requests=200"
	result := run(settings, sim.Policies{Router: func() policy.Router { return byLength{} }})
	fmt.Println("the first replica idles more:", result.Ranks[0].IdleFraction > result.Ranks[2].IdleFraction)
	// Output: the first replica idles more: true
}

type shortestFirst struct{}

func (shortestFirst) Less(a, b policy.Request) bool { return a.OutputTokens < b.OutputTokens }

func ExampleQueueOrder() {
	const settings = "layout.tp=2 engine.max_running_requests=4 workload.rate=100 workload.requests=200 workload.output_tokens=10..1000"
	usual := run(settings, sim.Policies{})
	own := run(settings, sim.Policies{QueueOrder: func() policy.QueueOrder { return shortestFirst{} }})
	fmt.Println("the mean request ends sooner:", *own.E2E.Mean < *usual.E2E.Mean)
	// Output: the mean request ends sooner: true
}

// copyHottest gives every spare slot to the hottest expert.
type copyHottest struct{}

func (copyHottest) Place(loads policy.Loads, p policy.Placement) policy.Placement {
	for layer, counts := range loads.Counts {
		hottest := 0
		for expert, n := range counts {
			if n > counts[hottest] {
				hottest = expert
			}
		}
		for rank := range p.Ranks {
			p.Slots[layer][2*rank], p.Slots[layer][2*rank+1] = int32(rank), int32(hottest)
		}
	}
	return p
}

const skewed = "layout.dp=8 layout.ep=8 skew.loads=160,64,64,64,48,40,40,32 workload.requests=400 balance.eplb=static balance.redundant_experts=8"

func ExampleBalancer() {
	result := run(skewed, sim.Policies{Balancer: func() policy.Balancer { return copyHottest{} }})
	fmt.Printf("the busiest rank has %.1f times the mean load\n", *result.Skew.RankMaxOverMean) // (64 + 160/9) / 64
	// Output: the busiest rank has 1.3 times the mean load
}

// perReplica keeps a replica for each so many requests.
type perReplica int64

func (n perReplica) Tick(now time.Duration, roles []policy.Role) ([]int, time.Duration) {
	return []int{1 + int((roles[0].Running+roles[0].Waiting)/int64(n))}, now + 5*time.Second
}

func ExampleScaler() {
	result := run("layout.tp=2 workload.rate=40 workload.requests=4000", sim.Policies{
		Scaler: func() policy.Scaler { return perReplica(150) }, Startup: 10 * time.Second,
	})
	fmt.Println("it grew beyond its first replica:", len(result.Ranks) > 2)
	// Output: it grew beyond its first replica: true
}
