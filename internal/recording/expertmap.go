package recording

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"moesim/internal/textfile"
)

const mapName = "physicaltologicalmap"

// ReadMap reads the expert in each slot, from a physical_to_logical_map or a bare
// JSON matrix, and returns a row for each MoE layer. The file has a row for each
// of those, a row for every layer, or one row for them all. A note names any other keys.
func ReadMap(path string, m Model) (slots [][]int32, notes []string, err error) {
	if _, err := sniff(path); err != nil {
		return nil, nil, at(path, 0, err)
	}
	var rows [][]float64
	var ignored textfile.Ignored
	err = eachValue(path, func(value json.RawMessage) error {
		if value[0] == '{' {
			o, err := parseObject(value)
			if err != nil {
				return err
			}
			o.ignoreAllBut(&ignored, mapName)
			value = o[mapName].value
		}
		if axes(value) != 2 {
			return errors.New(`found no expert map, expected {"physical_to_logical_map": [[...]]} as [layer][slot]`)
		}
		return eachItem(value, func(_ int, item json.RawMessage) error {
			row, err := numbers(item)
			rows = append(rows, row)
			return err
		})
	})
	if err != nil {
		return nil, nil, err
	}
	slots, err = m.fitMap(rows)
	return slots, ignored.Notes(path, "key"), at(path, 0, err)
}

func (m Model) fitMap(rows [][]float64) ([][]int32, error) {
	if len(m.MoELayers) == 0 {
		return nil, errors.New("the model has no experts to place")
	}
	slots := make([][]int32, len(m.MoELayers))
	for i, layer := range m.MoELayers {
		switch len(rows) {
		case m.Layers:
		case len(m.MoELayers):
			layer = i
		case 1:
			layer = 0
		default:
			return nil, fmt.Errorf("found %d layers, expected the model's %s", len(rows), m.describeLayers())
		}
		var err error
		slots[i], err = m.slotRow(rows[layer])
		if err != nil {
			return nil, fmt.Errorf("layer %d: %w", layer, err)
		}
		if len(slots[i]) != len(slots[0]) {
			return nil, fmt.Errorf("layer %d: found %d slots, expected %d as in the first MoE layer", layer, len(slots[i]), len(slots[0]))
		}
	}
	return slots, nil
}

func (m Model) slotRow(row []float64) ([]int32, error) {
	slots, placed := make([]int32, len(row)), make([]bool, m.Experts)
	for slot, e := range row {
		if e < 0 || e >= float64(m.Experts) || e != float64(int(e)) {
			return nil, fmt.Errorf("found expert %g in slot %d, expected 0 to %d", e, slot, m.Experts-1)
		}
		slots[slot], placed[int(e)] = int32(e), true
	}
	if e := slices.Index(placed, false); e >= 0 {
		return nil, fmt.Errorf("found no slot for expert %d, expected all %d to have one", e, m.Experts)
	}
	return slots, nil
}
