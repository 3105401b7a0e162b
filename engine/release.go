package engine

import (
	"embed"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/BurntSushi/toml"

	"moesim/input"
	"moesim/internal/spelling"
	"moesim/units"
)

// A span is the versions that an entry of a profile's file holds for. An empty end is open.
type span struct {
	Since  string `toml:"since"`
	Before string `toml:"before"`
}

func (s span) excludes(version []int) bool {
	return slices.Compare(version, numbers(s.Since)) < 0 || s.Before != "" && slices.Compare(version, numbers(s.Before)) >= 0
}

// A tier is the limits that an engine gives GPUs of some size. The last that applies counts.
type tier struct {
	span
	MinHBM             units.Bytes `toml:"min_hbm"`
	ExceptGeneration   string      `toml:"except_generation"`
	MaxBatchedTokens   int         `toml:"max_batched_tokens"`
	MaxRunningRequests int         `toml:"max_running_requests"`
	MaxGraphTokens     int         `toml:"max_graph_tokens"`
}

// A kernelChoice names the MoE kernel that an engine picks in place of its
// usual one. It applies if all that it sets matches the deployment.
type kernelChoice struct {
	span
	Generation string          `toml:"generation"`
	Weights    units.Precision `toml:"weights"`
	DP         int             `toml:"dp"`
	EP         int             `toml:"ep"`
	Kernel     string          `toml:"kernel"`
}

// Traits are how a version of an engine behaves, whatever its flags say.
type Traits struct {
	// MoEChunkTokens is the most gathered tokens that pass through the experts at once, or 0 for any number.
	MoEChunkTokens int `toml:"moe_chunk_tokens"`
	// SpeculativeRequests, if set, is a replica's default limit on running requests when it drafts.
	SpeculativeRequests int `toml:"speculative_requests"`
	// CompressedRequests is the same for a model with compressed attention, whether it drafts or not.
	CompressedRequests int `toml:"compressed_requests"`
	// PrefillGraphs says that on CUDA it captures batches with prompts in pieces, beside its decode graphs.
	PrefillGraphs bool `toml:"prefill_graphs"`
	// GatheredMLPs says that under DP attention it divides dense MLPs, shared experts and the head over all ranks.
	GatheredMLPs bool `toml:"gathered_mlps"`
	// RoutesPadding says that the tokens with which DP ranks pad their batches go to experts too.
	RoutesPadding bool `toml:"routes_padding"`
	// ChecksContext says that it refuses to start unless its cache holds one request of the model's whole context.
	ChecksContext bool `toml:"checks_context"`
	// SamplesUnsorted says that it applies top-k and top-p without sorting the logits, which takes far less memory.
	SamplesUnsorted bool `toml:"samples_unsorted"`
	// FailsAboveCap says that a batch above the cap of low-latency DeepEP is a fault, and is not sent in slices.
	FailsAboveCap bool `toml:"fails_above_cap"`
	// PipelineStopsAsync says that it schedules nothing ahead when it has pipeline stages.
	PipelineStopsAsync bool `toml:"pipeline_stops_async"`
	// VerifiesOnHost says that the GPU waits while the host checks each request's drafts and composes the next step.
	VerifiesOnHost bool `toml:"verifies_on_host"`
	// AdmitsOnCadence says that admit_interval counts every step. Otherwise each step with a prompt is followed by a look for more.
	AdmitsOnCadence bool `toml:"admits_on_cadence"`
	// YearsOld is how long it came out before the last version that has a date.
	YearsOld float64 `toml:"-"`
	// BalancerCountsOwn says that an API server also weighs DP ranks by its own unfinished requests.
	BalancerCountsOwn bool `toml:"balancer_counts_own"`
}

// Traits returns those of the profile's version.
func (p *Profile) Traits() Traits {
	r, _ := p.release() // CheckVersion reports it
	return r.Traits
}

// A release is one version of an engine: its profile, and the rules that give its limits.
type release struct {
	Profile
	expertRules
	cacheRules
	Traits
	Title            string         `toml:"title"`    // the engine's name in a sentence
	Versions         []string       `toml:"versions"` // all that are known, oldest first
	Released         []time.Time    `toml:"released"` // when the first few of those appeared
	DPDividesBudget  bool           `toml:"dp_divides_budget"`
	FrontEndEachRank bool           `toml:"front_end_each_rank"`
	LowLatencyLimits bool           `toml:"low_latency_limits"` // low-latency DeepEP lowers both limits to its token cap
	Tiers            []tier         `toml:"defaults"`
	MoEKernels       []kernelChoice `toml:"moe_kernels"`
	Rules            []rule         `toml:"refuses"`
	// Overrides set any of the keys above, for a span of versions.
	Overrides []toml.Primitive `toml:"overrides"`
}

//go:embed profiles/*.toml
var profileFiles embed.FS

// releases gives each engine's known versions, oldest first. A command reads only the files that it needs.
var releases = func() map[string]func() []*release {
	all := map[string]func() []*release{}
	for _, name := range Presets() {
		all[name] = sync.OnceValue(func() []*release { return readReleases(name) })
	}
	return all
}()

