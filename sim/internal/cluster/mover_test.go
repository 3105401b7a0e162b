package cluster

import (
	"math/rand/v2"
	"testing"
	"time"
)

// Ports that waited for each other would carry only about a quarter of their bandwidth between random pairs.
func TestPortsCarryMostOfTheirBandwidthBetweenRandomPairs(t *testing.T) {
	const pairs, moves, each, load = 100, 50_000, time.Millisecond, 0.7
	senders, receivers := make([]port, pairs), make([]port, pairs)
	rng := rand.New(rand.NewPCG(1, 2))
	var longest time.Duration
	for i := range moves {
		now := time.Duration(float64(i) * float64(each) / pairs / load)
		done := carry(now, []leg{{port: &senders[rng.IntN(pairs)], time: 1000}, {port: &receivers[rng.IntN(pairs)], time: 1000}})
		longest = max(longest, done-now)
	}
	if longest < each || longest > 30*each {
		t.Errorf("the longest move of %v took %v", each, longest)
	}
}
