package cluster

import (
	"time"

	"moesim/engine"
	"moesim/sim/internal/kv"
	"moesim/sim/internal/scheduler"
	"moesim/units"
)

// Caching is what a role keeps of finished requests, and where.
type Caching struct {
	kv.Rules
	Prefixes      bool // it keeps any
	Tiers         []TierSpec
	Load          engine.CacheLoad
	DiskBandwidth units.Bandwidth // for each GPU
	ReportDelay   time.Duration
}

// A TierSpec describes one tier below the GPU.
type TierSpec struct {
	Tier   kv.Tier
	Blocks int  // for each DP rank
	Shared bool // the ranks that the role starts with pool theirs
}

// The shares of a link's rate that copies of KV reach.
const (
	hostLinkEfficiency = 50.0 / 64 // H100's PCIe with blocks of 2 MB: vLLM's blog of 2026-01-08
	rdmaEfficiency     = 0.87      // 4 x 200 Gb/s: Mooncake's README
)

// rankPorts are the links over which one DP rank's KV moves. The first two are
// duplex, so that writes to lower tiers do not hold up loads, as they do on a drive.
type rankPorts struct{ network, host, disk port }

// newMemory makes a DP rank's cache, with its tiers.
func (r *Replica) newMemory(dpRank int) *scheduler.Memory {
	role := r.role
	space := role.Budget.Space(role.Profile)
	var levels []kv.Level
	for _, spec := range role.Caching.Tiers {
		lower := space
		lower.Blocks = spec.Blocks
		level := kv.Level{Store: role.pool, Tier: spec.Tier, Lasting: spec.Shared || spec.Tier == kv.Disk}
		switch {
		case !spec.Shared:
			level.Store = kv.NewStore(lower)
		case role.pool == nil:
			lower.Blocks *= role.Plan.Replicas * role.Plan.DP
			role.pool = kv.NewStore(lower)
			level.Store = role.pool
		}
		if spec.Tier == kv.Disk {
			level.Written = func(blocks int) {
				bytes := role.Budget.FullBytes * units.Bytes(blocks*space.BlockTokens)
				carry(r.cluster.Now, r.diskLeg(dpRank, bytes))
			}
		}
		levels = append(levels, level)
	}
	memory := scheduler.NewMemory(kv.NewCache(kv.NewStore(space), role.Caching.Rules, levels...), role.Caching.Prefixes)
	memory.Parks = role.parks
	return memory
}

// parks reports whether a request leaves the others to run while its tokens are loaded.
// Only host memory of a rank's own is fast enough to be read layer by layer.
func (r *Role) parks(from kv.ByTier) bool {
	if r.Caching.Load == engine.LoadLayerwise {
		return from[kv.Disk] > 0 || r.shares(kv.Host)
	}
	return r.Caching.Load == engine.LoadAsync
}

func (r *Role) shares(tier kv.Tier) bool {
	last := r.Caching.Tiers[len(r.Caching.Tiers)-1]
	return last.Shared && last.Tier == tier
}

func (r *Replica) diskLeg(dpRank int, bytes units.Bytes) []leg {
	return []leg{{port: &r.ports[dpRank].disk, time: r.role.Caching.DiskBandwidth.Transfer(bytes)}}
}

// loadRoute returns the hops by which cached tokens reach a DP rank. What comes from a disk passes through host memory.
func (r *Replica) loadRoute(dpRank int, from kv.ByTier) (hops [][]leg) {
	role, ports := r.role, &r.ports[dpRank]
	bytes := func(tokens int) units.Bytes { return role.missingBytes(from.Sum(), from.Sum()-tokens) } // of the last tokens
	network := func(tokens int) leg {
		healthy := (rdmaEfficiency * role.Plan.GPU.NICBandwidth).Transfer(bytes(tokens))
		l := leg{port: &ports.network, time: healthy * units.Micros(r.linkSlowdown)}
		if role.Plan.ExpertGroup.Domains > 1 {
			l.competes = r
		}
		return l
	}
	if tokens := from[kv.Disk]; tokens > 0 {
		read := r.diskLeg(dpRank, bytes(tokens))
		if role.shares(kv.Disk) {
			read = append(read, network(tokens))
		}
		hops = append(hops, read)
	}
	tokens := from[kv.Host] + from[kv.Disk]
	up := []leg{{port: &ports.host, time: (hostLinkEfficiency * role.Plan.GPU.HostBandwidth).Transfer(bytes(tokens))}}
	if role.shares(kv.Host) {
		up = append(up, network(tokens))
	}
	return append(hops, up)
}

// missingBytes returns what each GPU lacks of a request's cache when it has only that of its first tokens.
func (r *Role) missingBytes(tokens, present int) units.Bytes {
	return r.Budget.RequestBytes(tokens) - r.Budget.DraftBytes - r.Budget.FullBytes*units.Bytes(present)
}

// load starts to bring in the cached tokens of a request that a scheduler has just admitted.
func (r *Replica) load(b *microBatch, dpRank int, l scheduler.Load) {
	c, hops := r.cluster, r.loadRoute(dpRank, l.From)
	r.role.Loaded += r.role.missingBytes(l.From.Sum(), l.From[kv.GPU])
	if l.Parked {
		m := &move{release: func() {}}
		c.mover.expect(l.Request, m)
		r.relay(l.Request, m, hops, 0, b.schedulers[dpRank].Loaded)
		return
	}
	done := c.Now
	for _, legs := range hops {
		done = carry(done, legs)
	}
	if r.role.Caching.Load == engine.LoadBlocking {
		r.stageFree[0] = max(r.stageFree[0], done)
	}
	b.loaded = max(b.loaded, done)
}

// Filled returns the share of each of a role's tiers that is not empty.
func (r *Role) Filled() (shares [kv.Tiers]float64) {
	each := 1 / float64(len(r.Replicas)*r.Plan.DP)
	for _, replica := range r.Replicas {
		for _, m := range replica.Memories {
			shares[kv.GPU] += each * float64(m.Filled()) / float64(max(m.Blocks, 1))
			for _, l := range m.Lower {
				shares[l.Tier] += each * float64(l.Filled()) / float64(l.Blocks)
			}
		}
	}
	return shares
}
