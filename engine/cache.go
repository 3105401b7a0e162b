package engine

import (
	"cmp"
	"errors"
	"time"

	"moesim/input"
	"moesim/units"
)

// CacheWrite is when KV is copied to the next tier down.
type CacheWrite string

// The ways of writing.
const (
	WriteThrough   CacheWrite = "through"   // as soon as it is computed
	WriteSelective CacheWrite = "selective" // at its second use
	WriteBack      CacheWrite = "back"      // as it is evicted
)

// CacheLoad is how a step and the loading of KV from a lower tier wait for each other.
type CacheLoad string

// The ways of loading.
const (
	LoadAsync     CacheLoad = "async"     // the request waits for all of it, while others run
	LoadLayerwise CacheLoad = "layerwise" // beside the step, which ends no sooner than the load
	LoadBlocking  CacheLoad = "blocking"  // before the step, which holds up every request in it
)

// Cache is the KV cache's tiers below the GPU, and what is kept and known of them. Its keys are those of a scenario's [cache] table.
type Cache struct {
	Host          units.Bytes     `toml:"host" help:"Host memory for KV, for each GPU"`
	HostRatio     float64         `toml:"host_ratio" help:"Or that as a multiple of the GPU's KV cache, as SGLang takes it"`
	Disk          units.Bytes     `toml:"disk" help:"Disk space for KV, for each GPU, behind host memory"`
	DiskBandwidth units.Bandwidth `toml:"disk_bandwidth" help:"One GPU's share of the drives; 6.5 GB/s by default, which is one NVMe drive"`
	Shared        bool            `toml:"shared" help:"Make the last tier one pool for all replicas and DP ranks, reached over the network"`

	Connector string     `toml:"connector" choices:"offloading,hicache,lmcache,mooncake,trtllm" help:"The software that runs the tiers; by default the engine's own, or Mooncake for vLLM's shared host memory"`
	Write     CacheWrite `toml:"write" choices:"through,selective,back" help:"Copy KV down when it is computed, at its second use, or when it is evicted; by default as the connector does"`
	Load      CacheLoad  `toml:"load" choices:"async,layerwise,blocking" help:"Load KV while other requests run, beside the step's layers, or before the step; by default as the connector does"`

	DecodePrefixes bool           `toml:"decode_prefixes" help:"A disaggregated decode side keeps prefixes, and pulls only what it lacks; by default in vLLM"`
	StateInterval  int            `toml:"state_interval" help:"Tokens between the saved states of a hybrid model, beside those where prompts end or part; 32,768 by default"`
	ReportDelay    units.Duration `toml:"report_delay" help:"How old a router's knowledge of the caches is; 100 ms by default"`
	PrefillWeight  float64        `toml:"prefill_weight" help:"What the kv-aware router counts a token to compute for, beside a token of KV in use; 1 by default"`
}

// A Connector is the way of some software that moves KV between tiers.
type Connector struct {
	Write CacheWrite
	Load  CacheLoad
	// WritesOutputs says that generated tokens are copied down, and not only prompts.
	WritesOutputs bool
	// OneCopy says that KV which TP ranks hold alike, as with latent attention, is stored
	// once, and OneSharedCopy that it is in a shared pool. Otherwise each rank stores its own.
	OneCopy, OneSharedCopy bool
}

// connectors follow vLLM's docs/features/kv_offloading_usage.md and kv_connector/v1, SGLang's
// mem_cache/hiradix_cache.py and LMCache's configuration reference. TensorRT-LLM's is not checked against its source.
var connectors = map[string]Connector{
	"offloading": {Write: WriteThrough, Load: LoadAsync},
	"hicache":    {Write: WriteThrough, Load: LoadLayerwise, WritesOutputs: true, OneSharedCopy: true},
	"lmcache":    {Write: WriteThrough, Load: LoadBlocking, OneCopy: true, OneSharedCopy: true},
	"mooncake":   {Write: WriteThrough, Load: LoadAsync, OneCopy: true, OneSharedCopy: true},
	"trtllm":     {Write: WriteBack, Load: LoadBlocking, WritesOutputs: true},
}

// cacheRules are what an engine's version does with its cache when it is given no flags.
type cacheRules struct {
	OwnConnector    string `toml:"connector"`
	PoolConnector   string `toml:"pool_connector"` // for host memory that replicas share, if not its own
	DecodesPrefixes bool   `toml:"decode_prefixes"`
}

