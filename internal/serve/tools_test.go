package serve

import (
	"html"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"

	"moesim/internal/report"
	"moesim/sim"
)

func TestAPinnedResultIsSetBesideTheNext(t *testing.T) {
	const old, now = "requests=300&load=8", "requests=300&load=8&gpu=h200&set=model.kv=fp8"
	tpot := func(query string) string {
		result, err := questionOf(t, query).Run(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		return report.Optional(result.TPOT.P99)
	}
	p := newPage(t)
	for range 2 { // the second time, the pinned result is remembered
		_, body := get(p, "/answer?"+now+"&pin="+url.QueryEscape(old))
		for _, want := range []string{"GPU: h100 → h200; with model.kv=fp8", tpot(old) + " → <b>" + tpot(now) + `</b> <span class="change good">`} {
			if !strings.Contains(body, want) {
				t.Errorf("no %q in\n%.1500s", want, body)
			}
		}
	}
	if status, body := get(p, "/answer?"+now+"&pin=layouts%3Dtp3"); status != http.StatusOK || !strings.Contains(body, "pinned settings cannot") {
		t.Errorf("a pin that fails: status %d\n%.500s", status, body)
	}
}

func TestRunsArePairedByNameOrElseByPlace(t *testing.T) {
	named := func(names string) (all []headline) {
		for name := range strings.FieldsSeq(names) {
			all = append(all, headline{name, make([]*float64, len(measures))})
		}
		return all
	}
	for _, c := range [][3]string{{"a b", "b a", "b|a"}, {"a", "b c", "a → b|a → c"}, {"a b", "c d", "a → c|b → d"}, {"a b", "c b d", "b"}} {
		var names []string
		for _, p := range pairs(named(c[0]), named(c[1])) {
			names = append(names, p.Name)
		}
		if got := strings.Join(names, "|"); got != c[2] {
			t.Errorf("%s and %s give %s", c[0], c[1], got)
		}
	}
}

func TestARemedysButtonDoesAsItsFlagsDo(t *testing.T) {
	for query, remedies := range map[string][]string{
		"": {"layout=4xtp2", "balance.eplb=periodic balance.redundant_experts=8 balance.interval=3000", "layout.all2all=deepep-ll layout.overlap=true"},
		"start=eplb-periodic&set=balance.window=50": {"balance.eplb=off balance.redundant_experts=0", "balance.eplb=static"},
		"start=eplb-periodic&eplb=":                 {"balance.eplb=periodic"},
		"start=prefill-cp&layouts=tp8":              {"layout.pcp=8", "engine.draft_tokens=2 engine.acceptance=0.8,0.7"},
		"start=disaggregated":                       {"layout=tp4", "model.kv=fp8"},
	} {
		for _, remedy := range remedies {
			q := questionOf(t, query)
			flagged := q.Scenario
			for text := range strings.FieldsSeq(remedy) {
				flagged, _ = flagged.Set(text) // Resolve would miss it
			}
			want, err := flagged.Resolve()
			if err != nil {
				t.Fatal(err)
			}
			next, err := formOf(t, query).remedied(q, strings.Fields(remedy))
			if err != nil {
				t.Fatal(err)
			}
			if balance := &want.Config.Serve.Balance; balance.EPLB == sim.NoEPLB { // the field leaves that unset
				balance.EPLB = ""
			}
			if got := questionOf(t, next.Query()); !reflect.DeepEqual(got.Config, want.Config) {
				t.Errorf("%s with %s gives\n%s\nand not\n%s", query, remedy, got.TOML(), want.TOML())
			}
		}
	}
}

func TestRemediesAreOffered(t *testing.T) {
	p := newPage(t)
	_, body := get(p, "/remedies?requests=64&load=16&output=16")
	if offered := buttons(body); len(offered) == 0 || formOf(t, offered[0]).pin == "" {
		t.Errorf("no remedy pins what it improves on:\n%s", body)
	}
	for phase, absent := range map[string]string{"decode": "TTFT", "prefill": "TPOT"} {
		_, body = get(p, "/remedies?requests=64&load=16&output=16&set=measure.phase="+phase)
		if len(buttons(body)) == 0 || strings.Contains(body, absent) {
			t.Errorf("the remedies of %s alone are\n%s", phase, body)
		}
	}
	_, body = get(p, "/remedies?start=tp-vs-ep&load=64,+8")
	if offered := buttons(body); len(offered) != 2 || questionOf(t, offered[1]).compares || questionOf(t, offered[1]).Config.Workload.Concurrency != 64 {
		t.Errorf("a comparison offers %q", offered)
	}
}

func TestLayoutsToCompareAreOfALikeSize(t *testing.T) {
	_, body := get(newPage(t), "/layouts?start=attention-ffn")
	if !strings.Contains(body, `value="dp32&#43;ffn32"`) || strings.Contains(body, `value="tp8"`) {
		t.Errorf("64 GPUs are offered\n%s", body)
	}
}

func TestLayoutsOnOfferSuitThePhase(t *testing.T) {
	p := newPage(t)
	for phase, c := range map[string]struct{ has, lacks string }{"decode": {"dcp8", "pcp"}, "prefill": {"pcp8", "dcp"}} {
		_, body := get(p, "/layouts?start=tp-vs-ep&set=measure.phase="+phase)
		if !strings.Contains(body, c.has) || strings.Contains(body, c.lacks) {
			t.Errorf("%s alone is offered\n%s", phase, body)
		}
	}
}

func TestLoadsGiveTheirLayer(t *testing.T) {
	p := newPage(t)
	for _, typed := range []string{"[32, 32, 32, 200, 32, 32, 120, 32]", "32\t32\t32\t200\r\n32\t32\t120\t32\n", "32,32,32,200,32,32,120,32"} {
		_, body := get(p, "/layer?experts="+url.QueryEscape(typed))
		if !strings.Contains(body, "Rank 3 is the straggler") || !strings.Contains(body, "experts 3, 6") || !strings.Contains(body, "<svg") {
			t.Errorf("%q gives\n%.500s", typed, body)
		}
	}
	const routed = "start=tp-vs-ep&layouts=dp8%2Bep"
	drawn, err := sim.Layer(questionOf(t, routed).Config, 0)
	if err != nil {
		t.Fatal(err)
	}
	_, body := get(p, "/layer?"+routed)
	adopted, err := sim.Layer(questionOf(t, buttons(body)[0]).Config, 0)
	if err != nil || !slices.Equal(adopted.Loads, drawn.Loads) {
		t.Errorf("the loads to edit are not those that were drawn (%v)", err)
	}
	if _, body := get(p, "/layer?skew=zipf"); !strings.Contains(body, "not in use") {
		t.Error("loads that Popularity replaces seem to be in use")
	}
	if _, body := get(p, "/layer?model=qwen3-32b&layouts=tp2"); !strings.Contains(html.UnescapeString(body), "choose an MoE model") {
		t.Errorf("a dense model gives %s", body)
	}
}
