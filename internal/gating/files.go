package gating

import (
	"errors"

	"moesim/input"
	"moesim/internal/recording"
	"moesim/skew"
)

// Recordings is the content of the files that a [skew.Config] names. It never changes, so runs may share it.
type Recordings struct {
	Notes []string // on what was ignored in the files

	files           [2]string
	decode, prefill []recording.Layer
}

// Read reads c.File and c.PrefillFile for [New]. Without files, or without MoE layers, the result is empty.
func Read(c skew.Config, s Shape) (*Recordings, error) {
	r := &Recordings{files: [2]string{c.File, c.PrefillFile}}
	if len(s.Layers) == 0 {
		return r, nil
	}
	if err := errors.Join(c.Validate(), s.validate()); err != nil {
		return nil, err
	}
	var errs []error
	read := func(key, path string) []recording.Layer {
		if path == "" {
			return nil
		}
		layers, notes, err := recording.Read(path, s.model())
		for _, problem := range input.Problems(err) {
			problem.Key = key
		}
		r.Notes, errs = append(r.Notes, notes...), append(errs, err)
		return layers
	}
	r.decode = read("skew.file", c.File)
	r.prefill = read("skew.prefill_file", c.PrefillFile)
	return r, errors.Join(errs...)
}

// Lacks reports whether a configuration names a file that is not among these. They may be nil.
func (r *Recordings) Lacks(c skew.Config) bool {
	named := [2]string{c.File, c.PrefillFile}
	return named != [2]string{} && (r == nil || r.files != named)
}

// A Map is the content of a physical_to_logical_map file. It suits any number of ranks.
type Map struct {
	Notes []string // on what was ignored in the file

	path    string
	rows    [][]int32
	experts int
}

// ReadMap reads a map with a row for each MoE layer, a row for each layer of the model, or one row for them all.
func ReadMap(path string, s Shape) (*Map, error) {
	rows, notes, err := recording.ReadMap(path, s.model())
	if err != nil {
		return nil, err
	}
	return &Map{Notes: notes, path: path, rows: rows, experts: s.Experts}, nil
}

// Lacks reports whether a path is given, and is not that of the map, which may be nil.
func (m *Map) Lacks(path string) bool { return path != "" && (m == nil || m.path != path) }

// Place divides the map's slots among ranks. It opens no file.
func (m *Map) Place(ranks int) (*skew.Placement, error) {
	if slots := len(m.rows[0]); slots < ranks {
		return nil, input.Problemf("", "found %d slots a layer, expected at least one for each of %d ranks", slots, ranks).
			At(m.path, 0)
	}
	p := skew.NewPlacement(m.rows, m.experts, ranks)
	p.Notes = m.Notes
	return p, nil
}

func (s Shape) model() recording.Model {
	return recording.Model{MoELayers: s.Layers, Layers: s.ModelLayers, Experts: s.Experts, TopK: s.TopK}
}
