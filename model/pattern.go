package model

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"moesim/internal/spelling"
)

// A layerType is all that tells one of a model's layers from another: its
// sublayers joined by "+", as a pattern spells them, such as "full+moe".
type layerType string

// The sublayers. No name contains another.
const (
	fullAttention   layerType = "full"   // reads every token
	localAttention  layerType = "window" // sees a sliding window or a chunk; "window:N" has a length of its own
	sparseAttention layerType = "sparse" // reads what its indexer selects
	reusedAttention layerType = "reuse"  // reads what the latest indexer selected
	heavyAttention  layerType = "heavy"  // reads every entry of a heavily compressed cache
	linearAttention layerType = "linear" // keeps a state of fixed size
	denseMLP        layerType = "mlp"
	routedExperts   layerType = "moe"
)

const maxSublayers = 8 // in one layer

// has reports whether the layer has any of some sublayers.
func (t layerType) has(sublayers ...layerType) bool {
	return slices.ContainsFunc(sublayers, func(s layerType) bool { return strings.Contains(string(t), string(s)) })
}

// caches reports whether the layer keeps a KV cache.
func (t layerType) caches() bool {
	return t.has(fullAttention, localAttention, sparseAttention, reusedAttention, heavyAttention)
}

func (t layerType) sublayers() (list []layerType) {
	for name := range strings.SplitSeq(string(t), "+") {
		list = append(list, layerType(name))
	}
	return list
}

// ownWindow returns the N of "window:N", or 0.
func (t layerType) ownWindow() int {
	tokens, _ := strconv.Atoi(strings.TrimPrefix(string(t), string(localAttention)+":"))
	return tokens
}

func (t layerType) check() error {
	names := []string{
		string(fullAttention), string(localAttention), string(sparseAttention), string(reusedAttention),
		string(heavyAttention), string(linearAttention), string(denseMLP), string(routedExperts),
	}
	sublayers := t.sublayers()
	for _, s := range sublayers {
		sized := s.has(localAttention) && s.ownWindow() > 0 && s.ownWindow() <= maxContextTokens
		if !sized && !slices.Contains(names, string(s)) {
			return fmt.Errorf("%s is not a sublayer (%s)", show(s), spelling.Suggest(string(s), names))
		}
	}
	if len(sublayers) > maxSublayers || strings.Count(string(t), string(routedExperts)) > 1 {
		return fmt.Errorf("the layer %s has more than %d sublayers, or more than one moe", show(t), maxSublayers)
	}
	return nil
}

var patternSpaces = strings.NewReplacer("(", " ( ", ")", " ) ", "*", "* ", ",", " ")

// parsePattern expands a list of layers in which "N*" repeats the layer or the bracket after it.
func parsePattern(pattern string) (layers []layerType, err error) {
	type bracket struct{ start, times int }
	var open []bracket
	times := 1
	for word := range strings.FieldsSeq(patternSpaces.Replace(strings.ToLower(pattern))) {
		start := len(layers)
		switch count, repeats := strings.CutSuffix(word, "*"); {
		case repeats:
			n, err := strconv.Atoi(count)
			if err != nil || n < 1 || n > maxLayers || times > 1 {
				return nil, fmt.Errorf("%s is not one count from 1 to %d", show(word), maxLayers)
			}
			times = n
			continue
		case word == "(":
			open, times = append(open, bracket{start, times}), 1
			continue
		case word != ")":
			if err := layerType(word).check(); err != nil {
				return nil, err
			}
			layers = append(layers, layerType(word))
		case len(open) == 0 || times > 1:
			return nil, errors.New("a bracket closes where a layer should be")
		default:
			last := open[len(open)-1]
			open, start, times = open[:len(open)-1], last.start, last.times
		}
		if start+times*(len(layers)-start) > maxLayers {
			return nil, fmt.Errorf("it has more than %d layers", maxLayers)
		}
		layers, times = append(layers, slices.Repeat(layers[start:], times-1)...), 1
	}
	if len(open) > 0 || times > 1 || len(layers) == 0 {
		return nil, errors.New("it ends before a layer or a closing bracket")
	}
	return layers, nil
}

// spellPattern is the inverse of parsePattern. At each layer it takes the repetition that covers the most.
func spellPattern(layers []layerType) string {
	var words []string
	for len(layers) > 0 {
		period, times := 1, 1
		for p := 1; 2*p <= len(layers); p++ {
			n := 1
			for (n+1)*p <= len(layers) && slices.Equal(layers[:p], layers[n*p:][:p]) {
				n++
			}
			if n > 1 && n*p > period*times {
				period, times = p, n
			}
		}
		switch {
		case times == 1:
			words = append(words, string(layers[0]))
		case period == 1:
			words = append(words, fmt.Sprintf("%d*%s", times, layers[0]))
		default:
			words = append(words, fmt.Sprintf("%d*(%s)", times, spellPattern(layers[:period])))
		}
		layers = layers[period*times:]
	}
	return strings.Join(words, " ")
}

// layerTypes returns the type of each layer. A pattern repeats, or is cut short, to fill the layers.
func (m *Model) layerTypes() []layerType {
	if pattern, _ := parsePattern(m.Pattern); pattern != nil { // Validate reports a faulty one
		return tabulate(m.Layers, func(i int) layerType { return pattern[i%len(pattern)] })
	}
	full := fullAttention
	if m.Sparse() {
		full = sparseAttention
	}
	other := full
	if m.LinearValueHeads > 0 {
		other = linearAttention
	} else if m.Window > 0 {
		other = localAttention
	}
	withMLPs := func(attention layerType) [2]layerType {
		return [2]layerType{attention + "+" + denseMLP, attention + "+" + routedExperts}
	}
	fulls, others := withMLPs(full), withMLPs(other)
	return tabulate(m.Layers, func(i int) layerType {
		types := others
		if m.FullAttentionEvery > 0 && (i+1)%m.FullAttentionEvery == 0 {
			types = fulls
		}
		if m.Experts > 0 && i >= m.DenseLayers && (i-m.DenseLayers)%max(1, m.MoEEvery) == 0 {
			return types[1]
		}
		return types[0]
	})
}

// named returns a type that has every sublayer that the pattern names, and is empty without a pattern.
func (m *Model) named() layerType { return layerType(strings.ToLower(m.Pattern)) }

// hasDenseMLPs reports whether some layer has a dense MLP.
func (m *Model) hasDenseMLPs() bool {
	if m.Pattern != "" {
		return m.named().has(denseMLP)
	}
	return m.Experts == 0 || m.DenseLayers > 0 || m.MoEEvery > 1
}
