// Package recording reads the expert loads and expert maps that serving engines
// and research scripts write, and fits them to a model's layers.
//
// The form is told from the content: a JSON matrix, a per-token JSON log, or a
// table with a row for each layer or for each expert.
package recording

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"moesim/input"
	"moesim/internal/textfile"
)

// Limits on what is read.
const (
	MaxJSONBytes  = 512 << 20 // the file is held whole
	MaxValueBytes = 128 << 20 // of a document or a line in it, which decoding copies several times
	MaxLayers     = 1024      // several times any model's
)

// Model is the shape that a recording must have.
type Model struct {
	MoELayers []int // the index of each among all layers
	Layers    int   // dense ones included
	Experts   int
	TopK      int
}

// A Layer is what was recorded of one MoE layer.
type Layer struct {
	Counts []float64 // by expert, at any scale
	Tuples []int32   // k experts for each token, in the log's order; nil without a per-token log
}

// Read returns a recording's MoE layers in order, and a note of any columns or
// keys that it ignored. There may be fewer layers than the model has.
func Read(path string, m Model) (layers []Layer, notes []string, err error) {
	t := &tally{model: m, rows: map[int]*row{}}
	isJSON, err := sniff(path)
	switch {
	case err != nil:
	case isJSON:
		err = t.readJSON(path)
	default:
		err = t.readTable(path)
	}
	if err != nil {
		return nil, nil, at(path, 0, err)
	}
	layers, err = t.layers()
	return layers, append(t.notes, t.ignored.Notes(path, "key")...), at(path, 0, err)
}

// at makes an error a Problem in a file, unless it already says where it is.
func at(path string, line int, err error) error {
	if err == nil {
		return nil
	}
	problem, ok := errors.AsType[*input.Problem](err)
	if !ok {
		problem = input.Problemf("", "%v", err)
	}
	if problem.File == "" {
		return problem.At(path, max(line, problem.Line))
	}
	return problem
}

// sniff reports whether a file is JSON, and refuses Python's binary forms.
// Loading a pickle can run any code, so its owner converts it.
func sniff(path string) (isJSON bool, err error) {
	if err := textfile.CheckRereadable(path); err != nil {
		return false, err
	}
	f, err := textfile.Open(path)
	if err != nil {
		return false, err
	}
	defer f.Close()
	head, err := io.ReadAll(io.LimitReader(f, 4096)) // enough to get past a title or comments
	if err != nil {
		return false, err
	}
	starts := func(magic string) bool { return bytes.HasPrefix(head, []byte(magic)) }
	switch ext := strings.ToLower(filepath.Ext(path)); {
	case ext == ".pt" || ext == ".pth" || starts("PK\x03\x04") && bytes.Contains(head, []byte("data.pkl")):
		return false, convert(path, "a PyTorch file is a pickle, which is never loaded",
			"torch", "torch.load(sys.argv[1], map_location='cpu', weights_only=True)")
	case starts("\x93NUMPY"):
		return false, convert(path, "NumPy files are not read", "numpy", "numpy.load(sys.argv[1])")
	case ext == ".pkl" || ext == ".pickle" || starts("\x80"):
		return false, convert(path, "a pickle is never loaded, as it can run any code",
			"pickle", "pickle.load(open(sys.argv[1], 'rb'))")
	}
	head = bytes.TrimSpace(head)
	// JSON below a comment or a fence is refused as JSON, which names the cause.
	return starts("{") || starts("[") || bytes.Contains(head, []byte("\n{")), nil
}

func convert(path, why, module, load string) error {
	quoted, err := syntax.Quote(path, syntax.LangBash)
	if err != nil {
		quoted = "FILE"
	}
	return input.Problemf("", "%s", why).Try(`if you trust it, convert it with: `+
		`python -c "import sys, json, %s; json.dump(%s, sys.stdout, default=lambda x: x.tolist())" %s > counts.json`,
		module, load, quoted)
}

// CheckCounts says why one layer's counts could not come from top-k routing over
// so many experts, with what was found and what was expected.
func CheckCounts(counts []float64, experts, topK int) error {
	if err := checkValues(counts, experts); err != nil {
		return err
	}
	total, busiest, used := 0.0, 0, 0
	for e, count := range counts {
		total += count
		if count > counts[busiest] {
			busiest = e
		}
		if count > 0 {
			used++
		}
	}
	const rounding = 1.001 // of frequencies written with few digits
	switch share := counts[busiest] / total; {
	case total == 0:
		return errors.New("found only zeros, expected some load")
	case math.IsInf(total, 0):
		return fmt.Errorf("found a total above %.2g, expected counts or frequencies", math.MaxFloat64)
	case share*float64(topK) > rounding || used < topK:
		return fmt.Errorf("found %.4g%% of the load on expert %d, expected at most %.4g%%, as a token picks %d different experts",
			100*share, busiest, 100/float64(topK), topK)
	}
	return nil
}

func checkValues(counts []float64, experts int) error {
	if len(counts) != experts {
		return fmt.Errorf("found counts for %d experts, expected the model's %d", len(counts), experts)
	}
	for e, count := range counts {
		if !(count >= 0) {
			return fmt.Errorf("found %g for expert %d, expected 0 or more", count, e)
		}
	}
	return nil
}
