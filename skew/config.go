package skew

import (
	"errors"
	"slices"
	"time"

	"moesim/input"
	"moesim/internal/spelling"
	"moesim/units"
)

// Config is a scenario's [skew] table. Its zero value is the model's default skew.
type Config struct {
	Kind     string  `toml:"kind" choices:"model,uniform,lognormal,dirichlet,zipf" help:"Distribution of expert popularity; model is the preset's realistic skew"`
	Sigma    float64 `toml:"sigma" help:"Spread of the log-normal; the model's own by default"`
	Alpha    float64 `toml:"alpha" help:"Concentration of the Dirichlet, where smaller is more skewed; 2 by default"`
	Exponent float64 `toml:"exponent" help:"Exponent of Zipf's law; 0.5 by default"`
	Cluster  float64 `toml:"cluster" help:"How strongly load falls with expert id, from 0 to 1"`

	Loads       []float64 `toml:"loads" help:"Relative load of each expert, for every MoE layer"`
	File        string    `toml:"file" path:"true" help:"Recorded expert counts or a per-token log"`
	PrefillFile string    `toml:"prefill_file" path:"true" help:"A separate recording for prefill tokens"`
	Strength    float64   `toml:"strength" help:"Exponent on the shares: 0.5 flattens and 2 sharpens"`

	PhaseShift  float64        `toml:"phase_shift" help:"How far prefill's hot experts differ from decode's, from 0 to 1"`
	Drift       units.Duration `toml:"drift" help:"Time over which other experts become the hot ones"`
	ShiftAt     units.Duration `toml:"shift_at" help:"Time at which other experts suddenly become the hot ones"`
	Correlation float64        `toml:"correlation" help:"Correlation between the choices of two tokens of one request, from 0 to 1"`

	Routing    string  `toml:"routing" choices:"shares,scores,replay" help:"Route by the shares, by synthetic scores through the model's gate, or by replaying a per-token log"`
	Overloaded float64 `toml:"overloaded_above" help:"Load over the mean above which an expert is overloaded; 1.5 by default"`
}

const (
	kindModel     = "model"
	kindUniform   = "uniform"
	kindLogNormal = "lognormal"
	kindDirichlet = "dirichlet"
	kindZipf      = "zipf"

	routeShares = "shares"
	routeScores = "scores"
	routeReplay = "replay"

	maxSteepness = 10                               // of sigma, exponent and strength: the top k experts then take nearly everything
	minDrift     = units.Duration(time.Millisecond) // shorter than any step
)

// NeedsExact reports whether tokens must be routed one by one, because counts
// drawn from the shares would lose what was asked for.
func (c Config) NeedsExact() bool {
	return c.Routing == routeScores || c.Routing == routeReplay || c.Correlation > 0
}

// Validate refuses values out of range and settings that could not act.
func (c Config) Validate() error {
	return errors.Join(c.checkRanges(), c.checkConflicts())
}

// GivesShares reports whether the shares come from the user and not from a distribution.
func (c Config) GivesShares() bool { return len(c.Loads) > 0 || c.File != "" }

func (c Config) modelKind() bool { return c.Kind == "" || c.Kind == kindModel }

func (c Config) checkRanges() error {
	errs := []error{
		checkChoice("skew.kind", c.Kind, kindModel, kindUniform, kindLogNormal, kindDirichlet, kindZipf),
		checkChoice("skew.routing", c.Routing, routeShares, routeScores, routeReplay),
	}
	for _, r := range []struct {
		key              string
		value, low, high float64
	}{
		{"sigma", c.Sigma, 0, maxSteepness},
		{"alpha", c.Alpha, 0.01, 1e6},
		{"exponent", c.Exponent, 0, maxSteepness},
		{"cluster", c.Cluster, 0, 1},
		{"strength", c.Strength, 0, maxSteepness},
		{"phase_shift", c.PhaseShift, 0, 1},
		{"correlation", c.Correlation, 0, 1},
		{"overloaded_above", c.Overloaded, 1, 1 << 16}, // no load exceeds the mean by more than the number of experts
	} {
		if r.value != 0 && !(r.value >= r.low && r.value <= r.high) {
			errs = append(errs, input.Problemf("skew."+r.key, "found %g, expected %g to %g", r.value, r.low, r.high))
		}
	}
	if c.Drift != 0 && c.Drift < minDrift { // shorter than any step
		errs = append(errs, input.Problemf("skew.drift", "found %v, expected at least %v", c.Drift, minDrift))
	}
	if c.ShiftAt < 0 {
		errs = append(errs, input.Problemf("skew.shift_at", "found %v, expected a time after the start", c.ShiftAt))
	}
	return errors.Join(errs...)
}

func checkChoice(key, value string, choices ...string) error {
	if value == "" || slices.Contains(choices, value) {
		return nil
	}
	return input.Problemf(key, "unknown value %q", value).Try("%s", spelling.Suggest(value, choices))
}

func (c Config) checkConflicts() error {
	var errs []error
	refuse := func(conflict bool, key, why, hint string) {
		if conflict {
			errs = append(errs, input.Problemf("skew."+key, "%s", why).Try("%s", hint))
		}
	}
	logNormal := c.Kind == kindLogNormal || c.modelKind() && !c.GivesShares()
	uniform, replay := c.Kind == kindUniform, c.Routing == routeReplay

	refuse(len(c.Loads) > 0 && c.File != "", "loads", "both loads and a file give the shares", "keep one")
	refuse(c.GivesShares() && !c.modelKind(), "kind", "loads or a file already give the shares", "keep one")
	refuse(c.Sigma != 0 && !logNormal, "sigma", "only a log-normal skew has a sigma", `remove it, or set kind = "lognormal"`)
	refuse(c.Alpha != 0 && c.Kind != kindDirichlet, "alpha", "only a Dirichlet skew has an alpha", `remove it, or set kind = "dirichlet"`)
	refuse(c.Exponent != 0 && c.Kind != kindZipf, "exponent", "only a Zipf skew has an exponent", `remove it, or set kind = "zipf"`)
	refuse(c.Cluster != 0 && c.GivesShares(), "cluster", "loads or a file already say which ids are hot", "remove it")
	refuse(c.Cluster != 0 && uniform, "cluster", "a uniform skew has no hot experts", "remove it, or choose another kind")
	refuse(c.PhaseShift != 0 && c.PrefillFile != "", "phase_shift", "prefill_file already gives prefill's shares", "keep one")
	refuse(replay && c.File == "", "routing", "there is no log to replay", "set skew.file to a per-token log")
	refuse(replay && c.Correlation != 0, "correlation", "a replayed log has its own correlation", `remove it, or set routing = "shares"`)

	for _, s := range []struct {
		key        string
		set, moves bool
	}{
		{"strength", c.Strength != 0 && c.Strength != 1, false},
		{"phase_shift", c.PhaseShift != 0, true},
		{"drift", c.Drift != 0, true},
		{"shift_at", c.ShiftAt != 0, true},
	} {
		refuse(s.set && uniform && c.PrefillFile == "", s.key, "a uniform skew has no hot experts", "remove it, or choose another kind")
		refuse(s.set && replay, s.key, "a replayed log cannot be changed", `remove it, or set routing = "shares"`)
		refuse(s.set && s.moves && c.Cluster == 1, s.key, "cluster = 1 fixes the order of the experts", "lower skew.cluster")
	}
	return errors.Join(errs...)
}
