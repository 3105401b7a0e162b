package explain

import (
	"fmt"
	"math"

	"moesim/engine"
	"moesim/scenarios"
	"moesim/units"
)

// hostShare is how much of a host's memory a KV tier may take, as in InferenceX's AgentX recipes.
const hostShare = 0.8

// missesCache reports whether an unlimited cache would save much of the prefill that is done.
func (p *proposer) missesCache() bool {
	r := p.result
	return r.PrefixHitRate != nil && float64(r.Cache.RecomputedTokens) > noticeable*(1-*r.PrefixHitRate)*float64(r.InputTokens)
}

func (p *proposer) router() {
	const kind = "router"
	l, w, e := p.Serve.Layout, &p.Workload, &p.profile
	shares := scenarios.SharesPrefixes(w)
	p.add(shares && !e.PrefixCaching, "caching", "prefix caching", "", "engine.prefix_caching=true")
	if l.Replicas*l.DP == 1 && p.Prefill == nil {
		return
	}
	try := func(router engine.Router, suits bool, cost string) {
		p.add(suits && router != e.RequestRouter, kind, "the "+string(router)+" router", cost, setting("engine.request_router", router))
	}
	const outside = "it needs a router before the engine"
	ownBalancer := e.RequestRouter == engine.DPBalancer
	if ownBalancer && l.DP > 1 {
		try(engine.LeastLoaded, true, outside)
	}
	try(engine.LeastLoaded, !ownBalancer, "")
	try(engine.LeastTokens, w.Trace != "" || w.Classes != nil, "")
	try(engine.Session, w.HasSessions(), outside)
	try(engine.PrefixAware, shares, outside)
	try(engine.KVAware, shares, "it needs Dynamo's router, and the engine's KV events")
}

// tiers proposes as much host memory as the machine can spare, for each DP rank or as one pool.
func (p *proposer) tiers() {
	const kind = "tiers"
	entry, c := &p.Serve, p.Cache
	if p.Prefill != nil {
		entry = p.Prefill
	}
	f, err := p.FitSide(entry)
	if err != nil || !p.profile.PrefixCaching || !p.missesCache() {
		return
	}
	var set []string
	present, gib := p.HostBytes(f).GiB(), math.Floor((units.Bytes(hostShare*float64(entry.GPU.HostMemory)) - entry.Layout.Offload).GiB())
	cost := ""
	if gib > present {
		set, cost = []string{fmt.Sprintf("cache.host=%.0fGiB", gib)}, "it takes 80% of a usual host's memory"
		if c.HostRatio > 0 {
			set = append(set, "cache.host_ratio=0")
		}
		p.add(true, kind, fmt.Sprintf("%.0f GiB of host memory a GPU for KV", gib), cost, set...)
	}
	poolable := !c.Shared && c.Disk == 0 && max(gib, present) > 0 && entry.Layout.Replicas*entry.Layout.DP > 1
	p.add(poolable, kind, fmt.Sprintf("one pool of host memory for KV, of %.0f GiB a GPU", max(gib, present)),
		"it needs a store such as Mooncake, and RDMA", append(set[:len(set):len(set)], "cache.shared=true")...)
}
