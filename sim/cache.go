package sim

import (
	"fmt"
	"time"

	"moesim/engine"
	"moesim/input"
	"moesim/internal/memory"
	"moesim/internal/metrics"
	"moesim/sim/internal/cluster"
	"moesim/sim/internal/kv"
	"moesim/units"
	"moesim/workload"
)

// CacheResult is what the KV caches saved. Hit rates are shares of prompt tokens,
// and those of the tiers add up to [Result.PrefixHitRate].
type CacheResult struct {
	GPUHitRate  float64 `json:"gpu_hit_rate"`
	HostHitRate float64 `json:"host_hit_rate"`
	DiskHitRate float64 `json:"disk_hit_rate"`
	// IdealHitRate is what one unlimited cache for the whole deployment would give.
	IdealHitRate float64 `json:"ideal_hit_rate"`
	// RecomputedTokens are the prompt tokens that such a cache would have saved, and these did not.
	RecomputedTokens int64 `json:"recomputed_tokens"`

	// What the lower tiers hold for each DP rank, or for its part in a shared pool.
	HostTokensPerDPRank int `json:"host_tokens_per_dp_rank"`
	DiskTokensPerDPRank int `json:"disk_tokens_per_dp_rank"`
}

// HostBytes returns the host memory that each GPU of a side gives to the KV cache.
func (c *Config) HostBytes(f *Fitting) units.Bytes {
	space := f.Budget.Space(&f.Profile)
	return c.Cache.Host + units.Bytes(c.Cache.HostRatio*float64(space.Blocks*space.BlockTokens)*float64(f.Budget.FullBytes))
}

// TierTokens returns the tokens that host memory and disk hold for each DP rank of a side that computes prompts.
func (c *Config) TierTokens(f *Fitting) (host, disk int) {
	if !c.Cache.Tiered() || f.Budget.FullBytes == 0 {
		return 0, 0
	}
	_, way := c.Cache.For(&f.Profile)
	tokens := func(bytes units.Bytes, shared bool) int {
		held := float64(bytes) / float64(f.Budget.FullBytes)
		if way.OneCopy || shared && way.OneSharedCopy {
			held *= memory.Copies(f.Plan)
		}
		return int(held) / f.Profile.BlockTokens * f.Profile.BlockTokens
	}
	return tokens(c.HostBytes(f), c.Cache.Shared && c.Cache.Disk == 0), tokens(c.Cache.Disk, c.Cache.Shared)
}

// caching says what a side keeps. Lower tiers belong to the side that computes prompts.
func (d *deployment) caching(s *side) cluster.Caching {
	settings, way := d.Cache.For(&s.Profile)
	c := cluster.Caching{
		Rules:    kv.Rules{Write: settings.Write, WritesOutputs: way.WritesOutputs, StateInterval: settings.StateInterval},
		Prefixes: s.Profile.PrefixCaching && (s.role != Decode || d.Prefill != nil && settings.DecodePrefixes),
		Load:     settings.Load, DiskBandwidth: settings.DiskBandwidth, ReportDelay: settings.ReportDelay.Std(),
	}
	if s.role == Decode {
		return c
	}
	host, disk := d.TierTokens(s.Fitting)
	block := s.Profile.BlockTokens
	if host > 0 {
		c.Tiers = append(c.Tiers, cluster.TierSpec{Tier: kv.Host, Blocks: host / block, Shared: settings.Shared && disk == 0})
	}
	if disk > 0 {
		c.Tiers = append(c.Tiers, cluster.TierSpec{Tier: kv.Disk, Blocks: disk / block, Shared: settings.Shared})
	}
	return c
}

// checkTiers returns a problem if a tier cannot hold one prompt of the mean length.
func (d *deployment) checkTiers() error {
	s := d.entry()
	if !d.Cache.Tiered() || s.role == Decode {
		return nil
	}
	first := "cache." + d.Cache.FirstKey()
	if s.Budget.FullBytes == 0 {
		return input.Problemf(first, "no layer of %s keeps every token, so it has no prefixes to cache", d.Model.Name).Try("remove [cache]")
	}
	prompt := min(int(d.lengths.MeanInput), d.lengths.Longest)
	need := float64(s.Budget.RequestBytes(prompt)-s.Budget.DraftBytes) / float64(s.Budget.FullBytes)
	check := func(key string, bytes units.Bytes, tokens int, shared bool) error {
		if shared {
			tokens *= s.Plan.Replicas * s.Plan.DP
		}
		if bytes == 0 || float64(tokens) >= need {
			return nil
		}
		return input.Problemf(key, "the tier is too small for one request: %v a GPU holds %d tokens, "+
			"and the mean prompt has %d, which take %v", bytes, tokens, prompt, s.Budget.RequestBytes(prompt)).
			Try("raise it; a tier helps once it is larger than the GPU's own KV cache of %v", s.Budget.KV)
	}
	host, disk := d.TierTokens(s.Fitting)
	if err := check(first, d.HostBytes(s.Fitting), host, d.Cache.Shared && d.Cache.Disk == 0); err != nil {
		return err
	}
	return check("cache.disk", d.Cache.Disk, disk, d.Cache.Shared)
}

