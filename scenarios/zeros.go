package scenarios

import (
	"errors"
	"strings"

	"moesim/input"
	"moesim/skew"
)

// checkZeros refuses a 0 that was written out where the simulator would read it
// as unset, and so quietly use something else.
func (r *Resolved) checkZeros() error {
	var given Spec
	problems := []error{r.Scenario.apply(&given)}
	refuse := func(hint string, keys ...string) {
		for _, key := range keys {
			if _, v := given.field(key); r.Scenario.Has(key) && v.IsZero() {
				problems = append(problems, input.Problemf(key, "it must be above 0").Try("%s", hint))
			}
		}
	}
	for _, table := range []string{"layout", "prefill"} {
		refuse("1 means none of this kind", append(degreeKeys(table), table+".micro_batches")...)
	}
	refuse("a role keeps at least one replica", "autoscale.min_replicas", "autoscale.prefill.min_replicas", "autoscale.prefill.max_replicas")
	refuse("remove it for the default", strings.Fields(`skew.alpha skew.overloaded_above workload.burstiness workload.speedup balance.interval balance.window
		cache.disk_bandwidth cache.prefill_weight
		balance.regroup autoscale.interval autoscale.target autoscale.prefill.target workload.duration workload.max_pause
		compare.seeds cluster.sms cluster.gpus_per_node cluster.scale_up_bandwidth cluster.nic_bandwidth cluster.host_bandwidth`)...)
	if r.Spec.Workload.Schedule == nil && r.Spec.Workload.Concurrency == 0 && r.Spec.Workload.Trace == "" {
		refuse("give requests a second, or a concurrency", "workload.rate")
	}
	if r.Spec.Workload.Trace == "" {
		refuse("give a number, or remove it to run until the figures converge", "workload.requests")
	}
	if _, cluster := r.Spec.Model.Skew(); cluster > 0 && (given.Skew.Kind == "" || given.Skew.Kind == "model") {
		refuse(`for hot experts that do not cluster as the model's do, set skew.kind = "lognormal"`, "skew.cluster")
	}
	return errors.Join(problems...)
}

// flattenSkew reads a sigma, exponent or strength of 0 as what it comes to, which is equal
// shares. The simulator would read it as unset. It must still be a key that could act.
func (r *Resolved) flattenSkew() error {
	c, steeper := &r.Config.Skew, r.Config.Skew
	flat := false
	for key, value := range map[string]*float64{"skew.sigma": &steeper.Sigma, "skew.exponent": &steeper.Exponent, "skew.strength": &steeper.Strength} {
		if r.Scenario.Has(key) && *value == 0 {
			*value, flat = 0.5, true
		}
	}
	if !flat {
		return nil
	}
	if err := steeper.Validate(); err != nil {
		return err
	}
	uniform := skew.Config{Kind: "uniform", Correlation: c.Correlation, Routing: c.Routing, Overloaded: c.Overloaded}
	if c.Strength == steeper.Strength && c.PrefillFile != "" { // only a strength of 0 flattens that recording too
		uniform.PrefillFile, uniform.Strength = c.PrefillFile, c.Strength
	}
	*c = uniform
	return nil
}
