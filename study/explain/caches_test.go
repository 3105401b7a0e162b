package explain

import (
	"slices"
	"strings"
	"testing"
)

func TestLostPrefixesEarnATierOrARouter(t *testing.T) {
	const prefixes = "model.name=llama-3.1-8b model.layers=8 layout=4xtp1 engine.kv_tokens=60000 workload.concurrency=8 workload.requests=600 " +
		"workload.input_tokens=8100 workload.output_tokens=8 workload.prefix_tokens=8000 workload.prefixes=16"
	offered := func(key string, settings ...string) bool {
		r := resolve(t, "", append([]string{prefixes}, settings...)...)
		result, err := r.Run(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		return slices.ContainsFunc(candidates(r, result), func(c *Remedy) bool { return strings.HasPrefix(c.Set[0], key) })
	}
	for _, key := range []string{"cache.host=", "engine.request_router=kv-aware"} {
		if !offered(key) {
			t.Errorf("%s is not tried where prefixes are computed again", key)
		}
	}
	if offered("cache.", "layout=1xtp1 workload.prefixes=2") {
		t.Error("a tier is tried where the GPU holds every prefix")
	}
}
