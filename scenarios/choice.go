package scenarios

import (
	"fmt"
	"slices"
	"strings"
)

// A choice is what a setting competes with. Rivals make the same decision
// another way, and details describe what a rival decided.
type choice struct{ rivals, details []string }

func choiceOf(key string) choice {
	loads := keysIn("workload", "concurrency", "rate", "schedule", "trace")
	replay := keysIn("workload", "trace_start", "trace_end", "speedup", "independent")
	content := keysIn("workload", "input_tokens", "output_tokens", "prefix_tokens", "prefixes", "classes")
	shares := keysIn("skew", "kind", "loads", "file")
	generated := keysIn("skew", "sigma", "alpha", "exponent", "cluster")
	switch key {
	case "model.name", "model.config":
		c := choice{rivals: keysIn("model", "name", "config")}
		for _, k := range Schema().Lookup("model").Keys {
			if k.Short() != "weights" && k.Short() != "kv" { // how it is served carries over
				c.details = append(c.details, k.Name)
			}
		}
		return c
	case "cluster.gpu": // the network and the host carry over
		return choice{[]string{key}, keysIn("cluster", "generation", "announced", "hbm", "hbm_bandwidth", "bf16_flops", "fp8_flops", "fp4_flops", "sms",
			"scale_up", "scale_up_bandwidth", "domain_size", "gpus_per_node", "power_w", "price_per_hour", "source", "checked", "unverified")}
	case "workload.concurrency":
		return choice{loads, append(replay, "workload.burstiness")}
	case "workload.rate", "workload.schedule": // a schedule starts from the rate
		return choice{keysIn("workload", "concurrency", "trace"), replay}
	case "workload.trace":
		return choice{append(loads, "workload.sessions"), append(content, keysIn("workload", "burstiness", "requests", "duration", "max_pause")...)}
	case "workload.sessions":
		return choice{[]string{"workload.trace"}, slices.Concat(content, replay)}
	case "workload.requests", "workload.duration":
		return choice{rivals: keysIn("workload", "requests", "duration")}
	case "skew.kind", "skew.loads":
		return choice{shares, append(generated, "skew.prefill_file")}
	case "skew.file":
		return choice{shares, generated}
	case "balance.eplb":
		return choice{[]string{key}, keysIn("balance", "counts", "interval", "window", "blocking")}
	case "engine.reserve", "engine.memory_fraction":
		return choice{rivals: keysIn("engine", "reserve", "memory_fraction")}
	case "compare.rate", "compare.concurrency":
		return choice{rivals: keysIn("compare", "rate", "concurrency")}
	}
	return choice{}
}

// replacedBy drops the choice that a later setting replaces, with the details
// that came with it: those in a file, and those that were set after it.
func (s Scenario) replacedBy(later *setting) Scenario {
	if earlier := s.last(later.key); earlier != nil && strings.EqualFold(fmt.Sprint(earlier.value), fmt.Sprint(later.value)) {
		return s
	}
	c, chosen := choiceOf(later.key), false
	s.settings = slices.DeleteFunc(slices.Clone(s.settings), func(one setting) bool {
		rival := slices.ContainsFunc(c.rivals, one.within)
		chosen = chosen || rival
		return rival || (chosen || one.file != nil) && slices.ContainsFunc(c.details, one.within)
	})
	return s
}
