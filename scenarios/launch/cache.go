package launch

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"moesim/engine"
	"moesim/sim"
	"moesim/units"
)

// The options of vLLM's KV connectors, alone or inside a MultiConnector.
const (
	vllmTransfer = "kv-transfer-config."
	vllmMulti    = vllmTransfer + "kv-connector-extra-config.connectors."
)

func vllmExtra(name string) string {
	name = "kv-connector-extra-config." + name
	return vllmTransfer + name + " " + vllmMulti + name
}

// vllmConnectors are those that keep a tier, and do not join two sides.
var vllmConnectors = map[string]string{
	"OffloadingConnector": "offloading", "SimpleCPUOffloadConnector": "offloading",
	"LMCacheConnectorV1": "lmcache", "MooncakeStoreConnector": "mooncake",
}

var hicacheWrites = map[engine.CacheWrite]string{
	engine.WriteThrough: "write_through", engine.WriteSelective: "write_through_selective", engine.WriteBack: "write_back",
}

const (
	lmcacheGiB   = "5" // LMCache's default for each worker
	hicacheRatio = "2" // SGLang's default
	gigabyte     = 1e9

	mooncakeSegment = "mooncake-global-segment-size" // the host memory that a client gives to Mooncake's pool
	// A pool of host memory behind HiCache's own is the third tier. At this rate only the network holds it back.
	memoryBandwidth = "200 GB/s"
)

// keepsTiers reports whether a tier below the GPU would act on this server.
func (s *server) keepsTiers() bool {
	return s.role != sim.Decode && s.value("engine.prefix_caching") != "false"
}

// readSize takes a size in some unit, which some GPUs share.
func (s *server) readSize(key, names string, unit float64, gpus int) {
	if !s.has(names) {
		return
	}
	text := s.take(names)
	number := strings.ToLower(text)
	for i, suffix := range []string{"kb", "mb", "gb", "tb"} { // Mooncake's, which are powers of 1,024
		if rest, found := strings.CutSuffix(number, suffix); found && strings.Contains(names, mooncakeSegment) {
			number, unit = strings.TrimSpace(rest), float64(units.Bytes(1)<<(10*(i+1)))
		}
	}
	size, err := strconv.ParseFloat(number, 64)
	if err != nil || !(size >= 0 && size*unit < 1<<60) {
		s.refuse(names, "%.40q is not a size that is known here; set its variable on a line above, or write its value out", text)
		return
	}
	if size > 0 {
		exact, _ := units.Bytes(size * unit / float64(gpus)).MarshalText() // a size cannot fail
		s.set(key, string(exact), names)
	}
}

// readVLLMCache comes after the role, which it corrects: a connector that only keeps a tier also calls itself kv_both.
func readVLLMCache(s *server) {
	const size, backend = "kv-offloading-size", "kv-offloading-backend"
	connector, names := "", size
	for _, o := range s.options {
		if slices.Contains([]string{vllmTransfer + "kv-connector", vllmMulti + "kv-connector"}, o.name) && vllmConnectors[o.value] != "" {
			connector, names = vllmConnectors[o.value], o.name
			if s.role == eitherSide && o.name == vllmTransfer+"kv-connector" {
				s.role = ""
			}
		}
	}
	if connector == "" && !s.has(size) || !s.keepsTiers() {
		return
	}
	for _, o := range s.options {
		o.used = o.used || o.name == vllmMulti+"kv-connector" || o.name == vllmMulti+"kv-role"
	}
	gpus := s.layout.TP * s.layout.PP // a size is for all the workers of one DP rank
	s.readSize("cache.host", size, float64(units.GiB), gpus)
	s.readSize("cache.host", vllmExtra("cpu-bytes-to-use"), 1, gpus)
	s.readSize("cache.host", vllmExtra("cpu-bytes-to-use-per-rank"), 1, 1)
	if s.take(backend) == "lmcache" {
		connector, names = "lmcache", backend
	}
	if connector == "mooncake" {
		s.readSize("cache.host", mooncakeSegment, 1, 1) // each worker is a client
	}
	switch {
	case connector == "lmcache":
		readLMCache(s, names)
	case s.value("cache.host") == "":
		s.notes = append(s.notes, "the command does not say how large its KV store is, so none is simulated; "+
			"set cache.host, and cache.shared for a pool")
	case connector == "mooncake":
		s.set("cache.shared", "true", names)
	case s.on(vllmExtra("lazy-offload")):
		s.set("cache.write", string(engine.WriteBack), vllmExtra("lazy-offload"))
	}
}

