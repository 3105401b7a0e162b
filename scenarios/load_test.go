package scenarios_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"moesim/input"
	"moesim/scenarios"
	"moesim/sim"
	"moesim/units"
)

func problemsOf(t *testing.T, text string) []string {
	t.Helper()
	s, err := scenarios.Parse("a.toml", []byte(text))
	if err == nil {
		var r *scenarios.Resolved
		if r, err = s.Resolve(); err == nil {
			_, err = sim.Place(r.Config, sim.DefaultTokens)
			err = s.Locate(err)
		}
	}
	if !input.IsProblem(err) {
		t.Fatalf("%.80q gives %v, not a problem", text, err)
	}
	return strings.Split(err.Error(), "\n")
}

func TestAProblemSaysWhereWhatAndWhatToTry(t *testing.T) {
	for text, want := range map[string]string{
		"\n[layout]\nreplica = 2":                           `a.toml:3: unknown key "layout.replica"; did you mean "replicas"?`,
		"[layout]\ngpu = 'h100'":                            `a.toml:2: unknown key "layout.gpu"; did you mean "cluster.gpu"?`,
		"[clutser]\ngpu = 'h100'":                           `a.toml:1: unknown key "clutser"; did you mean "cluster"?`,
		"[layout]\ntp = 2\nseed = 3":                        `a.toml:3: unknown key "layout.seed"; did you mean "seed"?`,
		"[model]\nname = 'mixtral-8x7'":                     `a.toml:2: model.name: unknown model "mixtral-8x7"; did you mean "mixtral-8x7b"?`,
		"\ncluster.gpu = 'gb2000'":                          `a.toml:2: cluster.gpu: unknown GPU "gb2000"; did you mean "gb200"?`,
		"engine = { name = 'vlm' }":                         `a.toml:1: engine.name: unknown engine "vlm"; did you mean "vllm"?`,
		"model = 'deepseek-v3'":                             `a.toml:1: model: it is a table; set one of its keys, like model.name`,
		"[cluster]\nhbm = 80":                               `a.toml:2: cluster.hbm: 80 has no unit`,
		"[cluster]\nhbm = 80 GiB":                           `a.toml:2: expected`,
		"[layout]\ntp = '8'":                                `a.toml:2: layout.tp: "8" is not a number`,
		"[layout]\ntp = 2.5":                                `a.toml:2: layout.tp: 2.5 is not a whole number`,
		"[layout]\ntp = 0":                                  `a.toml:2: layout.tp: it must be above 0`,
		"[layout]\n\ntp = 3":                                `a.toml:3: layout.tp: tp must divide the query heads`,
		"[layout]\ntp = 2\nTP = 4":                          `a.toml:3: layout.tp: it is set twice`,
		"[workload]\nrate = nan":                            `a.toml:2: workload.rate: it must be a finite number`,
		"[skew]\nkind = 'zipf'\nsigma = 0":                  `a.toml:3: skew.sigma: only a log-normal skew has a sigma`,
		"[balance]\neplb = 'on'":                            `a.toml:2: balance.eplb: unknown choice "on"; use one of off, static, periodic`,
		"[engine]\nfirst_token = 'prefill'":                 `a.toml:2: engine.first_token: it has no effect without a [prefill] side`,
		"model.name = ''":                                   `a.toml:1: model.name: it is empty`,
		"seed =\u00a01":                                     `a no-break space`,
		"```toml\nseed = 1\n```":                            "remove the ``` lines",
		"format_version = 2":                                `a.toml:1: format_version: version 2 is newer`,
		`workload.trace = "C:\temp\new.csv"`:                `use forward slashes or 'single quotes'`,
		`workload.trace = "C:\Users\me.csv"`:                `write a path with forward slashes, or in 'single quotes'`,
		`{"hidden_size": 4096}`:                             `this is JSON; give a config.json with --model`,
		"[[faults]]\nslowdwn = 2\n[[faults]]\nslowdown = 2": `a.toml:2: unknown key "faults.slowdwn"; did you mean "slowdown"?`,
		"[[faults]]\nslowdown = 2\nrank = 9\n[[faults]]\nrank = 0\nslowdown = 2\n[layout]\ntp = 2": `a.toml:3: faults.0.rank: there is no rank 9`,
		"a = ['#', " + strings.Repeat("[", 100_000):                                                `a.toml:1: it nests more than 32 deep`,
		strings.Repeat("a.", 100_000) + "a = 1":                                                    `a.toml:1: it nests more than 32 deep`,
	} {
		if got := problemsOf(t, text); len(got) != 1 || !strings.Contains(got[0], want) {
			t.Errorf("%.80q gives %q, want %q", text, got, want)
		}
	}
}

