package skew

import (
	"encoding/json"
	"io"
	"slices"

	"moesim/input"
	"moesim/internal/recording"
)

// placementFile is the form that SGLang's --init-expert-location reads.
type placementFile struct {
	Map [][]int32 `json:"physical_to_logical_map"`
}

// WriteJSON writes the placement as a physical_to_logical_map, with a row for
// each of its layers.
func (p *Placement) WriteJSON(w io.Writer) error {
	return json.NewEncoder(w).Encode(placementFile{Map: p.Slots})
}

// WithDenseLayers returns the placement with a row for every layer of the model,
// as SGLang expects of a file. The rows of dense layers are linear.
func (p *Placement) WithDenseLayers(s Shape) *Placement {
	slots := p.First[p.Ranks]
	rows := slices.Repeat([][]int32{linearRow(s.Experts, slots)}, s.ModelLayers)
	for i, layer := range s.Layers {
		rows[layer] = p.Slots[i]
	}
	return newPlacement(rows, s.Experts, slots, p.Ranks)
}

// ReadPlacement reads a physical_to_logical_map, with a row for each MoE layer,
// a row for each layer of the model, or one row for them all.
func ReadPlacement(path string, s Shape, ranks int) (*Placement, error) {
	rows, notes, err := recording.ReadMap(path, s.model())
	if err != nil {
		return nil, err
	}
	slots := len(rows[0])
	if slots < ranks {
		return nil, input.Problemf("", "found %d slots a layer, expected at least one for each of %d ranks", slots, ranks).At(path, 0)
	}
	p := newPlacement(rows, s.Experts, slots, ranks)
	p.Notes = notes
	return p, nil
}