// cacheWarnings are about a host tier that the machine could not hold, or that can add nothing.
func (d *deployment) cacheWarnings() (warnings []string) {
	s := d.entry()
	host, _ := d.TierTokens(s.Fitting)
	if host == 0 || s.role == Decode {
		return nil
	}
	bytes, gpu := d.HostBytes(s.Fitting), &s.GPU
	if gpu.HostMemory > 0 && bytes+s.Plan.Offload > gpu.HostMemory {
		warnings = append(warnings, fmt.Sprintf("the host tier takes %.0f GiB for each GPU, and a usual %s host has %.0f GiB in all; "+
			"set cluster.host_memory if yours has more", bytes.GiB(), gpu.Name, gpu.HostMemory.GiB()))
	}
	own := s.Budget.Space(&s.Profile).Blocks * s.Profile.BlockTokens
	if !d.Cache.Shared && d.Cache.Disk == 0 && d.caching(s).Write == engine.WriteThrough && host <= own {
		warnings = append(warnings, fmt.Sprintf("the host tier holds %d tokens and the GPU %d; "+
			"as it copies all that the GPU computes, it adds little until it is the larger", host, own))
	}
	return warnings
}

// A cacheTally is the prompt tokens that caches served within the window.
type cacheTally struct {
	from              [kv.Tiers]int64
	ideal, recomputed int64
}

func (t *cacheTally) add(r *Record) {
	for tier, tokens := range r.cachedIn {
		t.from[tier] += int64(tokens)
	}
	t.ideal, t.recomputed = t.ideal+int64(r.ideal), t.recomputed+int64(r.recomputed)
}

// A cacheMeter follows the caches over time, and beside an ideal one.
type cacheMeter struct {
	ideal kv.Ideal
	// served is false until some request has a prefix.
	served     bool
	nextSample time.Duration
}

// idealHit returns what an unlimited cache would have of a request that is sent now.
func (s *simulation) idealHit(r *workload.Request) int {
	if len(r.Prefix) == 0 || s.probing || s.entry().role == Decode {
		return 0
	}
	s.caches.served = true
	return s.caches.ideal.Serve(r)
}

// followCaches adds a completed request to the series, at the time that it started.
func (s *simulation) followCaches(r *Record) {
	if !s.caches.served {
		return
	}
	block := s.entry().Profile.BlockTokens
	r.recomputed = max(min(r.ideal, r.Input-1)/block*block-r.Cached, 0)
	series, at, weight := s.meter.series, r.Arrival+r.Queue, float64(r.Input)
	for tier, tokens := range r.cachedIn {
		series.Sample(metrics.GPUHits+metrics.Signal(tier), at, float64(tokens)/weight, weight)
	}
	series.Sample(metrics.IdealHits, at, float64(r.ideal)/weight, weight)
	if now := s.now(); now >= s.caches.nextSample {
		const samples = 512 // in each stretch as long as the run so far
		s.caches.nextSample = now + now/samples
		for tier, share := range s.cluster.Roles[len(s.sides)-1].Filled() {
			series.Sample(metrics.GPUFilled+metrics.Signal(tier), now-1, share, 1)
		}
	}
}

// coldRequests returns how many requests bring in the generated prefixes. After five
// for each, under 1% are still missing, which latency hardly shows but its tail does.
func (d *deployment) coldRequests() int {
	const requestsEach = 5
	if !d.entry().Profile.PrefixCaching {
		return 0
	}
	prefixes := d.Workload.Prefixes
	for _, class := range d.Workload.Classes {
		prefixes += class.Prefixes
	}
	return requestsEach * prefixes
}

func (s *simulation) cacheResult() *CacheResult {
	m := s.meter
	share := func(tokens int64) float64 { return float64(tokens) / float64(max(m.input, 1)) }
	r := &CacheResult{
		GPUHitRate: share(m.caches.from[kv.GPU]), HostHitRate: share(m.caches.from[kv.Host]), DiskHitRate: share(m.caches.from[kv.Disk]),
		IdealHitRate: share(m.caches.ideal), RecomputedTokens: m.caches.recomputed,
	}
	if entry := s.entry(); entry.role != Decode {
		r.HostTokensPerDPRank, r.DiskTokensPerDPRank = s.TierTokens(entry.Fitting)
	}
	return r
}
