package validate

import (
	"os"
	"path/filepath"
	"testing"
)

// The shipped terms were fitted to these runs among others, so this detects a
// regression and does not measure accuracy. The bounds lie about a tenth above today's errors.
func TestMeasuredSampleHasNotRegressed(t *testing.T) {
	data := os.Getenv("MOESIM_DATA")
	if data == "" {
		t.Skip("MOESIM_DATA is not set")
	}
	all, err := ReadTable(filepath.Join(data, "serving/serving.csv"))
	if err != nil {
		t.Fatal(err)
	}
	var sample []Run
	for i := 0; i < len(all); i += 9 {
		sample = append(sample, all[i])
	}
	s := Summarize(predict(t, Prepare(sample)), nil)
	if s.Failed > len(sample)/100 || float64(s.Ordering.Right) < 0.9*float64(s.Ordering.Pairs) {
		t.Errorf("%d of %d runs failed; ordering %+v", s.Failed, len(sample), s.Ordering)
	}
	bounds := map[string][2]float64{ // mean TPOT and TTFT, in percent
		"MoE, aggregated": {10.5, 22.5}, "MoE, disaggregated": {13.5, 47}, "MoE with MTP": {20.5, 32.5}, "Dense": {13, 29},
	}
	for _, line := range s.Overall {
		tpot, ttft := line.Errors[TPOT].MAPE, line.Errors[TTFT].MAPE
		if bound, ok := bounds[line.Name]; ok && (tpot > bound[0] || ttft > bound[1]) {
			t.Errorf("%s: TPOT %.1f%% and TTFT %.1f%%, above %v", line.Name, tpot, ttft, bound)
		}
		delete(bounds, line.Name)
	}
	if len(bounds) > 0 {
		t.Errorf("the sample has no runs for %v", bounds)
	}
}
