package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"moesim/sim"
)

var resourceNames = map[sim.Resource]string{
	sim.HBM:                 "HBM",
	sim.KernelLatency:       "kernel latency",
	sim.DPImbalance:         "unequal DP batches",
	sim.SlowRank:            "a slow GPU",
	sim.Rebalancing:         "EPLB's weight moves",
	sim.KVSpace:             "KV cache space",
	sim.BatchLimit:          "the batch limit",
	sim.TokenBudget:         "the token budget",
	sim.PrefillInterference: "prompts stalling decodes",
	sim.Outage:              "an outage",
	sim.OfferedLoad:         "offered load",
}

// resourceName returns a resource as a sentence names it.
func resourceName(r sim.Resource) string { return cmp.Or(resourceNames[r], string(r)) }

// resourceNameIn tells the two reasons for which a run's experts move apart.
func resourceNameIn(r *sim.Result, resource sim.Resource) string {
	if resource == sim.Rebalancing && r.Skew != nil && len(r.Skew.Regroupings) > len(r.Skew.Rebalances) {
		return "changes of the expert group"
	}
	return resourceName(resource)
}

// StepTime says what a run's steps go on.
func (r *Run) StepTime() string {
	const least = 0.005
	l := &r.Limit
	resources := sim.StepResources()
	slices.SortStableFunc(resources, func(a, b sim.Resource) int { return cmp.Compare(l.StepShares[b], l.StepShares[a]) })
	var shares []string
	for _, resource := range resources {
		if share := l.StepShares[resource]; share >= least {
			shares = append(shares, resourceNameIn(r.Result, resource)+" "+Percent(share))
		}
	}
	if shares == nil {
		return "No step was measured."
	}
	return "A step's time: " + strings.Join(shares, ", ") + "."
}

// Verdict says whether the deployment holds its load, what limits it, and whether a scaler's lag is to blame.
func (r *Run) Verdict() string {
	text := verdict(&r.Resolved.Config, r.Result)
	if r.SLO == nil || r.SLO.Met {
		return text
	}
	for _, f := range r.FixedFleets {
		if f.SLO != nil && f.SLO.Met {
			return text + " A fixed fleet of " + bySide(f.Replicas, strconv.Itoa) + " replicas would meet the SLO."
		}
	}
	return text
}

func verdict(c *sim.Config, r *sim.Result) string {
	if r.Steps == 0 {
		return "Limited by KV cache space or context length: no request could run."
	}
	l := &r.Limit
	limit := resourceNameIn(r, l.Bottleneck)
	if len(r.Sides) > 1 {
		limit += " on the " + string(l.Side) + " side"
	}
	opening := "Limited by "
	if r.KeepsUp {
		opening = "Latency is limited by "
	}
	return strings.TrimSpace(fmt.Sprintf("%s %s%s: %s.", holding(c, r), opening, limit, evidence(c, r, l.Bottleneck)))
}

// holding says whether an open loop is kept up with.
func holding(c *sim.Config, r *sim.Result) string {
	w, capacity := &c.Workload, ""
	if r.CapacityPerS != nil {
		capacity = "its capacity of about " + Number(*r.CapacityPerS) + " requests/s"
		if w.Schedule == nil {
			capacity = "the load is " + partOf(w.Rate / *r.CapacityPerS) + " " + capacity
		}
	}
	constant := capacity != "" && w.Schedule == nil
	switch lost := Losses(r.Requests); {
	case r.Overloaded && constant && w.Rate > *r.CapacityPerS:
		return "Overloaded: " + capacity + "."
	case r.Overloaded:
		return fmt.Sprintf("Overloaded: requests queued for up to %s s.", Number(r.LongestQueueS))
	case !r.KeepsUp && lost != "":
		return "It does not serve the whole load: " + lost + "."
	case w.Closed():
		return ""
	case !r.KeepsUp && constant:
		return "The run is too short to show that it holds, though " + capacity + "."
	case !r.KeepsUp:
		return "The run is too short to show that it holds."
	}
	text := cmp.Or(map[sim.Phase]string{sim.PrefillOnly: "Prefill alone", sim.DecodeOnly: "Decode alone"}[r.Phase()], "It") + " keeps up"
	if r.SLO != nil && !r.SLO.Met {
		text = "The SLO is " + SLOVerdict(r.SLO) + ", though on average " + strings.ToLower(text)
	}
	if constant {
		return text + ": " + capacity + "."
	}
	if capacity != "" {
		text += ". Its peak is " + partOf(w.PeakRate() / *r.CapacityPerS) + " " + capacity
	}
	return fmt.Sprintf("%s. Requests queued for up to %s s.", text, Number(r.LongestQueueS))
}