func readLMCache(s *server, names string) {
	s.set("cache.connector", "lmcache", names)
	s.take("lmcache-local-cpu")
	s.readSize("cache.host", "lmcache-max-local-cpu-size", float64(units.GiB), 1)
	if s.value("cache.host") == "" {
		s.set("cache.host", lmcacheGiB+" GiB", names)
		s.notes = append(s.notes, "LMCache is taken to have its default of "+lmcacheGiB+" GiB for each GPU; "+
			"if its own file says otherwise, set cache.host")
	}
	if s.take("lmcache-local-disk") != "" {
		s.readSize("cache.disk", "lmcache-max-local-disk-size", float64(units.GiB), 1)
	}
	if s.on("lmcache-use-layerwise") {
		s.set("cache.load", string(engine.LoadLayerwise), "lmcache-use-layerwise")
	}
}

func readSGLangCache(s *server) {
	const radix, enable, policy = "disaggregation-decode-enable-radix-cache", "enable-hierarchical-cache", "hicache-write-policy"
	if s.role == sim.Decode && s.on(radix) {
		s.set("cache.decode_prefixes", "true", radix)
	}
	if s.keepsTiers() && s.on("enable-lmcache") {
		readLMCache(s, "enable-lmcache")
	}
	if !s.keepsTiers() || !s.on(enable) {
		return
	}
	s.readSize("cache.host", "hicache-size", gigabyte, 1)
	if s.value("cache.host") == "" { // a size overrides the ratio
		s.set("cache.host_ratio", cmp.Or(s.take("hicache-ratio"), hicacheRatio), "hicache-ratio "+enable)
	}
	for write, word := range hicacheWrites {
		if o := s.find(policy); o != nil && o.value == word {
			s.set("cache.write", string(write), policy)
		}
	}
	readHiCacheStorage(s)
}

// readHiCacheStorage takes the tier behind host memory. Only Mooncake's has a size, which a server's GPUs divide.
func readHiCacheStorage(s *server) {
	const flag = "hicache-storage-backend"
	backend := s.take(flag)
	if backend == "mooncake" {
		s.readSize("cache.disk", mooncakeSegment+" "+flag+"-extra-config.global-segment-size", 1, s.layout.TP*s.layout.DP)
	}
	switch {
	case s.value("cache.disk") != "":
		s.set("cache.shared", "true", flag)
		s.set("cache.disk_bandwidth", memoryBandwidth, flag)
		s.notes = append(s.notes, "Mooncake's pool is the third tier, which results call disk; add to cache.disk what other clients give to it")
	case backend != "":
		s.notes = append(s.notes, "the command does not say how large HiCache's storage is, so none is simulated; "+
			"set cache.disk, and cache.shared for a pool")
	}
}

func readTRTLLMCache(s *server) {
	if s.keepsTiers() {
		s.readSize("cache.host", "kv-cache-config.host-cache-size", 1, 1)
	}
}

// tiers returns what the side keeps below the GPU, with its host memory in bytes.
func (w *writer) tiers() (c engine.Cache, way engine.Connector) {
	if w.role == sim.Decode || w.fit == nil || !w.config.Cache.Tiered() {
		return c, way
	}
	c, way = w.config.Cache.For(&w.engine)
	c.Host = w.config.HostBytes(w.fit)
	return c, way
}

