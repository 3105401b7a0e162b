// Package calibration holds the fitted coefficients that a simulation uses.
//
// Kernel and collective coefficients come from timings of single kernels.
// [Terms] come from whole benchmark runs, and cover what kernels cannot show.
// A user's calibration file replaces only the sets that it contains.
package calibration

import (
	"cmp"
	"errors"
	"io"
	"slices"

	"github.com/BurntSushi/toml"

	"moesim/engine"
	"moesim/input"
	"moesim/internal/collective"
	"moesim/internal/kernel"
	"moesim/internal/spelling"
	"moesim/internal/textfile"
	"moesim/topology"
)

// FormatVersion is the version of the file format that this package reads and writes.
const FormatVersion = 1

const maxFileBytes = 4 << 20

// A Calibration is a set of coefficients, and the evidence for them.
type Calibration struct {
	FormatVersion int `toml:"format_version"`
	// RankingError is the median error in the ratio of two layouts' TPOT. The
	// first files of format 1 have it in place of Margins.
	RankingError float64 `toml:"ranking_error,omitzero"`

	Profiles       []Profile       `toml:"terms,omitempty"`
	Evidence       []Evidence      `toml:"validated,omitempty"`
	Extrapolations []Extrapolation `toml:"extrapolated,omitempty"`
	// Margins are for two validated cases, and UnvalidatedMargins for any other two.
	Margins            Margins `toml:"margins,omitempty"`
	UnvalidatedMargins Margins `toml:"unvalidated_margins,omitempty"`

	Kernels     *kernel.Table     `toml:"kernels,omitempty"`
	Collectives *collective.Table `toml:"collectives,omitempty"`
}

// A Profile is the terms of one engine on one generation of GPUs. With no
// generation, it serves those that have no profile of their own.
type Profile struct {
	Engine     string `toml:"engine"`
	Generation string `toml:"generation,omitempty"`
	Terms
}

// Terms returns the terms of an engine on a generation of GPUs.
func (c *Calibration) Terms(engineName, generation string) Terms {
	for _, wanted := range []string{generation, ""} {
		for _, p := range c.Profiles {
			if p.Engine == engineName && p.Generation == wanted {
				return p.Terms
			}
		}
	}
	return Prior()
}

// With returns a calibration in which whatever own contains comes before c's.
// Evidence for the terms that own replaces was gathered under others, and no longer validates a case.
func (c *Calibration) With(own *Calibration) *Calibration {
	merged := *c
	merged.RankingError = cmp.Or(own.RankingError, c.RankingError)
	merged.Profiles = slices.Concat(own.Profiles, c.Profiles)
	merged.Evidence = slices.Clone(own.Evidence)
	for _, e := range c.Evidence {
		replaces := func(p Profile) bool { return p.Engine == e.Engine && p.Generation == e.Generation }
		e.otherTerms = e.otherTerms || slices.ContainsFunc(own.Profiles, replaces)
		merged.Evidence = append(merged.Evidence, e)
	}
	merged.Extrapolations = slices.Concat(own.Extrapolations, c.Extrapolations)
	merged.Margins = own.Margins.over(marginsFromMedian(own.RankingError)).over(c.Margins)
	merged.UnvalidatedMargins = own.UnvalidatedMargins.over(c.UnvalidatedMargins)
	merged.Kernels, merged.Collectives = c.Kernels.With(own.Kernels), c.Collectives.With(own.Collectives)
	return &merged
}

// Read returns the shipped calibration with a file's coefficients in place of its own.
func Read(path string) (*Calibration, error) {
	text, err := textfile.ReadFile(path, maxFileBytes)
	if err != nil {
		return nil, err
	}
	const hint = "moesim calibrate writes such files"
	var own Calibration
	meta, err := toml.Decode(string(text), &own)
	switch {
	case err != nil:
		return nil, input.Problemf("", "%v", err).Try(hint).At(path, 0)
	case own.FormatVersion == 0:
		return nil, input.Problemf("", "it is not a calibration: it has no format_version").Try(hint).At(path, 0)
	case own.FormatVersion > FormatVersion:
		return nil, input.Problemf("", "its format version %d is newer than this moesim's %d", own.FormatVersion, FormatVersion).Try("upgrade moesim").At(path, 0)
	case len(meta.Undecoded()) > 0:
		return nil, input.Problemf("", "unknown key %q", meta.Undecoded()[0].String()).Try(hint).At(path, 0)
	}
	problems := []error{own.Kernels.Validate(), own.Collectives.Validate(), own.checkErrors()}
	for i := range own.Profiles {
		problems = append(problems, own.Profiles[i].complete())
	}
	if err := errors.Join(problems...); err != nil {
		for _, p := range input.Problems(err) {
			p.File = path
		}
		return nil, err
	}
	return Shipped().With(&own), nil
}

// complete checks a user's profile, and takes the terms that it leaves out from the shipped one.
func (p *Profile) complete() error {
	if !slices.Contains(engine.Presets(), p.Engine) {
		return input.Problemf("terms.engine", "unknown engine %q", p.Engine).Try("%s", spelling.Suggest(p.Engine, engine.Presets()))
	}
	if p.Generation != "" && !slices.Contains(topology.Generations(), p.Generation) {
		return input.Problemf("terms.generation", "unknown generation %q", p.Generation).Try("%s", spelling.Suggest(p.Generation, topology.Generations()))
	}
	if p.FrontToken > 0 { // a file without this factor gives one time for both kinds of prompt
		p.BenchmarkTokenising = cmp.Or(p.BenchmarkTokenising, 1)
	}
	values, bounded, shipped := p.Values(), p.Bounded().Values(), Shipped().Terms(p.Engine, p.Generation).Values()
	for i, name := range TermNames() {
		if values[i] == 0 {
			values[i] = shipped[i]
		} else if values[i] != bounded[i] {
			return input.Problemf("terms."+name, "%g is not within %d times its usual %g", values[i], maxTermFactor, shipped[i])
		}
	}
	p.Terms = TermsOf(values)
	p.LaunchExposed = min(p.LaunchExposed, 1) // the first files of format 1 can hold more, which acted as 1
	return nil
}

// Write writes the calibration as a file that [Read] takes.
func (c *Calibration) Write(w io.Writer) error {
	file := *c
	file.FormatVersion = FormatVersion
	encoder := toml.NewEncoder(w)
	encoder.Indent = ""
	return encoder.Encode(file)
}