func readReleases(name string) (known []*release) {
	shared, _ := readProfile("shared")
	file, meta := readProfile(name)
	file.Rules = append(file.Rules, shared.Rules...)
	for _, version := range file.Versions {
		known = append(known, file.at(version, &meta))
	}
	return known
}

func readProfile(name string) (file release, meta toml.MetaData) {
	meta, err := toml.DecodeFS(profileFiles, "profiles/"+name+".toml", &file)
	if err != nil {
		panic(err) // the files are part of the program
	}
	return file, meta
}

// at returns what a profile's file says of one version.
func (r release) at(version string, meta *toml.MetaData) *release {
	decode := func(entry toml.Primitive, into any) {
		if err := meta.PrimitiveDecode(entry, into); err != nil {
			panic(err)
		}
	}
	v := numbers(version)
	r.Version, r.Tiers, r.MoEKernels, r.Rules = version, holding(r.Tiers, v), holding(r.MoEKernels, v), holding(r.Rules, v)
	if i := slices.Index(r.Versions, version); i < len(r.Released) {
		const year = 365 * 24 * time.Hour
		r.YearsOld = float64(r.Released[len(r.Released)-1].Sub(r.Released[i])) / float64(year)
	}
	for _, override := range r.Overrides {
		var s span
		decode(override, &s)
		if !s.excludes(v) {
			decode(override, &r)
		}
	}
	return &r
}

func holding[E interface{ excludes([]int) bool }](entries []E, version []int) []E {
	return slices.DeleteFunc(slices.Clone(entries), func(e E) bool { return e.excludes(version) })
}

// versionPattern admits versions as the engines print them: 0.31, v0.5.8.post1, 1.2.0rc5, 0.11.0+cu128.
var versionPattern = regexp.MustCompile(`^v?(\d{1,4}(?:\.\d{1,4}){1,3})(?:\.?(?:a|b|rc|post|dev)\d+)*(?:[+-][\w.]+)?$`)

// numbers returns a version's leading numbers, or nil if it is no version.
func numbers(version string) (parts []int) {
	if match := versionPattern.FindStringSubmatch(version); match != nil {
		for part := range strings.SplitSeq(match[1], ".") {
			n, _ := strconv.Atoi(part) // the pattern admits only digits
			parts = append(parts, n)
		}
	}
	return parts
}

// release returns the latest known version that is not after the profile's.
// With an error it returns an empty release.
func (p *Profile) release() (*release, error) {
	read := releases[p.Name]
	if read == nil {
		return &release{}, input.Problemf("engine.name", "unknown engine %q", p.Name).Try("%s", spelling.Suggest(p.Name, Presets()))
	}
	known := read()
	newest := known[len(known)-1]
	if p.Version == "" || p.Version == newest.Version {
		return newest, nil
	}
	wanted := numbers(p.Version)
	if wanted == nil {
		return &release{}, input.Problemf("engine.version", "%.40q is not a version", p.Version).Try("write it like %q", newest.Version)
	}
	for _, r := range slices.Backward(known) {
		if slices.Compare(numbers(r.Version), wanted) <= 0 {
			return r, nil
		}
	}
	return &release{}, input.Problemf("engine.version", "%s is older than any %s that moesim knows", p.Version, newest.Title).
		Try("use %s or later", known[0].Version)
}

// Presets returns the names of the engines.
func Presets() []string { return []string{"vllm", "sglang", "trtllm"} }

// Preset returns the profile of an engine's newest version. Its limits are unset until [Profile.For] knows the GPU.
func Preset(name string) (Profile, bool) {
	r, err := (&Profile{Name: strings.ToLower(name)}).release()
	return r.Profile, err == nil
}

// Defaults returns the settings that a profile's engine has in its version when it is given no flags.
// A version that is not known has those of the nearest earlier one, which the result names.
func (p Profile) Defaults() Profile {
	r, _ := p.release() // CheckVersion reports it
	return r.Profile
}

// Before reports whether the known version that stands for the profile's is older than another.
func (p Profile) Before(version string) bool {
	return slices.Compare(numbers(p.Defaults().Version), numbers(version)) < 0
}

// VersionOn returns the known version that was the latest on a day, or "" if the day is too recent to say.
func (p Profile) VersionOn(day time.Time) string {
	r, _ := p.release() // CheckVersion reports it
	next := slices.IndexFunc(r.Released, day.Before)
	if next < 0 {
		return ""
	}
	return r.Versions[max(next-1, 0)]
}

// CheckVersion refuses an unknown engine, and a version that is malformed or too old.
// It returns a note if an earlier version stands in for the profile's.
func (p Profile) CheckVersion() (note string, err error) {
	r, err := p.release()
	if err != nil || p.Version == "" {
		return "", err
	}
	given, known := numbers(p.Version), numbers(r.Version)
	if slices.Equal(given[:min(len(given), len(known))], known) { // 0.31 stands for 0.31.2
		return "", nil
	}
	return r.Title + " " + p.Version + " is not a version that moesim knows: using the defaults and rules of " + r.Version, nil
}