// commentOnTiers names the settings of [cache] for which no flag was written.
func (w *writer) commentOnTiers(written engine.Cache) {
	c, way := w.tiers()
	for _, setting := range []struct {
		missing bool
		text    string
	}{
		{c.Connector != written.Connector, "the connector " + c.Connector},
		{c.Disk != written.Disk, fmt.Sprintf("%v of disk for each GPU", c.Disk)},
		{c.Shared && !written.Shared, "a pool that the replicas share"},
		{c.Write != cmp.Or(written.Write, way.Write), "write " + string(c.Write)},
		{c.Load != cmp.Or(written.Load, way.Load), string(c.Load) + " loads"},
	} {
		if c.Tiered() && setting.missing {
			w.comment("The KV cache was simulated with %s, which this command does not set up.", setting.text)
		}
	}
}

// writeVLLMConnectors writes the connector that joins two sides, the one that keeps a tier, or both.
func writeVLLMConnectors(w *writer) {
	const format = `{"kv_connector":%q,"kv_role":%q%s}`
	c, _ := w.tiers()
	role := map[sim.Role]string{sim.Prefill: "kv_producer", sim.Decode: "kv_consumer"}[w.role]
	config, written := "", engine.Cache{Connector: c.Connector}
	switch {
	case !c.Tiered():
	case c.Connector == "lmcache":
		config = fmt.Sprintf(format, "LMCacheConnectorV1", "kv_both", "")
		w.exportIf(true, "LMCACHE_MAX_LOCAL_CPU_SIZE", c.Host.GiB())
		w.exportIf(c.Disk > 0, "LMCACHE_LOCAL_DISK", "lmcache-disk")
		w.exportIf(c.Disk > 0, "LMCACHE_MAX_LOCAL_DISK_SIZE", c.Disk.GiB())
		written.Disk = c.Disk
		if c.Load == engine.LoadLayerwise {
			w.exportIf(true, "LMCACHE_USE_LAYERWISE", "True")
			written.Load = c.Load
		}
	case c.Connector == "mooncake":
		config, written.Shared = fmt.Sprintf(format, "MooncakeStoreConnector", "kv_both", ""), true
		w.comment("Start mooncake_master, and name in MOONCAKE_CONFIG_PATH a file whose global_segment_size is %d.", c.Host)
	case c.Host > 0:
		name, extra := "OffloadingConnector", fmt.Sprintf(`"cpu_bytes_to_use":%d`, int64(c.Host)*int64(w.TP*w.PP))
		if c.Write == engine.WriteBack {
			name, extra, written.Write = "SimpleCPUOffloadConnector", extra+`,"lazy_offload":true`, c.Write
		}
		config, written.Connector = fmt.Sprintf(format, name, "kv_both", `,"kv_connector_extra_config":{`+extra+"}"), "offloading"
	}
	w.commentOnTiers(written)
	nixl := fmt.Sprintf(format, "NixlConnector", role, "")
	switch {
	case role != "" && config != "":
		config = fmt.Sprintf(format, "MultiConnector", role, `,"kv_connector_extra_config":{"connectors":[`+nixl+","+config+"]}")
	case role != "":
		config = nixl
	}
	w.lineIf(config != "", "--kv-transfer-config", config)
}

func writeSGLangCache(w *writer) {
	c, _ := w.tiers()
	w.lineIf(w.role == sim.Decode && w.config.Cache.DecodePrefixes, "--disaggregation-decode-enable-radix-cache")
	w.commentOnTiers(engine.Cache{Connector: "hicache", Write: c.Write})
	if c.Host == 0 {
		return
	}
	w.line("--enable-hierarchical-cache")
	w.number("--hicache-ratio", c.HostRatio)
	w.lineIf(c.HostRatio == 0, "--hicache-size", max(int(c.Host/gigabyte), 1)) // it takes whole gigabytes
	w.lineIf(c.Write != engine.WriteThrough, "--hicache-write-policy", hicacheWrites[c.Write])
}
