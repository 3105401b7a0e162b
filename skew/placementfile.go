package skew

import (
	"encoding/json"
	"io"
	"slices"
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
func (p *Placement) WithDenseLayers(moeLayers []int, modelLayers int) *Placement {
	slots, experts := p.First[p.Ranks], len(p.copies[0].start)-1
	rows := slices.Repeat([][]int32{linearRow(experts, slots)}, modelLayers)
	for i, layer := range moeLayers {
		rows[layer] = p.Slots[i]
	}
	return newPlacement(rows, experts, slots, p.Ranks)
}
