package scenarios

import (
	"cmp"
	"errors"
	"strings"

	"moesim/engine"
	"moesim/input"
	"moesim/internal/spelling"
	"moesim/model"
	"moesim/sim"
	"moesim/topology"
)

// loadPresets applies the settings once to learn which presets they name, and
// again on top of those.
func (r *Resolved) loadPresets() error {
	var given Spec
	if err := r.Scenario.apply(&given); err != nil {
		return err
	}
	if given.FormatVersion > formatVersion {
		return input.Problemf("format_version", "version %d is newer than this moesim's %d", given.FormatVersion, formatVersion).Try("upgrade moesim")
	}
	m, modelErr := r.baseModel(&given.Model)
	gpu, gpuErr := baseGPU("cluster.gpu", &given.Cluster)
	name := cmp.Or(given.Engine.Name, DefaultEngine)
	profile, known := engine.Preset(name)
	var engineErr error
	if !known {
		engineErr = input.Problemf("engine.name", "unknown engine %q", name).Try("%s", spelling.Suggest(name, engine.Presets()))
	} else {
		profile, engineErr = r.atVersion(profile, given.Engine.Version)
	}
	if err := errors.Join(modelErr, gpuErr, engineErr); err != nil {
		return err
	}
	r.Spec = Spec{FormatVersion: formatVersion, Seed: 1, Fidelity: sim.Pooled, Model: ModelSpec{Model: m}, Cluster: gpu, Engine: profile}
	r.Spec.Cache = profile.UsualCache()
	if err := r.Scenario.apply(&r.Spec); err != nil {
		return err
	}
	if given.Model.Config == "" || given.Model.Name == "" {
		r.Spec.Model.Name = m.Name
	}
	r.Spec.Cluster.Name, r.Spec.Engine.Name = gpu.Name, profile.Name
	r.Spec.Engine.MemoryFraction = cmp.Or(r.Spec.Engine.MemoryFraction, profile.MemoryFraction)
	r.Spec.Cluster = r.Spec.Cluster.WithDefaults()
	if r.Spec.Skew.NeedsExact() && given.Fidelity == "" {
		r.Spec.Fidelity = sim.Exact
		r.note("this skew needs every token routed, so the fidelity is exact, which is slow")
	}
	return r.readDraftConfig()
}

// readDraftConfig comes after the overrides, since the draft must fit the model as they leave it.
func (r *Resolved) readDraftConfig() (err error) {
	m := &r.Spec.Model
	if m.DraftConfig != "" {
		m.Model, err = m.WithDraftConfig(m.DraftConfig)
	}
	return err
}

// atVersion returns an engine's defaults in some version, or in its newest if that is empty.
func (r *Resolved) atVersion(profile engine.Profile, version string) (engine.Profile, error) {
	profile.Version = version
	note, err := profile.CheckVersion()
	if note != "" {
		r.note("%s", note)
	}
	return profile.Defaults(), err
}

// baseModel returns the model that overrides apply to: a config, a preset, or
// nothing if the table describes one from scratch.
func (r *Resolved) baseModel(given *ModelSpec) (m model.Model, err error) {
	fromScratch := given.SharedParams+given.ExpertParams > 0 || given.Layers > 0 && given.Hidden > 0 && given.Heads > 0 && given.Vocab > 0
	_, isPreset := model.Preset(given.Name)
	switch {
	case given.Config != "":
		m, err = model.ReadConfig(given.Config)
	case fromScratch && !isPreset:
		namesake, _, _ := model.Lookup(given.Name) // no key gives its drafts
		return model.Model{Name: cmp.Or(given.Name, "custom"), Drafts: namesake.Drafts}, nil
	default:
		m, err = r.namedModel(cmp.Or(given.Name, DefaultModel))
	}
	if err != nil {
		return m, err
	}
	if given.Weights != "" {
		m = m.Quantize(given.Weights)
	}
	return m, nil
}

// namedModel returns the model of a name, and notes what that assumes.
func (r *Resolved) namedModel(name string) (model.Model, error) {
	m, assumed, known := model.Lookup(name)
	if !known {
		return m, input.Problemf("model.name", "unknown model %q", name).
			Try("%s (or give the path of its config.json)", cmp.Or(ModelHint(name), "moesim list shows the presets"))
	}
	if assumed != "" {
		r.note("%s", assumed)
	}
	return m, nil
}

// ModelHint asks about the presets that an unknown model's name may mean, or is empty if there are none.
func ModelHint(name string) string {
	presets := model.Suggest(name)
	if presets == nil {
		return ""
	}
	return `did you mean "` + strings.Join(presets, `" or "`) + `"?`
}

// baseGPU returns a preset, or an empty data sheet if the table gives one from scratch.
func baseGPU(key string, given *topology.GPU) (topology.GPU, error) {
	fromScratch := given.HBM > 0 && given.HBMBandwidth > 0 && given.BF16 > 0
	preset, known := topology.Preset(cmp.Or(given.Name, defaultGPU))
	switch {
	case fromScratch && (!known || given.Name == ""):
		return topology.GPU{Name: cmp.Or(given.Name, "custom")}, nil
	case known:
		return preset, nil
	}
	return preset, input.Problemf(key, "unknown GPU %q", given.Name).
		Try("%s (a GPU of your own needs hbm, hbm_bandwidth and bf16_flops in [cluster])", spelling.Suggest(given.Name, topology.Presets()))
}
