package model

import (
	"fmt"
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
}

type modulePattern struct {
	prefix string // rules out most names far faster than expr does
	expr   *regexp.Regexp
}

func (s *moduleSet) add(q object, key string, entries ...string) {
	const longestPattern = 1000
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
		s.patterns = append(s.patterns, modulePattern{prefix, compiled})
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
		if !strings.HasPrefix(module, p.prefix) {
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
func (m *Model) moduleParts() []modulePart {
	mlp := func(within ...string) (modules [][]string) {
		for _, projection := range [][]string{{"gate_proj", "gate_up_proj", "w1"}, {"up_proj", "gate_up_proj", "w3"}, {"down_proj", "w2"}} {
			modules = append(modules, join([]string{"mlp.", "block_sparse_moe.", "feed_forward."}, join(within, projection)))
		}
		return modules
	}
	inputs := [][]string{{"self_attn.q_proj", "self_attn.qkv_proj"}, {"self_attn.k_proj", "self_attn.qkv_proj"}, {"self_attn.v_proj", "self_attn.qkv_proj"}}
	if m.Latent() {
		inputs = [][]string{{"self_attn.q_b_proj", "self_attn.q_proj"}, {"self_attn.kv_a_proj_with_mqa"}, {"self_attn.kv_b_proj"}}
	}
	var (
		cached     = func(l layerType) bool { return l.caches() }
		linear     = func(l layerType) bool { return l.has(linearAttention) }
		moe        = func(l layerType) bool { return l.has(routedExperts) }
		shared     = func(l layerType) bool { return l.has(routedExperts) && m.SharedExperts > 0 }
		attention  = whole(m.attention(fullAttention))
		last       = len(attention) - 1
		endExperts = slices.Concat(mlp("experts.0.", "experts."), mlp(fmt.Sprintf("experts.%d.", m.Experts-1), "experts."))
	)
	parts := []modulePart{
		{"routed experts", &m.Weights, moe, m.moe().Expert(1), m.Experts, endExperts},
		{"dense MLPs", &m.DenseWeights, func(l layerType) bool { return l.has(denseMLP) }, whole(m.mlp(m.DenseWidth, "")), 1, mlp("")},
		{"shared experts", &m.SharedWeights, shared, m.moe().Shared.Matrices(1), 1, mlp("shared_experts.", "shared_expert.")},
		{"attention inputs", &m.AttentionWeights, cached, attention[:last], 1, inputs},
		{"attention outputs", &m.OutputWeights, cached, attention[last:], 1, [][]string{{"self_attn.o_proj"}}},
		{"linear attention", &m.LinearWeights, linear, whole(m.attention(linearAttention)), 1, [][]string{
			{"linear_attn.in_proj_qkvz", "linear_attn.in_proj_qkv"}, {"linear_attn.in_proj_qkvz", "linear_attn.in_proj_z"}, {"linear_attn.out_proj"},
		}},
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
func (m *Model) applyScheme(q object, s scheme) {
	if s.fp8KV {
		m.KV = units.FP8
	}
	var mixed []string
	var rounded float64
	for i, part := range m.moduleParts() {
		p, layers, agreeing := m.commonPrecision(part, s)
		if layers == 0 {
			continue
		}
		if i == 0 || p != m.Weights {
			*part.precision = p
		}
		if agreeing < 1 {
			mixed = append(mixed, part.name)
			rounded += (1 - agreeing) * float64(layers*part.copies) * float64(block.Params(part.matrices...))
		}
	}
	switch share := rounded / float64(m.TotalParams()); {
	case share > maxRoundedShare:
		q.refuse("the quantisation's lists of modules (ignore, exclude or targets) mix precisions within the %s, which is not modelled", strings.Join(mixed, " and "))
	case len(mixed) > 0:
		m.assume(fmt.Sprintf("Some of the %s, about %.2g%% of the parameters, are given the precision of the rest.", strings.Join(mixed, " and "), 100*share))
	}
}

// commonPrecision returns a part's most common precision, the number of layers
// that have the part, and the share of its modules that have that precision.
func (m *Model) commonPrecision(part modulePart, s scheme) (common units.Precision, layers int, share float64) {
	votes := map[units.Precision]int{}
	for i, t := range m.layerTypes() {
		if !part.in(t) {
			continue
		}
		layers++
		stems := join([]string{"model.", "model.language_model.", "language_model.model."}, []string{fmt.Sprintf("layers.%d.", i)})
		for _, spellings := range part.modules {
			p := s.precisionOf(join(stems, spellings))
			votes[p]++
			if votes[p] > votes[common] {
				common = p
			}
		}
	}
	return common, layers, float64(votes[common]) / float64(max(1, layers*len(part.modules)))
}
