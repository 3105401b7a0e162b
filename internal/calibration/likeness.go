package calibration

import (
	"fmt"
	"slices"
)

// A Kind is a class of deployments that are alike enough to share an error.
type Kind struct {
	Engine     string `toml:"engine"`
	Generation string `toml:"generation"`
	// GPU is a preset's name only if the data sheet is that preset's. It is
	// empty in the first files of format 1, as are the fields that follow it here.
	GPU            string `toml:"gpu"`
	Attention      string `toml:"attention"`
	Arrivals       string `toml:"arrivals"`
	ExpertParallel bool   `toml:"expert_parallel"`

	MoE           bool `toml:"moe"`
	Disaggregated bool `toml:"disaggregated"`
	AttentionDP   bool `toml:"attention_dp"`
	Speculative   bool `toml:"speculative"`
}

// A Case is all of one run that its likeness to measured runs is judged by.
type Case struct {
	Kind
	Architecture string   // the model's sizes, whatever its name and precision
	Invented     bool     // no preset has that architecture
	Features     []string // such as pipeline stages

	PromptTokens, ContextTokens float64 // means; a context is a prompt and its output
	Load                        float64 // requests in flight, for one replica
	ReplicaGPUs                 float64
	PrefixHitRate               float64
}

// How far beyond the measured runs a case may lie. Errors grow with length,
// load and size, so there is less room above than below.
const (
	roomBelow   = 2
	roomAbove   = 1.5
	hitRateRoom = 0.05
)

// A gap is something that a case has and some measured runs lack.
type gap struct {
	what string
	// distance says how much it matters. It only chooses which runs are the nearest.
	distance int
}

func either(is bool, yes, no string) string {
	if is {
		return yes
	}
	return no
}

// kindGaps compares the kinds. The fitted terms belong to an engine and a generation, so those count most.
func (e *Evidence) kindGaps(c *Case) (gaps []gap) {
	add := func(differs bool, what string, distance int) {
		if differs {
			gaps = append(gaps, gap{what, distance})
		}
	}
	gpuDistance := 4
	if e.Generation != c.Generation {
		gpuDistance = 8
	}
	add(e.Engine != c.Engine, "the engine "+c.Engine, 12)
	add(e.MoE != c.MoE, either(c.MoE, "a MoE model", "a dense model"), 6)
	add(e.Disaggregated != c.Disaggregated, either(c.Disaggregated, "disaggregation", "aggregated serving"), 6)
	add(e.AttentionDP != c.AttentionDP, either(c.AttentionDP, "attention DP", "attention without DP"), 3)
	add(e.Speculative != c.Speculative, either(c.Speculative, "speculation", "decoding without speculation"), 3)
	if e.GPU == "" {
		add(e.Generation != c.Generation, "the GPU "+c.GPU, gpuDistance)
		return append(gaps, gap{"a record of their GPU, model and load (calibrate again to add it)", 1})
	}
	add(e.GPU != c.GPU, "the GPU "+c.GPU, gpuDistance)
	add(e.Attention != c.Attention, c.Attention+" attention", 3)
	add(e.MoE && c.MoE && e.ExpertParallel != c.ExpertParallel, either(c.ExpertParallel, "EP", "experts without EP"), 2)
	add(e.Arrivals != c.Arrivals, c.Arrivals+" arrivals", 2)
	return gaps
}

// gaps returns all that the runs lack of a case.
func (e *Evidence) gaps(c *Case) []gap {
	gaps := e.kindGaps(c)
	add := func(lacks bool, format string, args ...any) {
		if lacks {
			gaps = append(gaps, gap{fmt.Sprintf(format, args...), 1})
		}
	}
	add(c.Invented && !slices.Contains(e.Architectures, c.Architecture), "this model (no preset has its architecture)")
	add(e.otherTerms, "this calibration's terms")
	for _, feature := range c.Features {
		add(!slices.Contains(e.Features, feature), "%s", feature)
	}
	if e.GPU == "" {
		return gaps
	}
	outside := func(value float64, s Span, format string) bool {
		above, below := value > s[1]*roomAbove, s.farBelow(value)
		add(above, format, "over", s[1])
		add(below, format, "under", s[0])
		return above || below
	}
	if !outside(c.PromptTokens, e.PromptTokens, "prompts of %s %.0f tokens") {
		outside(c.ContextTokens, e.ContextTokens, "contexts of %s %.0f tokens")
	}
	outside(c.Load, e.Load, "a load of %s %.0f requests a replica")
	outside(c.ReplicaGPUs, e.ReplicaGPUs, "replicas of %s %.0f GPUs")
	add(c.PrefixHitRate > e.PrefixHitRate[1]+hitRateRoom, "%s",
		either(e.PrefixHitRate[1] == 0, "prefix-cache hits", "so many prefix-cache hits"))
	add(c.PrefixHitRate < e.PrefixHitRate[0]-hitRateRoom, "so few prefix-cache hits")
	return gaps
}

// nearest returns the first of the evidence that is most like a case, and what it lacks.
func (c *Calibration) nearest(of *Case) (nearest *Evidence, lacks []string) {
	least := 0
	for i := range c.Evidence {
		e := &c.Evidence[i]
		if nearest != nil && totalDistance(e.kindGaps(of)) >= least {
			continue
		}
		gaps := e.gaps(of)
		if distance := totalDistance(gaps); nearest == nil || distance < least {
			nearest, least, lacks = e, distance, nil
			for _, g := range gaps {
				lacks = append(lacks, g.what)
			}
		}
	}
	return nearest, lacks
}

func totalDistance(gaps []gap) (total int) {
	for _, g := range gaps {
		total += g.distance
	}
	return total
}