// UsualCache returns an engine's [Cache] where a scenario sets none of it. It has no tier below the GPU.
func (p Profile) UsualCache() Cache {
	const (
		stateInterval = 32768                  // as vLLM keeps Kimi-K3's states, and ATOM DeepSeek-V4's windows
		reportDelay   = 100 * time.Millisecond // an assumption: engines publish their changes after a step
	)
	r, _ := p.release() // CheckVersion reports it
	return Cache{DecodePrefixes: r.DecodesPrefixes, StateInterval: stateInterval, ReportDelay: units.Duration(reportDelay)}
}

// Tiered reports whether there is a tier below the GPU.
func (c Cache) Tiered() bool { return c.Host > 0 || c.HostRatio > 0 || c.Disk > 0 }

// For fills in the connector that an engine would use, and that connector's ways.
func (c Cache) For(p *Profile) (Cache, Connector) {
	const nvmeBandwidth = 6.5e9 // one drive, reading: vLLM's blog of 2026-05-18, on PegaFlow
	r, _ := p.release()         // CheckVersion reports it
	if c.Shared && c.Disk == 0 {
		c.Connector = cmp.Or(c.Connector, r.PoolConnector)
	}
	c.Connector = cmp.Or(c.Connector, r.OwnConnector)
	way := connectors[c.Connector]
	c.Write, c.Load = cmp.Or(c.Write, way.Write), cmp.Or(c.Load, way.Load)
	c.DiskBandwidth = cmp.Or(c.DiskBandwidth, nvmeBandwidth)
	return c, way
}

// Validate refuses settings that are out of range, or that cannot apply under an engine's.
func (c Cache) Validate(p *Profile) error {
	const mostBytes, mostRatio, leastBandwidth, leastInterval, mostWeight = 1 << 50, 1e4, 1e7, 16, 1e6
	var problems []error
	refuse := func(bad bool, key, msg, hint string) {
		if bad {
			problems = append(problems, &input.Problem{Key: "cache." + key, Msg: msg, Hint: hint})
		}
	}
	const implausible, needsTier, addTier = "it is implausible", "it has no effect without a tier below the GPU", "set cache.host, or remove it"
	_, known := connectors[c.Connector]
	refuse(c.Connector != "" && !known, "connector", "it is not a known connector", "remove it for the engine's own")
	refuse(c.Host > mostBytes, "host", implausible, "check the unit; it is for one GPU")
	refuse(c.Disk > mostBytes, "disk", implausible, "check the unit; it is for one GPU")
	refuse(c.HostRatio > mostRatio, "host_ratio", implausible, "give a multiple of the GPU's KV cache, such as 2")
	refuse(c.Host > 0 && c.HostRatio > 0, "host_ratio", "cache.host already gives the size", "remove one of them")
	refuse(c.DiskBandwidth > 0 && c.DiskBandwidth < leastBandwidth, "disk_bandwidth", implausible, `write it like "6.5 GB/s"`)
	refuse(c.DiskBandwidth > 0 && c.Disk == 0, "disk_bandwidth", "it has no effect without cache.disk", "remove it")
	refuse(c.StateInterval > 0 && c.StateInterval < leastInterval, "state_interval", implausible, "give tokens, or 0 for no regular states")
	refuse(c.PrefillWeight > mostWeight, "prefill_weight", implausible, "try between 1 and 10")
	refuse(c.Shared && !c.Tiered(), "shared", needsTier, addTier)
	refuse(c.Connector != "" && !c.Tiered(), "connector", needsTier, addTier)
	refuse(c.Write != "" && !c.Tiered(), "write", needsTier, addTier)
	refuse(c.Load != "" && !c.Tiered(), "load", needsTier, addTier)
	refuse(c.Tiered() && !p.PrefixCaching, c.FirstKey(), "a tier below the GPU needs engine.prefix_caching", "turn that on")
	return errors.Join(problems...)
}

// FirstKey returns the key that sizes the first tier below the GPU.
func (c Cache) FirstKey() string {
	switch {
	case c.HostRatio > 0:
		return "host_ratio"
	case c.Host > 0:
		return "host"
	}
	return "disk"
}