func TestProblemsComeTogetherInFileOrder(t *testing.T) {
	got := problemsOf(t, `[workload]
rate = -1
[cluster]
gpu = "h1000"
[layout]
tpp = 2
[model]
name = "mixtral"
[[faults]]
rank = "x"
at = 3`)
	lines := []string{"2", "4", "6", "8", "10", "11"}
	for i := range max(len(got), len(lines)) {
		if len(got) != len(lines) || !strings.HasPrefix(got[i], "a.toml:"+lines[i]+":") {
			t.Fatalf("want problems on lines %s, got\n%s", lines, strings.Join(got, "\n"))
		}
	}
	// The interval is at fault only because the line above it is.
	if got := problemsOf(t, "[balance]\neplb = 'perodic'\ninterval = 5"); len(got) != 1 {
		t.Errorf("one mistake gives %q", got)
	}
	if got := problemsOf(t, strings.Repeat("[[faults]]\nrnak = 1\n", 5000)); len(got) != 20 {
		t.Errorf("%d problems are reported", len(got))
	}
}

func TestLaterChoicesReplaceEarlierOnes(t *testing.T) {
	for _, c := range []struct {
		file, changes string
		has, lacks    string
	}{
		{"workload = { rate = 5, burstiness = 0.5 }", "workload.concurrency=8", "workload.concurrency", "workload.rate workload.burstiness"},
		{"workload = { trace = 'a.csv', speedup = 2 }", "workload.rate=8", "workload.rate", "workload.trace workload.speedup"},
		{"workload = { concurrency = 4, requests = 9 }", "workload.trace=a.csv", "workload.trace", "workload.concurrency workload.requests"},
		{"model = { config = 'c.json', layers = 2, kv = 'fp8' }", "model.name=qwen3-32b", "model.kv", "model.config model.layers"},
		{"model = { name = 'qwen3-32b', layers = 2 }", "model.name=Qwen3-32B", "model.layers", ""},
		{"cluster = { gpu = 'h100', hbm = '80 GiB', nic_bandwidth = '100 Gb/s' }", "cluster.gpu=b200", "cluster.nic_bandwidth", "cluster.hbm"},
		{"skew = { kind = 'zipf', exponent = 1 }", "skew.loads=1,2", "skew.loads", "skew.kind skew.exponent"},
		{"skew = { loads = [1, 2] }", "skew.kind=uniform", "skew.kind", "skew.loads"},
		{"engine.reserve = '9 GiB'", "engine.memory_fraction=0.8", "engine.memory_fraction", "engine.reserve"},
		{"layout = { dp = 8, ep = 8, pp = 2, replicas = 3, offload = '1 GiB' }", "layout=tp4", "layout.tp layout.offload", "layout.dp layout.ep layout.pp layout.replicas"},
		{"", "skew.kind=zipf skew.exponent=1 skew.kind=uniform", "skew.kind", "skew.exponent"},
		// A detail that comes before any choice is meant for the choice that follows.
		{"", "cluster.hbm=9GiB cluster.gpu=b200 skew.sigma=1 skew.kind=lognormal", "cluster.hbm skew.sigma", ""},
	} {
		s, err := scenarios.Parse("a.toml", []byte(c.file))
		if err == nil {
			s, err = change(s, c.changes)
		}
		if err != nil {
			t.Fatal(err)
		}
		for key := range strings.FieldsSeq(c.has + " " + c.lacks) {
			if want := strings.Contains(c.has, key); s.Has(key) != want {
				t.Errorf("%s, then %s: has %s is %t", c.file, c.changes, key, !want)
			}
		}
	}
}

func TestDefaultsFitTheModel(t *testing.T) {
	r := mustResolve(t, "", "model.name=deepseek-v3 cluster.gpu=h200")
	if got := r.Config.LayoutName(); got != "tp8" || !strings.Contains(r.Notes[0], "using tp8") {
		t.Errorf("the layout is %s, with notes %q", got, r.Notes)
	}
	if got := run(t, "", "model.name=buddygpt-0.7b model.max_context=300 workload.requests=20").Requests; got.Completed != 20 {
		t.Errorf("default lengths do not fit a short context: %+v", got)
	}
	if r := mustResolve(t, write(t, "a.toml", "[prefill]")); r.Config.LayoutName() != "tp2/tp2" {
		t.Errorf("an empty [prefill] gives %s", r.Config.LayoutName())
	}
}