// partOf writes a ratio as "85% of", or if it is large as "3.2 times".
func partOf(ratio float64) string {
	if ratio >= 2 {
		return Number(ratio) + " times"
	}
	return Percent(ratio) + " of"
}

// evidence says what shows a resource to be a limit, and names the ranks behind it.
func evidence(c *sim.Config, r *sim.Result, resource sim.Resource) string {
	l := &r.Limit
	share := " " + Percent(l.StepShares[resource]) + " of a step"
	if c.Serve.Layout.Replicas > 1 && c.FaultyRanks(resource) != nil {
		share += " over all replicas, and far more in its own"
	}
	if resource == sim.KVSpace && r.Thrashes() {
		return "sessions evict each other's history, so " + Percent(r.Cache.IdealHitRate-*r.PrefixHitRate) + " of prompt tokens are computed again"
	}
	switch resource {
	case sim.HBM:
		return "reading weights and KV takes" + share
	case sim.Compute:
		return "arithmetic takes" + share
	case sim.KernelLatency:
		return "the fixed cost of small kernels takes" + share
	case sim.Links:
		if ranks := faultyRanks(c, sim.Links); ranks != "" {
			return "communication takes" + share + ", as the links of " + ranks + " are slow"
		}
		for role, side := range c.Sides() {
			switch {
			case role != l.Side:
			case side.Layout.DWDP > 1:
				return "waiting for fetched experts takes" + share + "; larger steps would hide it"
			case side.Layout.Offload > 0:
				return "communication, with the fetching of offloaded weights, takes" + share
			}
		}
		return "communication takes" + share
	case sim.Skew:
		return "waiting for the busiest experts takes" + share + stragglerClause(c, r)
	case sim.DPImbalance:
		return "waiting for the DP rank with the largest batch takes" + share
	case sim.SlowRank:
		return "waiting for " + faultyRanks(c, sim.SlowRank) + " takes" + share
	case sim.Rebalancing:
		return "the stalls in which experts move take" + share
	case sim.Host:
		if l.FrontEndBound() {
			return "tokenising takes " + Percent(l.FrontEndBusy) + " of the time; see engine.front_ends"
		}
		return "scheduling and kernel launches take" + share + ", and the front end delays each prompt"
	case sim.KVSpace:
		if c := r.Cache; c != nil && float64(c.RecomputedTokens) > l.KVStalled*float64(r.InputTokens) {
			return Percent(float64(c.RecomputedTokens)/float64(r.InputTokens)) + " of prompt tokens are computed again, as their rank's cache lacks them"
		}
		return "requests wait for KV blocks " + Percent(l.KVStalled) + " of the time"
	case sim.BatchLimit:
		return "max_running_requests holds requests back " + Percent(l.SlotsStalled) + " of the time"
	case sim.TokenBudget:
		return "max_batched_tokens holds prompts back from small steps " + Percent(l.BudgetStalled) + " of the time"
	case sim.PrefillInterference:
		return fmt.Sprintf("without them a token would take about %s ms, against a p99 TPOT of %s ms", Number(l.DecodeOnlyMS), Optional(r.TPOT.P99))
	case sim.Outage:
		return fmt.Sprintf("the loss of %s ends %s requests, and others queue for up to %s s",
			faultyRanks(c, sim.Outage), Count(r.Requests.Failed+r.Requests.Retried), Number(r.LongestQueueS))
	}
	return ""
}

// faultyRanks names the ranks that have a kind of fault, or returns "".
func faultyRanks(c *sim.Config, kind sim.Resource) string {
	if ranks := c.FaultyRanks(kind); ranks != nil {
		return numbered("rank", ranks)
	}
	return ""
}

func stragglerClause(c *sim.Config, r *sim.Result) string {
	if ranks, _ := stragglers(r.Ranks); ranks != nil && faultyRanks(c, sim.SlowRank) == "" {
		return ", mostly for those of " + rankSpan(ranks)
	}
	return ""
}
