package launch_test

import (
	"strings"
	"testing"

	"moesim/engine"
	"moesim/scenarios"
	"moesim/scenarios/launch"
	"moesim/units"
)

// tiersOf returns the settings that size and run a scenario's tiers.
func tiersOf(r *scenarios.Resolved) engine.Cache {
	c, _ := r.Config.Cache.For(&r.Config.Serve.Engine)
	return engine.Cache{Host: c.Host, HostRatio: c.HostRatio, Disk: c.Disk, Connector: c.Connector, Write: c.Write, Load: c.Load}
}

func TestPastedTiersAreForOneGPU(t *testing.T) {
	const vllm, sglang = "vllm serve Qwen/Qwen3-32B -tp 2 ", "sglang serve --model Qwen/Qwen3-32B --tp 2 --enable-hierarchical-cache "
	const both = `--kv-transfer-config '{"kv_role":"kv_both","kv_connector":`
	for command, want := range map[string]engine.Cache{
		vllm + "--kv-offloading-size 200": {Host: 100 * units.GiB, Connector: "offloading", Write: "through", Load: "async"},
		vllm + both + `"SimpleCPUOffloadConnector","kv_connector_extra_config":{"cpu_bytes_to_use":8e9,"lazy_offload":true}}'`: {
			Host: 4e9, Connector: "offloading", Write: "back", Load: "async",
		},
		vllm + both + `"LMCacheConnectorV1"}'`: {Host: 5 * units.GiB, Connector: "lmcache", Write: "through", Load: "blocking"},
		sglang:                                 {HostRatio: 2, Connector: "hicache", Write: "through", Load: "layerwise"},
		sglang + "--hicache-size 335 --hicache-write-policy write_back": {Host: 335e9, Connector: "hicache", Write: "back", Load: "layerwise"},
	} {
		r, err := paste(command, "workload.prefix_tokens=100")
		if err != nil {
			t.Fatalf("%s: %v", command, err)
		}
		if got := tiersOf(r); got != want || strings.Contains(strings.Join(r.Notes, " "), "not used") {
			t.Errorf("%s gives %+v, with the notes %q", command, got, r.Notes)
		}
	}
	if _, err := paste(vllm + "--kv-offloading-size lots"); err == nil || !strings.Contains(err.Error(), "--kv-offloading-size") {
		t.Errorf("a size that is no number gives %v", err)
	}
}

func TestAStoresOwnFileOrVariableGivesItsSize(t *testing.T) {
	const vllm = ` vllm serve Qwen/Qwen3-32B -tp 2 --kv-transfer-config '{"kv_role":"kv_both","kv_connector":`
	const sglang = " sglang serve --model Qwen/Qwen3-32B --tp 2 --enable-hierarchical-cache --hicache-storage-backend mooncake "
	type sizes struct {
		hostGiB, diskGiB float64
		shared           bool
	}
	for command, want := range map[string]sizes{
		`echo '{"global_segment_size": "80GB"}' > m.json; MOONCAKE_CONFIG_PATH=m.json` + vllm + `"MooncakeStoreConnector"}'`: {80, 0, true},
		"MOONCAKE_CONFIG_PATH=elsewhere.json" + vllm + `"MooncakeStoreConnector"}'`:                                          {},
		"cat > l.yaml <<EOF\nmax_local_cpu_size: 60\nlocal_disk: /nvme\nmax_local_disk_size: 900\nEOF\n" +
			"export LMCACHE_CONFIG_FILE=l.yaml\n" + vllm + `"LMCacheConnectorV1"}'`: {60, 900, false},
		"MOONCAKE_GLOBAL_SEGMENT_SIZE=400gb" + sglang:                                            {0, 200, true},
		sglang + `--hicache-storage-backend-extra-config '{"global_segment_size": 68719476736}'`: {0, 32, true},
	} {
		r, err := paste(command, "workload.prefix_tokens=100")
		if err != nil {
			t.Fatalf("%s: %v", command, err)
		}
		c := r.Config.Cache
		if got := (sizes{c.Host.GiB(), c.Disk.GiB(), c.Shared}); got != want || strings.Contains(strings.Join(r.Notes, " "), "not used") {
			t.Errorf("%s gives %+v, with the notes %q", command, got, r.Notes)
		}
	}
}

func TestTiersPasteBack(t *testing.T) {
	for _, settings := range []string{
		"cache.host=90GiB", "cache.host=90GiB cache.write=back", "cache.host=90GiB prefill=tp4",
		"cache.host=90GiB cache.disk=1TiB cache.connector=lmcache cache.load=layerwise",
		"engine.name=sglang cache.host_ratio=3 cache.write=selective", "engine.name=sglang cache.host=90GB prefill=tp2 cache.decode_prefixes=true",
		"engine.name=trtllm cache.host=90GiB",
	} {
		r, err := resolve(scenarios.Scenario{}, strings.Fields("model.name=qwen3-32b layout=tp2 "+settings)...)
		if err != nil {
			t.Fatal(err)
		}
		command := launch.Command(&r.Config)
		back, err := paste(command)
		if err != nil {
			t.Fatalf("%v\n%s", err, command)
		}
		if tiersOf(back) != tiersOf(r) || back.Config.Cache.DecodePrefixes != r.Config.Cache.DecodePrefixes || strings.Contains(command, "does not set up") {
			t.Errorf("%s came back as %+v from\n%s", settings, back.Config.Cache, command)
		}
	}
}
