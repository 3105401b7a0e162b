package scenarios

import (
	"testing"

	"moesim/engine"
	"moesim/internal/layout"
)

func sideOf(t *testing.T, name string, assignments ...string) (layout.Layout, engine.Profile) {
	t.Helper()
	s, err := Scenario{}.WithLayout("", name)
	for _, assignment := range append([]string{"model.name=deepseek-v3", "cluster.gpu=h200", "engine.name=sglang", "workload.concurrency=4800"}, assignments...) {
		if err == nil {
			s, err = s.Set(assignment)
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	r, err := s.Resolve()
	if err != nil {
		t.Fatal(err)
	}
	f, err := r.Config.Serve.Fit(&r.Config.Model)
	if err != nil {
		t.Fatal(err)
	}
	return f.Plan.Layout, f.Profile
}

func TestTuningFillsOnlyWhatIsLeftOpen(t *testing.T) {
	l, e := sideOf(t, "dp16+ep", "engine.tuning=recipe")
	if l.AllToAll != layout.DeepEP || e.MaxRunningRequests != 600 || e.MaxGraphTokens != 600 {
		t.Errorf("tuned: %s, %d requests and graphs to %d", l.AllToAll, e.MaxRunningRequests, e.MaxGraphTokens)
	}
	l, e = sideOf(t, "dp16+ep", "engine.tuning=recipe", "layout.all2all=allgather", "engine.max_running_requests=40")
	if l.AllToAll == layout.DeepEP || e.MaxRunningRequests != 40 || e.MaxGraphTokens != 40 {
		t.Errorf("tuned beside settings: %s, %d requests and graphs to %d", l.AllToAll, e.MaxRunningRequests, e.MaxGraphTokens)
	}
}

func TestSGLangCapsAReplicaThatDraftsAt48Requests(t *testing.T) {
	for name, want := range map[string]int{"tp8": 48, "dp8+ep": 6} {
		if _, e := sideOf(t, name, "engine.draft_tokens=2"); e.MaxRunningRequests != want {
			t.Errorf("%s runs %d requests on a rank, want %d", name, e.MaxRunningRequests, want)
		}
	}
}

func TestSGLangCapsDeepSeekV4At256Requests(t *testing.T) {
	for _, drafts := range []string{"engine.draft_tokens=0", "engine.draft_tokens=1"} {
		if _, e := sideOf(t, "dp8+ep", "model.name=deepseek-v4-flash", drafts); e.MaxRunningRequests != 32 {
			t.Errorf("%s: a rank of eight runs %d requests", drafts, e.MaxRunningRequests)
		}
	}
}
