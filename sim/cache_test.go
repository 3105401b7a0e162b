package sim_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"moesim/input"
	"moesim/sim"
)

// Each GPU of this model holds 8 KV heads of 128 in 4 layers: 16 KiB for a token.
const (
	tinyCache  = smallMixtral + " layout=tp1 engine.kv_tokens=8208 "
	tokenBytes = 16 << 10
)

// prompts returns a trace with a prompt of 8,192 named tokens and one more for each "second:id".
func prompts(t *testing.T, list string) string {
	var text strings.Builder
	text.WriteString("arrival_s,input_tokens,output_tokens,block_size,hash_ids\n")
	for item := range strings.FieldsSeq(list) {
		at, id, _ := strings.Cut(item, ":")
		fmt.Fprintf(&text, "%s,8193,1,8192,%s\n", at, id)
	}
	return " workload.trace=" + writeFile(t, "prompts.csv", text.String())
}

func lastTTFT(t *testing.T, settings ...string) float64 {
	t.Helper()
	_, records := recorded(t, configure(t, settings...))
	return records[len(records)-1].TTFT.Seconds()
}

// The second prompt evicts the first from the GPU. Loading that again takes its bytes over the links' rates.
func TestALoadTakesItsBytesOverTheBandwidth(t *testing.T) {
	const bytes, host, nic, disk = 8192 * tokenBytes, 1e9 * 50 / 64, 0.87e8, 2e8
	const links = tinyCache + "cluster.host_bandwidth=1GB/s cluster.nic_bandwidth=0.1GB/s "
	onGPU, evicted := lastTTFT(t, links, prompts(t, "0:1 20:1")), prompts(t, "0:1 10:2 20:1")
	for settings, want := range map[string]float64{
		"cache.host=1GiB":                              bytes / host,
		"cache.host=1GiB cache.load=blocking":          bytes / host,
		"cache.host=1GiB cache.write=back":             bytes / host,
		"cache.host=1GiB cache.shared=true":            bytes / nic,
		"cache.disk=1GiB cache.disk_bandwidth=0.2GB/s": bytes/disk + bytes/host,
	} {
		within(t, settings, lastTTFT(t, links, settings, evicted)-onGPU, want, 0.01)
	}
	beside := lastTTFT(t, links, "cache.host=1GiB cache.load=layerwise", evicted) - onGPU
	between(t, "a load beside the step, which hides that step", beside, bytes/host-onGPU, bytes/host-1e-4)

	two := lastTTFT(t, links, "engine.kv_tokens=17000 cache.host=1GiB", prompts(t, "0:1 5:2 10:3 15:4 20:1 20:2"))
	within(t, "two loads over one link", two-onGPU, 2*bytes/host, 0.02)
}

func TestOnlyASharedPoolServesAnotherReplica(t *testing.T) {
	settings := tinyCache + "layout.replicas=2 engine.request_router=round-robin cache.host=1GiB" + prompts(t, "0:1 10:1")
	own, pooled := run(t, settings).Cache, run(t, settings, "cache.shared=true").Cache
	equal(t, "hits and recomputed tokens without a pool", [2]float64{own.HostHitRate, float64(own.RecomputedTokens)}, [2]float64{0, 8192})
	equal(t, "the same with one", [2]float64{pooled.HostHitRate, float64(pooled.RecomputedTokens)}, [2]float64{pooled.IdealHitRate, 0})
}

func TestALatentCacheIsStoredOnceOnlyBySomeConnectors(t *testing.T) {
	tokens := func(connector string) float64 {
		r := run(t, smallDeepSeek, "layout=tp4 cache.host=1GiB cache.connector="+connector, prompts(t, "0:1"))
		return float64(r.Cache.HostTokensPerDPRank)
	}
	const perToken = 4 * 576 * 2 // four layers of BF16 latents
	within(t, "tokens with a copy for each rank", tokens("offloading"), (1<<30)/perToken, 0.001)
	within(t, "tokens with one copy", tokens("lmcache"), 4*(1<<30)/perToken, 0.001)
}

func TestADecodeSidePullsOnlyWhatItLacks(t *testing.T) {
	settings := tinyCache + "prefill=tp1 cluster.scale_up_bandwidth=0.1GB/s workload.trace=" +
		writeFile(t, "two.csv", "arrival_s,input_tokens,output_tokens,block_size,hash_ids\n0,8200,2,8192,1\n20,8200,2,8192,1\n")
	between(t, "TTFT when it pulls everything", lastTTFT(t, settings, "cache.decode_prefixes=false"), 8200*tokenBytes/0.1e9, 10)
	between(t, "TTFT when it has the prefix", lastTTFT(t, settings), 0, 0.2)
}

