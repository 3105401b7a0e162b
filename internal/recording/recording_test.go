package recording

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"moesim/input"
)

// model has one dense layer and then four MoE layers.
var model = Model{MoELayers: []int{1, 2, 3, 4}, Layers: 5, Experts: 4, TopK: 2}

func write(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// forms all record the counts 2,1,1,0 and then 1,1,0,2.
var forms = map[string]string{
	"SGLang":              `{"rank": 0, "logical_count": [[0,0,0,0], [2.0,1,1,0], [1,1,0,2]]}`,
	"bare JSON":           `[[2,1,1,0], [1,1,0,2]]`,
	"a row a line":        "[2,1,1,0]\n[1,1,0,2]\n",
	"steps":               `{"counts": [[[1,1,0,0],[1,0,0,1]], [[1,0,1,0],[0,1,0,1]]], "shape": [2,2,4]}`,
	"a step a line":       `{"step":0,"counts":[[1,1,0,0],[1,0,0,1]]}` + "\n" + `{"step":1,"counts":[[1,0,1,0],[0,1,0,1]]}`,
	"unknown key":         `{"data": {"hits": [[2,1,1,0], [1,1,0,2]]}, "layers": [1,2], "physical_to_logical_map": [[0,1,2,3]]}`,
	"keyed by layer":      `{"layer_10": [1,1,0,2], "layer_2": [2,1,1,0]}`,
	"by layer and expert": `{"token_scores": {"1": {"0":2,"1":1,"2":1}, "2": {"0":1,"1":1,"3":2}}, "gate_scores": {"1": {"0":1}}}`,
	"layer records":       `[{"layer":1,"counts":[2,1,1,0]}, {"layer":2,"counts":[1,1,0,2]}]`,
	"expert records": `[{"layer":1,"expert":0,"count":2},{"layer":1,"expert":1,"count":1},{"layer":1,"expert":2,"count":1},
		{"layer":2,"expert":0,"count":1},{"layer":2,"expert":1,"count":1},{"layer":2,"expert":3,"count":2}]`,
	"token log": `{"type":"meta","top_k":2,"layers_logged":[1,2],"tokens":[17,4]}
		{"layer":1,"topk_ids":[0,1],"topk_weights":[0.6,0.4]}
		{"layer":2,"topk_ids":[3,0]}
		{"layer":1,"topk_ids":[2,0]}
		{"layer":2,"topk_ids":[3,1]}`,
	"a token's layers": `{"topk_ids":[[0,1],[3,0]]} {"topk_ids":[[2,0],[3,1]]}`,
	"a layer's tokens": `{"layer":1,"topk_ids":[[0,1],[2,0]]} {"layer":3,"topk_ids":[[3,0],[3,1]]}`,
	"bare table":       "2,1,1,0\n1,1,0,2\n",
	"spreadsheet":      "\ufeffLoads\r\n\r\nlayer;e0;e1;e2;e3\r\n2;1;1;0;2\r\n1;2;1;1;0\r\n",
	"pandas":           ",0,1,2,3\n0,2,1,1,0\n1,1,1,0,2\n",
	"pandas, no index": "0,1,2,3\n2,1,1,0\n1,1,0,2\n",
	"long":             "Expert ID,Layer,Count\n0,0,1\n0,0,1\n1,0,1\n2,0,1\n0,7,1\n1,7,1\n3,7,2\n",
}

func TestFormsGiveTheSameCounts(t *testing.T) {
	want := [][]float64{{2, 1, 1, 0}, {1, 1, 0, 2}}
	for name, text := range forms {
		layers, _, err := Read(write(t, "loads", text), model)
		var got [][]float64
		for _, l := range layers {
			got = append(got, l.Counts)
		}
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestIgnoredKeysAndColumnsAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		forms["SGLang"]:         `ignored the key "rank"`,
		forms["unknown key"]:    `ignored the keys "layers", "physical_to_logical_map"`,
		forms["token log"]:      `ignored the keys "layers_logged", "tokens", "top_k", "type", "topk_weights"`,
		forms["expert records"]: "",
		forms["long"]:           "",
		`{"meta": {"a": 1}, "num_experts": 4, "hits": [[2,1,1,0]]}`: `ignored the key "meta"`,
		"Phase,expert,count\na,0,1\na,3,1\n":                        `ignored the column "Phase"`,
	} {
		_, notes, err := Read(write(t, "loads", text), model)
		if _, got, _ := strings.Cut(strings.Join(notes, "\n"), ": "); err != nil || got != want {
			t.Errorf("%s: got %q, %v", text, notes, err)
		}
	}
}

func TestDenseLayersAreLeftOut(t *testing.T) {
	m := Model{MoELayers: []int{1, 3}, Layers: 4, Experts: 2, TopK: 1}
	want := []Layer{{Counts: []float64{1, 2}}, {Counts: []float64{3, 4}}}
	for _, text := range []string{`[[1,2],[3,4]]`, `[[0,0],[1,2],[0,0],[3,4]]`, `[[9,9],[1,2],[9,9],[3,4]]`} {
		if got, _, err := Read(write(t, "loads", text), m); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
}

func TestBadRecordings(t *testing.T) {
	for text, want := range map[string]string{
		``:                                       "empty",
		`{"note": "hello"}`:                      "found no expert counts",
		`[[1,1,1]]`:                              "found counts for 3 experts, expected the model's 4",
		`[[1,1,-2,1]]`:                           "found -2 for expert 2",
		`[[1,1,null,1]]`:                         "nothing but numbers",
		`{"counts":[["n/a",1,1,1]]}`:             "nothing but numbers",
		"// a note\n{}":                          ":1: not valid JSON",
		`[[0,0,0,0]]`:                            "only zeros",
		`[[1,1,1,1],[0,0,0,0]]`:                  "layer 1: found only zeros",
		`[[1e308,1e308,1,1]]`:                    "found a total above",
		"1,1,1,1\n7,1,1,1":                       ":2: layer 1: found 70% of the load on expert 0, expected at most 50%",
		"1,x,1,1\n1,1,1,1":                       `:1: column 2: "x"`,
		strings.Repeat("1,1,1,1\n", 6):           "found 6 layers, expected at most the model's 4 MoE layers, or all 5",
		`{"a":[[1,1,1,1]],"b":[[1,1,1,1]]}`:      `under both "a" and "b"`,
		`{"num_experts":8}`:                      "found a recording of 8 experts",
		`{"topk_ids":[0,1,2]}`:                   "found a token with 3 experts, expected the model's top-2",
		`{"topk_ids":[1,1]}`:                     "twice",
		"{}\n" + `{"topk_ids":[1,4]}`:            ":2: found expert 4, expected 0 to 3",
		"{}\n{}\n" + `{"topk_ids":[1,`:           ":3: not valid JSON",
		"expert,count\n0,1\n1,1\n":               "found experts 0 to 1 only",
		"layer,expert,count\n0,3,-1\n":           ":2: column \"count\": \"-1\" is negative",
		"layer,expert,count\n-1,3,1\n":           "found layer -1",
		"\x80\x04\x95":                           "pickle.load",
		"PK\x03\x04\x00\x00archive/data.pkl":     "torch.load",
		"\x93NUMPY\x01\x00":                      "numpy.load",
		strings.Repeat(`{"topk_ids":[0,1]}`, 20): "found experts 0 to 1 only",
	} {
		_, _, err := Read(write(t, "loads", text), model)
		if !input.IsProblem(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestConversionQuotesThePath(t *testing.T) {
	path := write(t, "my $run.pt", "")
	if _, _, err := Read(path, model); err == nil || !strings.HasSuffix(err.Error(), " '"+path+"' > counts.json") {
		t.Errorf("got %v", err)
	}
}

func FuzzRead(f *testing.F) {
	for _, text := range forms {
		f.Add(text)
	}
	f.Add(`{"physical_to_logical_map": [[0,1,2,3,0]]}`)
	f.Fuzz(func(t *testing.T, text string) {
		path := write(t, "loads", text)
		layers, _, err := Read(path, model)
		if err != nil && !input.IsProblem(err) || err == nil && (len(layers) == 0 || len(layers) > 4) {
			t.Errorf("got %d layers and %v", len(layers), err)
		}
		rows, _, err := ReadMap(path, model)
		if err != nil && !input.IsProblem(err) || err == nil && len(rows) != 4 {
			t.Errorf("got a map of %d layers and %v", len(rows), err)
		}
	})
}
