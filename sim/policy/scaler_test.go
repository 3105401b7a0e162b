package policy_test

import (
	"slices"
	"testing"
	"time"

	"moesim/sim/policy"
)

func TestTrackingGrowsAtOnceAndShrinksAfterTheCooldown(t *testing.T) {
	scaler := policy.Tracking{Metric: policy.Unfinished, Goals: []policy.Goal{{Target: 10, Min: 1, Max: 6}}, Interval: time.Second, Cooldown: 3 * time.Second}
	role := policy.Role{Up: 2}
	var got []int
	for tick, requests := range []int64{0, 21, 35, 900, 25, 0, 0, 0, 0} { // 21 is within the tolerance of 20
		role.Running = requests
		replicas, _ := scaler.Tick(time.Duration(tick)*time.Second, []policy.Role{role})
		role.Up, got = replicas[0], append(got, replicas[0])
	}
	if want := []int{2, 2, 4, 6, 6, 6, 3, 1, 1}; !slices.Equal(got, want) {
		t.Errorf("the replicas are %v, want %v", got, want)
	}
}
