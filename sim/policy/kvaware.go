package policy

import (
	"cmp"
	"math"
)

// KVAware sends each request to the rank where it costs least, as Dynamo's router does
// (docs/components/router/router-concepts.md). The cost is the prompt tokens that the rank
// would have to compute, less a credit for those it has cached, plus the KV that it would have in use.
type KVAware struct {
	// PrefillWeight multiplies the tokens to compute. 0 stands for 1.
	PrefillWeight float64
}

// Credit returns the tokens of prefill that Dynamo takes some cached ones to be worth.
func (c Cached) Credit() float64 {
	const hostCredit, diskCredit = 0.75, 0.25
	return float64(c.GPU) + hostCredit*float64(c.Host) + diskCredit*float64(c.Disk)
}

// Route implements [Router].
func (k KVAware) Route(r Request, ranks Ranks) int {
	choice, least, weight := ranks.Least(NoLoad), math.Inf(1), cmp.Or(k.PrefillWeight, 1)
	best := ranks.At(choice)
	for i := range ranks.Len() {
		rank := ranks.At(i)
		if !rank.Up {
			continue
		}
		cached, work := ranks.CachedByTier(i), ranks.Work(i)
		cost := weight*(float64(work.PrefillTokens+r.PromptTokens)-cached.Credit()) + float64(work.KVTokens)
		if cost < least || cost == least && rank.LastChosen < best.LastChosen {
			choice, least, best = i, cost, rank
		}
	}
	return choice
}
