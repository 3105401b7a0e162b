package model

import (
	"encoding/csv"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"
)

// dataPath locates published configs and measurements, which are not part of the project.
func dataPath(t *testing.T, name string) string {
	t.Helper()
	root := os.Getenv("MOESIM_DATA")
	if root == "" {
		t.Skip("MOESIM_DATA is not set")
	}
	return filepath.Join(root, name)
}

func dataRows(t *testing.T, name string) (rows []map[string]string) {
	t.Helper()
	text, err := os.ReadFile(dataPath(t, name))
	if err != nil {
		t.Fatal(err)
	}
	records, err := csv.NewReader(strings.NewReader(string(text))).ReadAll()
	if err != nil || len(records) < 2 {
		t.Fatalf("%s: %d records, %v", name, len(records), err)
	}
	for _, record := range records[1:] {
		row := map[string]string{}
		for i, column := range records[0] {
			row[column] = record[i]
		}
		rows = append(rows, row)
	}
	return rows
}

func TestPublishedConfigsMatchRecomputedCounts(t *testing.T) {
	for _, row := range dataRows(t, "inputs/models/expected.csv") {
		m, err := ReadConfig(dataPath(t, "inputs/models/"+row["file"]))
		if err != nil {
			t.Fatal(err)
		}
		for column, got := range map[string]int64{"recomputed_total_b": m.TotalParams(), "recomputed_active_b": m.ActiveParams()} {
			want, _ := strconv.ParseFloat(row[column], 64)
			near(t, m.Name+" "+column, float64(got)/1e9, want, 0.05) // the table has one decimal
		}
		got := fmt.Sprint(m.Layers, len(m.MoELayers()), m.Experts, m.TopK, m.SharedExperts)
		want := strings.Join([]string{row["layers"], row["moe_layers"], row["routed_experts"], row["top_k"], row["shared_experts"]}, " ")
		if got != want || !strings.HasPrefix(row["weight_format"], string(m.Weights)) {
			t.Errorf("%s: %s in %s, want %s in %s", m.Name, got, m.Weights, want, row["weight_format"])
		}
	}
}

func TestPresetsEqualTheirConfigs(t *testing.T) {
	paths, _ := filepath.Glob(dataPath(t, "inputs/models/*_config.json"))
	if len(paths) == 0 {
		t.Fatal("no configs")
	}
	for _, path := range paths {
		if strings.HasSuffix(path, quantFile) {
			continue
		}
		got, err := ReadConfig(path)
		if err != nil {
			t.Error(err)
			continue
		}
		want := preset(t, got.Name)
		want.Name, want.Aliases, want.Source, want.Checked, want.Unverified = got.Name, nil, path, "", ""
		if got.Draft("").Method != want.Draft("").Method && want.Drafts != nil {
			t.Errorf("%s lacks its preset's drafts", got.Name)
		}
		want.Drafts = got.Drafts
		if !reflect.DeepEqual(got, want) {
			t.Errorf("config:\n%+v\npreset:\n%+v", got, want)
		}
	}
}

func TestMeasuredModelsHavePresets(t *testing.T) {
	seen := map[string]bool{}
	for _, row := range append(dataRows(t, "serving/serving.csv"), dataRows(t, "serving/extra.csv")...) {
		checkpoint := row["checkpoint"]
		if seen[row["model"]+checkpoint] {
			continue
		}
		seen[row["model"]+checkpoint] = true
		base := preset(t, row["model"])
		if checkpoint != "" && !strings.HasPrefix(checkpoint, "/") && preset(t, checkpoint).TotalParams() != base.TotalParams() {
			t.Errorf("%s and %s differ in shape", checkpoint, row["model"])
		}
	}
}
