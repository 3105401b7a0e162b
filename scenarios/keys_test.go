package scenarios_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"moesim/input"
	"moesim/scenarios"
	"moesim/sim"
)

func inKeyFolder(t *testing.T) {
	t.Helper()
	folder := t.TempDir()
	for name, text := range keyFiles() {
		write(t, filepath.Join(folder, name), text)
	}
	t.Chdir(folder)
}

// outcome returns all that a user would learn of a scenario, and apart from that its notes.
func outcome(t *testing.T, changes ...string) (answer string, notes []string, err error) {
	t.Helper()
	r, err := resolve("", append([]string{small}, changes...)...)
	if err != nil {
		return "", nil, err
	}
	placed, err := sim.Place(r.Config, sim.DefaultTokens)
	if err != nil || r.Config.Model.CountsOnly() {
		return asJSON(t, placed), r.Notes, err
	}
	result, err := r.Run(t.Context())
	if err != nil {
		return "", nil, err
	}
	return asJSON(t, placed, result, result.Warnings[len(r.Notes):]), r.Notes, nil
}

func TestEveryKeyHasACase(t *testing.T) {
	covered := slices.Clone(descriptive)
	for _, c := range keyCases() {
		covered = append(covered, strings.ReplaceAll(c.key, ".0.", "."))
	}
	for _, k := range scenarios.Schema().All() {
		if k.Help == "" {
			t.Errorf("%s has no help", k.Name)
		}
		// The distributions of sessions have the keys that input_tokens and their first pause have.
		if strings.HasPrefix(k.Name, "workload.sessions.") && strings.Count(k.Name, ".") > 2 && !strings.Contains(k.Name, ".pause.") {
			continue
		}
		if (k.Keys == nil || k.Textual()) && !slices.Contains(covered, k.Name) {
			t.Errorf("%s needs a case in keyCases that shows what it changes", k.Name)
		}
	}
	for _, name := range covered {
		if scenarios.Schema().Lookup(name) == nil {
			t.Errorf("%s is no longer a key", name)
		}
	}
}

func TestEveryKeyChangesAResult(t *testing.T) {
	inKeyFolder(t)
	for _, c := range keyCases() {
		before, _, err := outcome(t, c.when)
		if err != nil {
			t.Errorf("%s: %s: %v", c.key, c.when, err)
			continue
		}
		if after, _, err := outcome(t, c.when, c.key+"="+c.value); err != nil || after == before {
			t.Errorf("%s=%.20s after %q changes nothing, or fails: %v", c.key, c.value, c.when, err)
		}
	}
}

// These keys may go without effect, and without a word.
var (
	// Facts describe a model or hardware truly, whether or not a deployment leans on them.
	facts = strings.Fields(`calibration model.draft_layers model.gate model.joint_qk_norm cluster.fp8_flops cluster.fp4_flops cluster.scale_up
		cluster.scale_up_bandwidth cluster.domain_size cluster.gpus_per_node cluster.nic_bandwidth cluster.gpus_per_rack cluster.host_bandwidth cluster.host_memory`)
	// Rules are in force, and only a run tells whether the traffic meets them.
	rules = strings.Fields(`measure.steady engine.chunked_prefill engine.prefix_caching engine.admission engine.async_scheduling engine.request_router
		engine.double_limits engine.tuning workload.sessions.reuse_answers engine.scheduling_policy balance.elastic`)
)

func alreadySet(plain string, c keyCase) bool {
	return strings.Contains(plain, c.key+"="+c.value) || strings.Contains(plain, strings.Replace(c.key, ".", "=", 1)+c.value)
}

// On deployments that lack most features, each key still acts, or is refused, or earns a note.
func TestNoKeyIsSilentlyIgnored(t *testing.T) {
	inKeyFolder(t)
	for _, plain := range []string{"model.name=llama-3.1-8b model.layers=2 layout=tp1", "layout=tp2", "", "layout=tp2 prefill=tp2", "measure.phase=decode", "measure.phase=prefill"} {
		before, _, err := outcome(t, plain)
		if err != nil {
			t.Fatal(err)
		}
		var silent []string
		for _, c := range keyCases() {
			if slices.Contains(facts, c.key) || slices.Contains(rules, c.key) || alreadySet(plain, c) {
				continue
			}
			after, notes, err := outcome(t, plain, c.key+"="+c.value)
			if err != nil && !input.IsProblem(err) {
				t.Errorf("%s=%s after %q: %v", c.key, c.value, plain, err)
			}
			if err == nil && after == before && !strings.Contains(strings.Join(notes, " "), c.key) {
				silent = append(silent, c.key)
			}
		}
		if silent != nil {
			t.Errorf("after %q, these change nothing and nothing is said: %s", plain, silent)
		}
	}
}
