package model

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"moesim/internal/block"
	"moesim/units"
)

// maxModulePatterns limits the wildcards and regular expressions in one list
// of a quantisation's modules. Plain names are not limited.
const maxModulePatterns = 1024

// maxRoundedShare is the share of a model's parameters that may be given the
// precision of the rest of their part, when a checkpoint treats them otherwise.
const maxRoundedShare = 0.02

// A moduleSet is a list of a checkpoint's modules, as quantisers write it:
// parts of dotted names, shell wildcards, or regular expressions after "re:".
type moduleSet struct {
	names    map[string]bool
	patterns []modulePattern
	entries  []string // as they were written
}

type modulePattern struct {
	prefix, within string // what a name must start with and contain, which rules out most far faster than expr does
	expr           *regexp.Regexp
}

func (s *moduleSet) add(q object, key string, entries ...string) {
	const longestPattern = 1000
	s.entries = append(s.entries, entries...)
	for _, entry := range entries {
		expr, isRegexp := strings.CutPrefix(entry, "re:")
		switch {
		case !isRegexp && !strings.Contains(entry, "*"):
			if s.names == nil {
				s.names = map[string]bool{}
			}
			s.names[strings.Trim(strings.TrimSuffix(entry, ".weight"), ".")] = true
			continue
		case len(s.patterns) == maxModulePatterns || len(entry) > longestPattern:
			q.refuse("%s has more than %d patterns, or one of more than %d characters", key, maxModulePatterns, longestPattern)
			return
		case !isRegexp: // a wildcard covers a module and everything inside it
			expr = strings.ReplaceAll(regexp.QuoteMeta(entry), `\*`, ".*") + `(\.|$)`
		}
		compiled, err := regexp.Compile(expr)
		if err != nil {
			q.refuse("%s has the pattern %s, which is not understood", key, show(entry))
			return
		}
		prefix, _ := compiled.LiteralPrefix()
		within := prefix
		if rest, err := regexp.Compile(strings.TrimPrefix(expr, ".*")); err == nil {
			within, _ = rest.LiteralPrefix()
		}
		s.patterns = append(s.patterns, modulePattern{prefix, within, compiled})
	}
}

// contains matches plain names by whole components, so that "gate" is the
// router and not gate_proj.
func (s moduleSet) contains(module string) bool {
	for rest, more := module, len(s.names) > 0; more; _, rest, more = strings.Cut(rest, ".") {
		for end := len(rest); end > 0; end = strings.LastIndexByte(rest[:end], '.') {
			if s.names[rest[:end]] {
				return true
			}
		}
	}
	return slices.ContainsFunc(s.patterns, func(p modulePattern) bool {
		if !strings.HasPrefix(module, p.prefix) || !strings.Contains(module, p.within) {
			return false
		}
		span := p.expr.FindStringIndex(module)
		return span != nil && span[0] == 0 // engines match from the start of the name
	})
}

// A modulePart is a part of the model under the names that checkpoints use.
type modulePart struct {
	name      string
	precision *units.Precision
	in        func(layerType) bool
	matrices  []block.Matrix // in one layer
	copies    int            // of those matrices
	modules   [][]string     // the spellings of each module, within a layer
}

// moduleParts lists the parts, first the one that sets the headline precision.
func (m *Model) moduleParts(n *naming) []modulePart {
	within := func(parents []string, modules [][]string) [][]string {
		return tabulate(len(modules), func(i int) []string { return join(parents, modules[i]) })
	}
	expert := func(id int) [][]string { return within(join(n.Routed, []string{fmt.Sprintf("%d.", id), ""}), n.MLP) }
	with := func(sublayer layerType) func(layerType) bool {
		return func(t layerType) bool { return t.has(sublayer) }
	}
	var (
		shared    = func(t layerType) bool { return t.has(routedExperts) && m.SharedExperts > 0 }
		attention = whole(m.attention(fullAttention))
		last      = len(attention) - len(n.Output)
	)
	parts := []modulePart{
		{"routed experts", &m.Weights, with(routedExperts), m.moe().Expert(1), m.Experts, slices.Concat(expert(0), expert(m.Experts-1))},
		{"dense MLPs", &m.DenseWeights, with(denseMLP), whole(m.mlp(m.DenseWidth, "")), 1, within(n.Dense, n.MLP)},
		{"shared experts", &m.SharedWeights, shared, m.moe().Shared.Matrices(1), 1, within(n.Shared, n.MLP)},
		{"attention inputs", &m.AttentionWeights, layerType.caches, attention[:last], 1, within(n.Attention, n.Inputs)},
		{"attention outputs", &m.OutputWeights, layerType.caches, attention[last:], 1, within(n.Attention, n.Output)},
		{"linear attention", &m.LinearWeights, with(linearAttention), whole(m.linear()), 1, n.Linear},
	}
	if m.Experts == 0 {
		parts = parts[1:]
		parts[0].precision = &m.Weights
	}
	return parts
}

