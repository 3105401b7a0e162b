package kernelfit

import (
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"moesim/internal/block"
	"moesim/internal/collective"
	"moesim/internal/kernel"
	"moesim/internal/textfile"
	"moesim/units"
)

func measuredDir(t *testing.T) string {
	if os.Getenv("MOESIM_DATA") == "" {
		t.Skip("MOESIM_DATA is not set")
	}
	return filepath.Join(os.Getenv("MOESIM_DATA"), "kernels")
}

func TestShippedIsTheFit(t *testing.T) {
	if os.Getenv("MOESIM_THOROUGH") == "" || runtime.GOARCH != "amd64" {
		t.Skip("it needs MOESIM_THOROUGH, and amd64 since fused multiply-adds may move a last digit")
	}
	dir := measuredDir(t)
	r, err := Fit(t.Context(), []string{dir, dir + "-operators", dir + "-amd"}, nil)
	if err != nil {
		t.Fatal(err)
	}
	if !maps.Equal(r.Kernels.Sets, kernel.Shipped().Sets) || !maps.Equal(r.Collectives.Sets, collective.Shipped().Sets) {
		t.Error("the shipped coefficients are stale; run: moesim calibrate KERNEL_DIR --ship .")
	}
	for _, a := range r.Formulas {
		t.Logf("%s: %d rows, held out %.1f", a.Name, a.Rows, *a.HeldOut)
		if a.HeldOut.MedianPct > 12 {
			t.Errorf("%s has a median error over 12%%", a.Name)
		}
	}
}

// unseen lists measurements that no coefficient was fitted to. Predict returns 0 for other rows.
var unseen = []struct {
	name, table, gpu, engine string
	maxMedianPct             float64
	predict                  func(*row) units.Micros
}{
	{"H20 GEMM", "gemm", "h20", "infersim", 25, blockGEMM},
	{"H800 GEMM", "gemm", "h800", "infersim", 30, blockGEMM},
	{"H20 experts", "grouped_gemm", "h20", "infersim", 30, groupedGEMM},
	{"H800 experts", "grouped_gemm", "h800", "infersim", 30, groupedGEMM},
	{"vLLM latent decode block on H200", "mla_module", "h200_sxm", "vllm", 35, latentBlock},
	{"vLLM latent decode block on B200", "mla_module", "b200_sxm", "vllm", 35, latentBlock},
	{"DeepSeek-V3.2 decode block on H200", "sparse_attention_module", "h200_sxm", "sglang", 35, sparseDecodeBlock},
	{"DeepSeek-V3.2 decode block on B200", "sparse_attention_module", "b200_sxm", "sglang", 35, sparseDecodeBlock},
}

func blockGEMM(r *row) units.Micros {
	return r.on.device(nil).GEMM(units.FP8, asFitted).Time(r.size("m"), r.size("n"), r.size("k"))
}

func groupedGEMM(r *row) units.Micros {
	shape := kernel.ExpertShape{Hidden: r.size("hidden"), Width: r.size("intermediate"), TopK: r.size("top_k")}
	e := r.on.device(nil).Experts(units.FP8, "", shape, true, asFitted)
	hit, each := r.size("local_experts"), r.amount("rows_per_expert")
	return e.Overhead(0) + e.Time(hit, float64(hit)*each, float64(hit)*max(kernel.Tile, each+kernel.Tile/2))
}

// deepSeekDecode returns the row's block, if it is a graph-timed decode step of DeepSeek's geometry.
func deepSeekDecode(r *row) (sparseBlock, bool) {
	weights, ok := r.weights("weight_dtype")
	b := sparseBlock{
		sparseGeometry: sparseGeometries[0], weights: weights, kv: r.cache(),
		heads: r.size("q_heads"), step: step{r.on, r.size("batch"), 1, r.count("past_tokens")},
	}
	deepSeek := slices.Contains([]string{"deepseek-ai/deepseek-v3", "deepseek-ai/deepseek-v3.2"}, r.text("model"))
	return b, ok && deepSeek && r.text("phase") == "decode" && b.heads >= 8 && b.batch <= 256 && b.past >= 512
}

func decodeTime(b sparseBlock, limit int) units.Micros {
	return b.projections(nil) + b.on.device(nil).LatentDecode(b.kv, b.heads, latentDim, latentValueDim, asFitted).Time(b.batch, 1, b.pairs(limit))
}

func latentBlock(r *row) units.Micros {
	b, ok := deepSeekDecode(r)
	if !ok {
		return 0
	}
	return decodeTime(b, 0)
}

