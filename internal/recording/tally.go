package recording

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"gonum.org/v1/gonum/floats"

	"moesim/input"
	"moesim/internal/textfile"
)

// A tally sums what a file says of each layer, over however many steps or ranks.
type tally struct {
	model Model
	rows  map[int]*row // by the file's own layer number

	additions int              // to any row, so far
	ignored   textfile.Ignored // keys
	notes     []string         // on a table

	// Files that name experts by id need not mention them all, so their width has
	// to be inferred.
	entries   int  // mentions of an expert
	highestID int  // among them
	declared  bool // the file has stated the right number of experts
}

type row struct {
	Layer
	line int // where it starts, if known
}

func (t *tally) row(layer, line int) (*row, error) {
	t.additions++
	r := t.rows[layer]
	if r == nil {
		if layer < 0 || layer >= MaxLayers {
			return nil, fmt.Errorf("found layer %d, expected 0 to %d", layer, t.model.Layers-1)
		}
		r = &row{Layer: Layer{Counts: make([]float64, t.model.Experts)}, line: line}
		t.rows[layer] = r
	}
	return r, nil
}

func (t *tally) addCounts(layer, line int, counts []float64) error {
	if err := checkValues(counts, t.model.Experts); err != nil {
		return fmt.Errorf("layer %d: %w", layer, err)
	}
	r, err := t.row(layer, line)
	if err == nil {
		floats.Add(r.Counts, counts)
	}
	return err
}

func (t *tally) addCount(r *row, expert int, count float64) error {
	if expert < 0 || expert >= t.model.Experts {
		return fmt.Errorf("found expert %d, expected 0 to %d", expert, t.model.Experts-1)
	}
	r.Counts[expert] += count
	t.entries++
	t.highestID = max(t.highestID, expert)
	return nil
}

func (t *tally) addToken(layer int, experts []float64) error {
	if len(experts) != t.model.TopK {
		return fmt.Errorf("found a token with %d experts, expected the model's top-%d", len(experts), t.model.TopK)
	}
	r, err := t.row(layer, 0)
	if err != nil {
		return err
	}
	for i, e := range experts {
		if e != float64(int(e)) {
			return fmt.Errorf("found expert %g, expected a whole number", e)
		}
		if slices.Contains(experts[:i], e) {
			return fmt.Errorf("found expert %g twice in one token, expected %d different experts", e, t.model.TopK)
		}
		if err := t.addCount(r, int(e), 1); err != nil {
			return err
		}
		r.Tuples = append(r.Tuples, int32(e))
	}
	return nil
}

// checkWidth spots a recording of a model with fewer experts: given enough
// mentions, a quarter of the ids in a row do not stay unused by chance.
func (t *tally) checkWidth(enough bool) error {
	if width := t.highestID + 1; enough && !t.declared && 4*width <= 3*t.model.Experts {
		return input.Problemf("", "found experts 0 to %d only, expected the model's %d", t.highestID, t.model.Experts).
			Try(`if the others really had no load, list them with a count of 0, or open a log with {"num_experts": %d}`, t.model.Experts)
	}
	return nil
}

// layers picks the rows that are MoE layers, and checks them.
func (t *tally) layers() ([]Layer, error) {
	numbers := slices.Sorted(maps.Keys(t.rows))
	idle := func(n int) bool { return floats.Sum(t.rows[n].Counts) == 0 }
	if len(numbers) == 0 {
		return nil, input.Problemf("", "found no expert counts").
			Try(`give a matrix such as {"logical_count": [[...]]}, the columns layer,expert,count, or lines with "topk_ids"`)
	}
	if !slices.ContainsFunc(numbers, func(n int) bool { return !idle(n) }) {
		return nil, errors.New("found only zeros, expected some load")
	}
	m := t.model
	found := len(numbers)
	if found != len(m.MoELayers) {
		// Dense layers are rows of zeros, or else take their place among all the layers.
		all := found == m.Layers && numbers[found-1] == found-1
		numbers = slices.DeleteFunc(numbers, func(n int) bool {
			return n < m.Layers && !slices.Contains(m.MoELayers, n) && (all || idle(n))
		})
	}
	if len(numbers) > len(m.MoELayers) {
		return nil, fmt.Errorf("found %d layers, expected at most the model's %s", found, m.describeLayers())
	}
	layers := make([]Layer, len(numbers))
	for i, n := range numbers {
		r := t.rows[n]
		if err := CheckCounts(r.Counts, m.Experts, m.TopK); err != nil {
			return nil, input.Problemf("", "layer %d: %v", n, err).At("", r.line)
		}
		layers[i] = r.Layer
	}
	if len(layers) == 0 {
		return nil, errors.New("found load in dense layers only, expected some in MoE layers")
	}
	return layers, nil
}

func (m Model) describeLayers() string {
	if m.Layers == len(m.MoELayers) {
		return fmt.Sprintf("%d layers", m.Layers)
	}
	return fmt.Sprintf("%d MoE layers, or all %d layers", len(m.MoELayers), m.Layers)
}