func whole(b block.Block) []block.Matrix { return b.Footprint(block.Whole).Matrices }

// join returns every head followed by every tail.
func join(heads, tails []string) (names []string) {
	for _, head := range heads {
		for _, tail := range tails {
			names = append(names, head+tail)
		}
	}
	return names
}

// applyScheme gives each part the precision that most of its modules have.
func (m *Model) applyScheme(q object, s *scheme) {
	if s.fp8KV {
		m.KV = units.FP8
	}
	if head := s.precisionOf(s.Head, units.BF16); head != units.BF16 && !s.ordered && !m.TiedEmbeddings {
		m.HeadWeights = head
	}
	var mixed []string
	var rounded float64
	parts := m.moduleParts(&s.naming)
	s.refuseUnknownModules(q, parts)
	for i, part := range parts {
		otherwise := s.general
		if i == 0 && s.fp4Experts {
			otherwise = units.MXFP4
		}
		votes, all := m.precisions(part, s, otherwise)
		if all == 0 {
			continue
		}
		if votes[""] > 0 {
			q.refuse("dynamic both excludes and includes some of the %s", part.name)
		}
		p := slices.MaxFunc(slices.Sorted(maps.Keys(votes)), func(a, b units.Precision) int { return votes[a] - votes[b] })
		if i == 0 || p != m.Weights {
			*part.precision = p
		}
		if others := all - votes[p]; others > 0 {
			mixed = append(mixed, part.name)
			rounded += float64(others*part.copies) / float64(len(part.modules)) * float64(block.Params(part.matrices...))
		}
	}
	switch share := rounded / float64(m.TotalParams()); {
	case share > maxRoundedShare:
		q.refuse("the quantisation's lists of modules (ignore, exclude or targets) mix precisions within the %s, which is not modelled", strings.Join(mixed, " and "))
	case len(mixed) > 0:
		m.assume(fmt.Sprintf("Some of the %s, about %.2g%% of the parameters, are given the precision of the rest.", strings.Join(mixed, " and "), 100*share))
	}
}

// precisions counts a part's modules over all layers, by precision and in all.
func (m *Model) precisions(part modulePart, s *scheme, otherwise units.Precision) (votes map[units.Precision]int, all int) {
	votes = map[units.Precision]int{}
	for i, t := range m.layerTypes() {
		if !part.in(t) {
			continue
		}
		stems := join(s.Layers, []string{fmt.Sprintf("%d.", i)})
		for _, spellings := range part.modules {
			votes[s.precisionOf(join(stems, spellings), otherwise)]++
			all++
		}
	}
	return votes, all
}

var (
	moduleNumber = regexp.MustCompile(`\.\d+\b`)
	// largeModule matches the names of modules that may hold many weights.
	largeModule = regexp.MustCompile(`expert|mlp|ffn|moe|feed|att(n|ention)|mixer|proj|\bfc|\bw[a-z0-9]\b`)
	// minorModule matches those that, even so, hold few or belong to no decoder layer.
	minorModule = regexp.MustCompile(`vis(ion|ual)|vit|audio|projector|mtp|norm|bias|scale|rotary|sinks|index|compressor|conv|router|` +
		`(gate|wg|A_log|\.D|_[ab]|_ba|\.[bg]_proj|(_a|[fg]_b|eh|latent)_proj)(\.weight)?\*?$|routed_expert_|shared_head|hc_|_res_`)
)

// refuseUnknownModules refuses lists that name a layer's large modules in a way that
// is not known, since those modules would otherwise silently get the wrong precision.
func (s *scheme) refuseUnknownModules(q object, parts []modulePart) {
	var known, unknown []string
	for _, part := range parts {
		known = append(known, join(join(s.Layers, []string{"0."}), slices.Concat(part.modules...))...)
	}
	entries, seen := slices.Clip(s.excluded.entries), map[string]bool{}
	for _, t := range s.targeted {
		entries = append(entries, t.modules.entries...)
	}
	for _, entry := range entries {
		first := moduleNumber.ReplaceAllString(entry, ".0")
		if seen[first] || len(seen) == maxModulePatterns || strings.HasPrefix(entry, "re:") || !strings.Contains(first, ".0.") {
			continue
		}
		seen[first] = true
		var one moduleSet
		one.add(q, "a list of modules", first)
		if largeModule.MatchString(first) && !minorModule.MatchString(first) && !slices.ContainsFunc(known, one.contains) {
			unknown = append(unknown, show(entry))
		}
	}
	if len(unknown) > 0 {
		q.refuse("the quantisation lists modules that are not understood: %s", brief(unknown))
	}
}