func TestPathsAreRelativeToTheFile(t *testing.T) {
	file := write(t, "a.toml", "workload.trace = 'trace.csv'")
	write(t, filepath.Join(filepath.Dir(file), "trace.csv"), keyFiles()["trace.csv"])
	saved := write(t, "elsewhere.toml", mustResolve(t, file).TOML())
	for _, name := range []string{file, saved} {
		if got := run(t, name).Requests.Completed; got != 4 {
			t.Errorf("%s completes %d requests", name, got)
		}
	}
}

func TestEveryTableTogether(t *testing.T) {
	c := mustResolve(t, "testdata/full.toml").Config
	hbm := 140.4 * float64(units.GiB)
	if c.LayoutName() != "tp8/dp8+ep" || c.Serve.GPU.HBM != units.Bytes(hbm+0.5) || c.Model.KV != units.FP8 || c.Prefill.Engine.MaxRunningRequests != 256 ||
		c.SLO.TPOTP99.Std().Milliseconds() != 50 || c.Faults[0].At.Std().Seconds() != 30 || c.Workload.Input.Max != 1024 {
		t.Errorf("it is read as %+v", c)
	}
	if got := run(t, "testdata/full.toml").Requests; got.Completed != got.Offered {
		t.Errorf("requests: %+v", got)
	}
}

// meaning returns what a scenario hands to the simulator.
func meaning(t *testing.T, r *scenarios.Resolved) string {
	t.Helper()
	c := &r.Config
	return asJSON(t, c.Seed, c.Fidelity, c.Model, c.Serve, c.Prefill, c.Workload, c.Skew, c.SLO, c.Measure, c.Faults, r.Spec.Compare)
}

func TestFilesAsWindowsSavesThem(t *testing.T) {
	text, err := os.ReadFile("testdata/full.toml")
	if err != nil {
		t.Fatal(err)
	}
	clean, want := string(text), meaning(t, mustResolve(t, "testdata/full.toml"))
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(clean)
	for form, text := range map[string]string{"BOM": "\ufeff" + clean, "CRLF": crlf, "UTF-16LE": little, "UTF-16BE": big, "capitals": strings.NewReplacer("[layout]", "[Layout]", "dp =", "DP =", `"h200"`, `"H200"`, "allgather", "AllGather").Replace(clean)} {
		if got := meaning(t, mustResolve(t, write(t, "a.toml", text))); got != want {
			t.Errorf("%s is read as %s", form, got)
		}
	}
}

func TestWrittenScenariosReadBackTheSame(t *testing.T) {
	check := func(r *scenarios.Resolved) {
		t.Helper()
		text := r.TOML()
		if got, want := meaning(t, mustResolve(t, write(t, "a.toml", text))), meaning(t, r); got != want {
			t.Errorf("%s\nis read as %s\nand was    %s", text, got, want)
		}
	}
	for _, name := range scenarios.Builtins() {
		check(mustResolve(t, name))
	}
	inKeyFolder(t)
	for _, c := range keyCases() {
		if k := scenarios.Schema().Lookup(c.key); (k == nil || !k.Path) && !strings.Contains(c.when, "workload.trace=") { // paths come back absolute
			check(mustResolve(t, "", small, c.when, c.key+"="+c.value))
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, name := range scenarios.Builtins() {
		text, _ := scenarios.Builtin(name)
		f.Add(string(text), "seed=2")
	}
	f.Add("[[faults]]\n[[faults]]\n[faults.x]\n[prefill]", "faults.2={rank=1}")
	f.Add("workload.input_tokens.min = 1979-05-27\n[[layout]]", "skew.loads=[[1], {}]")
	f.Fuzz(func(t *testing.T, text, assignment string) {
		s, err := scenarios.Parse("a.toml", []byte(text))
		if err == nil {
			s, err = s.Set(assignment)
		}
		for _, k := range scenarios.Schema().All() {
			if k.Path { // the fuzzer must not pick files to open
				s = s.Without(k.Name)
			}
		}
		var r *scenarios.Resolved
		if err == nil {
			r, err = s.Resolve()
		}
		if err != nil {
			if !input.IsProblem(err) {
				t.Fatal(err)
			}
			return
		}
		asJSON(t, r.Tree())
		if _, err := scenarios.Parse("b.toml", []byte(r.TOML())); err != nil {
			t.Fatalf("%v\n%s", err, r.TOML())
		}
	})
}
