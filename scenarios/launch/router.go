package launch

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"moesim/engine"
	"moesim/sim"
)

// A routing is how the engines' routers name a way of spreading requests.
type routing struct {
	policy string // in vLLM's and SGLang's
	sglang string // if SGLang's differs
	trtllm string // in TensorRT-LLM's, which stands only before a disaggregated deployment
}

// The routers have no policy for the shortest queue, but their cache-aware one takes it whenever the loads differ by its thresholds.
const anyImbalance = "--balance-abs-threshold 0 --balance-rel-threshold 1"

var routings = map[engine.Router]routing{
	engine.RoundRobin:  {policy: "round_robin", trtllm: "round_robin"},
	engine.LeastLoaded: {policy: "cache_aware " + anyImbalance, trtllm: "load_balancing"},
	engine.PrefixAware: {policy: "cache_aware", trtllm: "kv_cache_aware"},
	engine.KVAware:     {policy: "cache_aware", trtllm: "kv_cache_aware"},
	engine.Session:     {policy: "consistent_hash", sglang: "manual", trtllm: "load_balancing"},
	engine.SessionHash: {policy: "consistent_hash", sglang: "consistent_hashing", trtllm: "load_balancing"},
}

// policies are the simulated routers, by the real ones' names.
var policies = map[string]string{
	"round_robin": "round-robin", "load_balancing": "least-loaded", "cache_aware": "prefix-aware", "kv_cache_aware": "prefix-aware",
	"consistent_hash": "session-hash", "consistent_hashing": "session-hash", "manual": "session",
}

// SessionRouter returns what an engine's written commands do when they are asked to keep each session on one rank.
func SessionRouter(engineName string) engine.Router {
	way := routings[engine.Session]
	policy := map[string]string{sglang.engine: way.sglang, trtllm.engine: way.trtllm}[engineName]
	return engine.Router(policies[cmp.Or(policy, way.policy)])
}

// router reads the command of a router, which has one setting.
var router = dialect{
	launcher: regexp.MustCompile(`^sglang_router\.launch_router$|(^|/)vllm-router$|(^|/)trtllm-serve disaggregated$|^dynamo\.frontend$`),
	flags: []flag{
		{
			names: "policy context-servers.router.type", key: "engine.request_router", values: policies,
			like: map[string]string{"power_of_two": "least-loaded", "random": "round-robin"},
		},
		{names: "router-mode", key: "engine.request_router", values: map[string]string{"kv": "kv-aware", "round-robin": "round-robin"}},
		{names: "balance-abs-threshold", key: "engine.request_router", values: map[string]string{"0": "least-loaded"}},
	},
}

// needsRouter reports whether requests must pass a router before the engine.
func needsRouter(c *sim.Config) bool {
	return c.Prefill != nil || c.Serve.Layout.Replicas > 1 || c.Serve.Layout.DP > 1 && routesRanks(&c.Serve)
}

// routesRanks reports whether the router must choose the DP rank too, because the engine cannot choose it in the side's way.
func routesRanks(side *sim.Side) bool {
	e := &side.Engine
	_, routable := routings[e.RequestRouter]
	own := e.RequestRouter == e.Defaults().RequestRouter || e.Name == "sglang" && sglangBalancing[e.RequestRouter] != ""
	return routable && !own && e.Name != "trtllm"
}

func routerCommand(c *sim.Config) string {
	var s shell
	name := c.Serve.Engine.Name
	way := cmp.Or(routings[c.Serve.Engine.RequestRouter], routings[engine.LeastLoaded]) // the nearest to any other
	if name == trtllm.engine && c.Prefill != nil {
		return trtllmRouter(c, way)
	}
	if name == vllm.engine {
		s.comment("The router, from the package vllm-router.")
		s.line("vllm-router")
	} else {
		s.comment("The router, from the package sglang-router.")
		s.line("python3", "-m", "sglang_router.launch_router")
	}
	if c.Serve.Engine.RequestRouter == engine.KVAware {
		s.comment("Its cache_aware is the nearest to the simulated router, which is Dynamo's: python3 -m dynamo.frontend --router-mode kv.")
	}
	if c.Serve.Engine.RequestRouter == engine.Session {
		s.comment("The simulated router gives a new session to the least loaded rank. If this one does not, simulate it as session-hash.")
	}
	if c.Prefill == nil {
		s.comment("URLS lists the replicas between spaces, each like http://10.0.0.1:%d.", entryPort)
		s.line("--worker-urls", code("$URLS"))
	} else {
		s.comment("PREFILL_URLS and DECODE_URLS list each side's replicas between spaces, each like http://10.0.0.1:%d.", entryPort)
		s.lineIf(name == vllm.engine, "--vllm-pd-disaggregation")
		s.lineIf(name == sglang.engine, "--pd-disaggregation")
		s.line(workers(c, c.Prefill, sim.Prefill))
		s.line(workers(c, &c.Serve, sim.Decode))
	}
	if name != vllm.engine {
		way.policy = cmp.Or(way.sglang, way.policy)
	}
	s.line("--policy", code(way.policy))
	entry := cmp.Or(c.Prefill, &c.Serve)
	if routesRanks(entry) {
		s.lineIf(name == vllm.engine, "--intra-node-data-parallel-size", max(entry.Layout.DP, 1))
		s.lineIf(name == sglang.engine && entry.Layout.DP > 1, "--dp-aware")
	}
	s.line("--host", "0.0.0.0", "--port", routerPort)
	return s.String()
}

// workers returns a flag for each of a side's replicas.
func workers(c *sim.Config, side *sim.Side, role sim.Role) code {
	urls := "$" + strings.ToUpper(string(role)) + "_URLS"
	switch {
	case role == sim.Prefill && side.Engine.Name == sglang.engine && sharesNode(c, side): // each has its own cachePort
		return code(`$(for url in ` + urls + `; do echo --prefill "$url" $((${url##*:} + 1000)); done)`)
	case side.Layout.Replicas > 1:
		return code(fmt.Sprintf(`$(printf ' --%s %%s' %s)`, role, urls))
	}
	return code(fmt.Sprintf("--%s %s", role, urls))
}

func trtllmRouter(c *sim.Config, way routing) string {
	const (
		file    = "trtllm-router.yaml"
		servers = "%s_servers:\n    num_instances: %d\n    router: {type: %s}\n    urls: [$%s_URLS]\n"
	)
	var s shell
	s.comment("The router. PREFILL_URLS and DECODE_URLS list each side's replicas between commas, each like 10.0.0.1:%d.", entryPort)
	s.before = append(s.before, fmt.Sprintf("cat > %s <<EOF\nhostname: 0.0.0.0\nport: %d\nbackend: pytorch\n", file, routerPort)+
		fmt.Sprintf(servers, "context", max(c.Prefill.Layout.Replicas, 1), way.trtllm, "PREFILL")+
		fmt.Sprintf(servers, "generation", max(c.Serve.Layout.Replicas, 1), way.trtllm, "DECODE")+"EOF")
	s.line("trtllm-serve", "disaggregated", "--config_file", file)
	return s.String()
}