func TestARouterHearsOfCachesLate(t *testing.T) {
	settings := tinyCache + "layout.replicas=2 engine.request_router=kv-aware" + prompts(t, "0:1 1:1")
	for delay, hits := range map[time.Duration]bool{time.Second / 2: true, 2 * time.Second: false} {
		r := run(t, settings, fmt.Sprintf("cache.report_delay=%v", delay))
		equal(t, fmt.Sprintf("hitting with a delay of %v", delay), *r.PrefixHitRate > 0, hits)
	}
}

func TestATierTooSmallForOneRequestIsRefused(t *testing.T) {
	for _, key := range []string{"cache.host", "cache.disk"} {
		_, err := sim.Run(t.Context(), configure(t, tinyCache, key+"=100MiB", prompts(t, "0:1")))
		if p := input.Problems(err); len(p) != 1 || p[0].Key != key || !strings.Contains(p[0].Msg, "holds 6400 tokens") {
			t.Errorf("%s gives %v", key, err)
		}
	}
}

// tiered adds to a generated scenario small caches, and prefixes that overflow them.
func tiered(t *testing.T, seed int, designs ...string) string {
	g := &generator{Rand: rand.New(rand.NewPCG(uint64(seed), 4)), settings: []string{generate(t, seed, designs...)}}
	if !strings.Contains(g.settings[0], "workload.trace") {
		g.set("workload.requests=120 %s workload.prefix_tokens=120 workload.prefixes=%d", lengths(250, 10), pick(g, 8, 30))
	}
	g.set("engine.kv_tokens=700 %s", pick(g, "cache.host_ratio=2", "cache.host_ratio=8", "cache.host_ratio=1.5 cache.disk=1GiB", "cache.disk=1GiB"))
	g.sometimes(3, "cache.shared=true")
	g.sometimes(2, "cache.write=%s", pick(g, "through", "selective", "back"))
	g.sometimes(2, "cache.load=%s", pick(g, "async", "layerwise", "blocking"))
	g.sometimes(3, "engine.request_router=kv-aware")
	g.sometimes(3, "cache.state_interval=32")
	return strings.Join(g.settings, " ")
}

func TestConservationAcrossTiers(t *testing.T) {
	simulated := 0
	for seed := range *cases / 4 {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			if conserves(t, tiered(t, seed)) {
				simulated++
			}
		})
	}
	if t.Logf("%d scenarios were legal", simulated); simulated > 1 && simulated < *cases/10 {
		t.Error("the generator makes too few legal scenarios")
	}
}

// caches checks that the tiers' hits add up, and that each token from below the GPU crossed a link once.
func (b *books) caches(t *testing.T) {
	c := b.Cache
	if b.PrefixHitRate != nil {
		near(t, "the sum of the tiers' hit rates", c.GPUHitRate+c.HostHitRate+c.DiskHitRate, *b.PrefixHitRate, 1e-12)
	}
	if b.windowed() || b.crashes() || b.Preemptions > 0 {
		return
	}
	below := (c.HostHitRate + c.DiskHitRate) * float64(b.InputTokens)
	if b.audit.Hybrid { // states and windows come too
		equal(t, "loading at least the hits' bytes", b.audit.LoadedTokens >= below-1e-6, true)
	} else {
		near(t, "the bytes loaded, in tokens", b.audit.LoadedTokens, below, 1e-6)
	}
}

func TestSessionsComeBackToTheirRankByDefault(t *testing.T) {
	const sessions = smallMixtral + " layout=dp4+ep workload.sessions=chat workload.concurrency=32 workload.duration=30m "
	pinned, own := run(t, sessions), run(t, sessions, "engine.request_router=dp-balancer")
	equal(t, "the router", pinned.Sides[0].RequestRouter, "session")
	near(t, "its hit rate", *pinned.PrefixHitRate, pinned.Cache.IdealHitRate, 0.02)
	between(t, "the hit rate under vLLM's own balancer", *own.PrefixHitRate, 0, *pinned.PrefixHitRate-0.1)
}

// An hour of agents should take under 2 CPU seconds, and Mooncake's trace should replay at 50,000 requests a CPU second.
func BenchmarkCaches(b *testing.B) {
	for _, name := range []string{"agents", "mooncake"} {
		b.Run(name, func(b *testing.B) {
			settings := "agents layout=8xdp8+ep cache.host=250GiB workload.concurrency=512 workload.duration=1h"
			if name == "mooncake" {
				settings = "model.name=deepseek-v3 cluster.gpu=h200 layout=8xtp8 engine.request_router=prefix-aware workload.trace=" +
					dataFile(b, "traces/mooncake_conversation.jsonl")
			}
			config := configure(b, settings)
			var requests int64
			b.ReportAllocs()
			for b.Loop() {
				requests += simulate(b, config).Requests.Offered
			}
			b.ReportMetric(float64(requests)/b.Elapsed().Seconds(), "requests/s")
		})
	}
}
