package validate

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"moesim/workload"
)

// The shipped terms were fitted to these runs among others, so this detects a
// regression and does not measure accuracy. The bounds lie about a tenth above today's errors.
func TestMeasuredSampleHasNotRegressed(t *testing.T) {
	all := measuredRuns(t, "serving.csv")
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

// No recording backs benchmark_skew. If it only covered some other error, real text would need it too.
func TestRealTextDoesNotNeedTheSkewOfRandomPrompts(t *testing.T) {
	text := slices.DeleteFunc(Prepare(measuredRuns(t, "more.csv")), func(c Case) bool {
		return c.Err != nil || c.Guessed || c.Config.Workload.Prompts != workload.Text || c.Measured[TPOT] == 0
	})
	random := slices.Clone(text)
	for i := range random {
		random[i].Config.Workload.Prompts = workload.Random
	}
	asText, asRandom := Score("", predict(t, text)).Errors[TPOT], Score("", predict(t, random)).Errors[TPOT]
	if asText.Runs < 40 || asText.MAPE >= asRandom.MAPE {
		t.Errorf("mean TPOT as text: %+v, and as random prompts: %+v", asText, asRandom)
	}
}

// The shipped terms were fitted to these pairs too, so this also detects only a regression.
func TestDeepSeekOnB300HasTPAgainstDPRight(t *testing.T) {
	runs := slices.DeleteFunc(measuredRuns(t, "more.csv"), func(r Run) bool { return !strings.HasPrefix(r.ID, "rx-") })
	for figure, c := range Contests(Counted(predict(t, Prepare(runs)))) {
		if c.Pairs < 50 || c.MAPE > 7 || math.Abs(c.Bias) > 3 {
			t.Errorf("%s: %+v", figure, c)
		}
	}
}

func measuredRuns(t *testing.T, name string) []Run {
	t.Helper()
	data := os.Getenv("MOESIM_DATA")
	if data == "" {
		t.Skip("MOESIM_DATA is not set")
	}
	runs, err := ReadTable(filepath.Join(data, "serving", name))
	if err != nil {
		t.Fatal(err)
	}
	return runs
}