func sparseDecodeBlock(r *row) units.Micros {
	b, ok := deepSeekDecode(r)
	if !ok {
		return 0
	}
	return decodeTime(b, indexTopK) + b.indexerProjections(nil) + b.indexer(nil).Decode(b.batch, 1, b.pairs(0))
}

func TestUnseenMeasurements(t *testing.T) {
	for _, c := range unseen {
		table, err := textfile.OpenTable(filepath.Join(measuredDir(t), c.table+".csv.gz"), func([]string) bool { return true })
		if err != nil {
			t.Fatal(err)
		}
		r := &row{measurements: newMeasurements(), table: table, columns: map[string]int{}}
		var errs []float64
		for table.Next() {
			if r.text("gpu") != c.gpu || r.text("engine") != c.engine {
				continue
			}
			r.on = target{r.gpu(), c.engine}
			if us := c.predict(r); us > 0 {
				errs = append(errs, float64(us)/r.amount("latency_us")-1)
			}
		}
		table.Close()
		e := summarize(errs)
		if e == nil || r.err != nil || e.MedianPct > c.maxMedianPct {
			t.Errorf("%s: %+v, %v", c.name, e, r.err)
			continue
		}
		t.Logf("%s: %d rows, %.1f", c.name, len(errs), *e)
	}
}

// measuredBlock returns the block that a row of a module table timed, and its heads, unless the row is known to mislead.
func measuredBlock(r *row, s step) (b block.Block, heads int, ok bool) {
	weights, ok := r.weights("weight_dtype")
	if r.text("model") == "" {
		m3 := miniMaxM3(weights, r.cache())
		return m3, m3.Heads, ok && (r.text("timing") == "graph" || s.past >= 1<<18 && s.fresh >= 256)
	}
	v4, _ := readCompressed(r)
	v4.Input, v4.Output, v4.KV = weights, weights, r.cache()
	return v4, v4.Heads, weights == units.FP8 && (r.text("phase") != "decode" || !s.tiedScores(v4))
}

// blockTime returns what a simulation charges for a block on one GPU, without the norm before it.
func blockTime(b block.Block, tp int, s step, decode bool) units.Micros {
	split, gpu := block.Split{TP: tp, DCP: 1}, s.on.gpu.WithDefaults()
	d := &block.Device{
		Device: s.on.device(nil), Split: split, Spans: b.Footprint(split).Spans,
		Fabric: collective.New(gpu, s.on.engine, nil, collective.Scale{}),
	}
	k, batch := b.Kernels(d), block.Batch{Decodes: s.batch, Width: 1}
	own := k.ByTokens(s.tokens())
	us := own.Work() + d.Elementwise(asFitted).Chain(k.SmallKernels-1, k.SmallBytes*float64(s.tokens()))
	if !decode {
		for range s.batch {
			batch.AddChunk(d.Spans, s.past, s.fresh)
		}
		return us + k.Prefill(&batch)
	}
	batch.Context = int64(s.batch * s.context())
	for i, span := range d.Spans {
		batch.Local[i].Context = int64(s.batch * min(s.context(), span.Limit))
	}
	work, _ := k.Decode(&batch)
	return us + work
}

// The blocks that a simulation adds up take as long as the measured ones, so nothing is counted twice.
func TestBlocksMatchMeasuredModules(t *testing.T) {
	errs := map[string][]float64{}
	for _, name := range []string{"compressed_attention_module", "block_sparse_attention_module"} {
		table, err := openTable(filepath.Join(measuredDir(t)+"-operators", name+".csv.gz"))
		if err != nil {
			t.Fatal(err)
		}
		r := &row{measurements: newMeasurements(), table: table, columns: map[string]int{}}
		for table.Next() && r.begin() {
			s, group := readStep(r), name+" "+r.text("phase")
			if s.past >= 131071 {
				group += " from 128k tokens"
			} else if table.Line()%20 != 0 {
				continue
			}
			if b, heads, ok := measuredBlock(r, s); ok {
				us := blockTime(b, heads/r.size("q_heads"), s, r.text("phase") == "decode")
				errs[group] = append(errs[group], float64(us)/r.latencyUS-1)
			}
		}
		table.Close()
	}
	if len(errs) != 8 {
		t.Errorf("%d groups of rows, want 8", len(errs))
	}
	for _, group := range slices.Sorted(maps.Keys(errs)) {
		e := summarize(errs[group])
		t.Logf("%s: %d rows, %.1f", group, len(errs[group]), *e)
		if e.MedianPct > 12 {
			t.Errorf("%s has a median error over 12%%", group)
		}
	}
}
