package kernelfit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"moesim/input"
	"moesim/internal/collective"
	"moesim/internal/kernel"
)

func write(t testing.TB, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

const gemmHeader = "gpu,engine,dtype,m,n,k,latency_us\n"

// syntheticGEMMs follows a plain roofline on an H100: 4 us, 80% of the bandwidth
// and 60% of the FLOP rate. Every eleventh row is a spike.
func syntheticGEMMs() string {
	var text strings.Builder
	text.WriteString(gemmHeader)
	for i := range 150 {
		m, n, k := float64(int(64)<<(i%10)), float64(int(512)<<(i/10%5)), float64(int(1024)<<(i/50))
		us := 4 + math.Hypot(2*(n*k+m*k+m*n)/(3.35e6*0.8), 2*m*n*k/(989e6*0.6))
		if i%11 == 0 {
			us *= 5
		}
		fmt.Fprintf(&text, "h100_sxm,vllm,bf16,%g,%g,%g,%.4g\n", m, n, k, us)
	}
	return text.String()
}

// syntheticGathers takes 6 us in a graph, and reaches 70% of an H100's links.
func syntheticGathers() string {
	var text strings.Builder
	text.WriteString("gpu,engine,op,timing,gpus,bytes,latency_us\n")
	for i := range 60 {
		n, bytes := 2<<(i%3), 1024<<(i/3)
		fmt.Fprintf(&text, "h100,nccl,all_gather,eager,%d,%d,%g\n", n, bytes, 6+eagerLaunchUS+float64(bytes/n*(n-1))/(450e3*0.7))
	}
	return text.String()
}

func TestFitRecoversKnownCoefficientsAndShipsThem(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "a.csv", syntheticGEMMs())
	write(t, dir, "b.csv", syntheticGathers())
	notes := write(t, dir, "notes.csv", "gpu,comment\nh100,fine\n")
	if !IsTable(dir) || IsTable(notes) {
		t.Error("IsTable is wrong about the folder or the notes")
	}
	var progress string
	r, err := Fit(t.Context(), []string{dir}, func(done, total int) { progress += fmt.Sprintf("%d/%d ", done, total) })
	if err != nil || progress != "1/2 2/2 " {
		t.Fatalf("got %v after progress %q", err, progress)
	}
	gemm, gather := r.Kernels.Find(kernel.GEMMFormula, "hopper", "vllm", "bf16"), r.Collectives.Find(collective.AllGatherFormula, "hopper", "vllm", "")
	for name, pair := range map[string][2]float64{
		"floor": {gemm[0], 4}, "memory": {gemm[1], 0.8}, "compute": {gemm[2], 0.6}, "gather floor": {gather[0], 6}, "link": {max(gather[2], gather[4]), 0.7},
	} {
		if math.Abs(pair[0]/pair[1]-1) > 0.1 {
			t.Errorf("%s = %v, want %v", name, pair[0], pair[1])
		}
	}
	for _, a := range r.Sets {
		if a.HeldOut == nil || a.HeldOut.MedianPct > 3 {
			t.Errorf("%s: held-out error is %+v", a.Name, a.HeldOut)
		}
	}

	if err := r.WriteShipped(dir); !input.IsProblem(err) {
		t.Errorf("shipping outside a checkout gave %v", err)
	}
	shipped := write(t, dir, "internal/kernel/shipped.toml", "")
	write(t, dir, "internal/collective/shipped.toml", "")
	if err := r.WriteShipped(dir); err != nil {
		t.Fatal(err)
	}
	text, _ := os.ReadFile(shipped)
	for key, from := range map[string]*kernel.Table{"gemm hopper vllm bf16": r.Kernels, "gemm ada vllm bf16": kernel.Shipped()} {
		if line := fmt.Sprintf("\n%q = %q\n", key, from.Sets[key]); !strings.Contains(string(text), line) {
			t.Errorf("the shipped file lacks %s", line)
		}
	}
}

// tables has a header and rows for each kind, with # for a growing size, and the sets that they make.
var tables = []struct{ header, rows, sets string }{
	{"kernel " + expertColumns, "fused_moe fp8_block 4096 2048 8 64 1 8 # 8 # 512", "experts hopper sglang fp8,experts hopper sglang fp8 triton"},
	{"phase " + expertColumns, "decode fp8_block 4096 1024 8 64 1 8 # 7.5 # 512", "masked-experts hopper sglang"},
	{"kv_dtype q_heads kv_heads head_dim window_tokens batch kv_tokens", "fp8 32 8 128 0 4 #", "decode-attention hopper sglang fp8"},
	{"kv_dtype q_heads kv_heads head_dim window_tokens batch seq_tokens", "bf16 32 8 64 128 4 #", "prefill-attention hopper sglang bf16"},
	{"kv_dtype q_heads batch kv_tokens", "bf16 16 4 #", "latent-decode hopper sglang bf16"},
	{"kv_dtype q_heads qk_dim v_dim batch seq_tokens", "bf16 16 192 128 1 #;fp8 16 576 512 1 #", "latent-prefill hopper sglang bf16"},
	{
		"kernel phase k_heads v_heads head_k_dim head_v_dim batch seq_tokens",
		"conv1d decode 4 8 128 128 # 1;delta_rule decode 4 8 128 128 # 1;conv1d prefill 4 8 128 128 1 #", "linear-decode hopper sglang",
	},
	{
		"phase model skip_indexer weight_dtype kv_dtype q_heads batch new_tokens past_tokens",
		"decode GLM-5 0 bf16 bf16 8 1 1 #;decode GLM-5 1 bf16 bf16 8 1 1 #;prefill GLM-5 0 bf16 bf16 8 1 4096 #;prefill GLM-5 1 bf16 bf16 8 1 4096 #",
		"indexer-decode hopper sglang,indexer-prefill hopper sglang,sparse-prefill hopper sglang bf16",
	},
	{
		"phase model compress_ratio weight_dtype kv_dtype q_heads batch new_tokens past_tokens",
		"decode DeepSeek-V4-Pro 4 fp8_block fp8 16 1 1 #;prefill DeepSeek-V4-Flash 128 fp8_block fp8 8 1 # 0",
		"compressed-decode hopper sglang,compressed-prefill hopper sglang",
	},
	{
		"phase timing weight_dtype kv_dtype q_heads kv_heads batch new_tokens past_tokens",
		"decode graph bf16 fp8 16 1 1 1 #;prefill eager bf16 fp8 16 1 1 # 0;prefill eager bf16 bf16 16 1 1 8192 #",
		"block-sparse-decode hopper sglang fp8,block-sparse-prefill hopper sglang bf16",
	},
	{
		"op model compress_ratio scores batch new_tokens past_tokens",
		"top_k DeepSeek-V4-Pro 4 top_last 1 # 8192;index_scores DeepSeek-V4-Pro 4 none 1 # 8192", "top-k hopper sglang",
	},
	{
		"kernel phase heads head_dim batch seq_tokens",
		"kda_fused_decode decode 12 128 # 1;conv1d verify 12 128 # 4;rule verify 12 128 # 4;chunk_kda prefill 12 128 1 #",
		"kda-decode hopper sglang,linear-verify hopper sglang,kda-prefill hopper sglang",
	},
	{
		"kernel phase heads head_dim state_dim groups batch seq_tokens",
		"conv1d prefill 64 64 128 8 1 #;scan prefill 64 64 128 8 1 #", "convolution hopper sglang,mamba-prefill hopper sglang",
	},
	{"op hidden streams tokens", "pre 4096 4 #;post 4096 4 #", "hyper-connection hopper sglang"},
	{"kernel gated " + expertColumns, "fused_moe 0 bf16 4096 2048 8 64 1 8 # 8 # 512", "ungated-experts hopper sglang bf16"},
	{
		"kernel phase dtype gpus hidden top_k experts sms tokens_per_gpu notify_us",
		"deepep_normal dispatch fp8_block 16 4096 8 128 20 # 30;deepep_low_latency combine bf16 8 4096 8 128 0 # 0",
		"combine hopper sglang deepep-ll,dispatch hopper sglang deepep-ht network",
	},
}

func tableText(header, rows string) string {
	var text strings.Builder
	text.WriteString("gpu engine latency_us " + header + "\n")
	for i := 1; i <= MinRows; i++ {
		for row := range strings.SplitSeq(rows, ";") {
			fmt.Fprintf(&text, "h200 sglang %d %s\n", 50+i, strings.ReplaceAll(row, "#", fmt.Sprint(16*i)))
		}
	}
	return strings.ReplaceAll(text.String(), " ", ",")
}

func TestEachKindOfTableMakesItsSets(t *testing.T) {
	for _, c := range tables {
		r, err := Fit(t.Context(), []string{write(t, t.TempDir(), "t.csv", tableText(c.header, c.rows))}, nil)
		if err != nil {
			t.Errorf("%s: %v", c.sets, err)
			continue
		}
		got := map[string]string{}
		maps.Copy(got, r.Kernels.Sets)
		maps.Copy(got, r.Collectives.Sets)
		for want := range strings.SplitSeq(c.sets, ",") {
			if got[want] == "" {
				t.Errorf("no set %q", want)
			}
			delete(got, want)
		}
		if len(got) > 0 {
			t.Errorf("unexpected sets %v", got)
		}
	}
}

func TestCounts(t *testing.T) {
	for tokens := range 9 {
		var want float64
		for query := 1; query <= tokens; query++ {
			want += float64(min(query, 5))
		}
		if got := causalPairs(tokens, 5); got != want {
			t.Errorf("%d tokens in a window of 5 make %v pairs, want %v", tokens, got, want)
		}
	}
	// Of the six pairs among four experts in two parts, two stay in one part.
	if got := distinctParts(2, 4, 2); math.Abs(got-10.0/6) > 1e-12 {
		t.Errorf("two choices reach %v parts, want 10/6", got)
	}
}

var badTables = map[string]string{
	"a,b\n1,2\n": "not a table of kernel times",
	gemmHeader:   "none of the 0",
	gemmHeader + "h100,vllm,bf16,1,512,512,4\n":    "at least 20",
	gemmHeader + "h10o,vllm,bf16,1,512,512,4\n":    `did you mean "h100"`,
	gemmHeader + "h100,vllm,bf16,1,512,512,0\n":    "above zero",
	gemmHeader + "h100,vllm,bf16,1,512,512,NaN\n":  "t.csv:2",
	gemmHeader + "h100,vllm,bf16,-1,512,512,4\n":   "is not from 0",
	gemmHeader + "h100,vllm,bf16,1.25,512,512,4\n": "whole number",
}

func TestBadTablesAreProblems(t *testing.T) {
	for text, want := range badTables {
		_, err := Fit(t.Context(), []string{write(t, t.TempDir(), "t.csv", text)}, nil)
		if !input.IsProblem(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
	for _, path := range []string{t.TempDir(), filepath.Join(t.TempDir(), "absent.csv")} {
		if _, err := Fit(t.Context(), []string{path}, nil); !input.IsProblem(err) {
			t.Errorf("%s: got %v", path, err)
		}
	}
}

func TestFitStopsWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Fit(ctx, []string{write(t, t.TempDir(), "t.csv", syntheticGEMMs())}, nil); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func FuzzFit(f *testing.F) {
	for text := range badTables {
		f.Add(text)
	}
	for _, c := range tables {
		f.Add(tableText(c.header, c.rows))
	}
	f.Fuzz(func(t *testing.T, text string) {
		r, err := Fit(t.Context(), []string{write(t, t.TempDir(), "t.csv", text)}, nil)
		if err != nil {
			if !input.IsProblem(err) {
				t.Fatal(err)
			}
			return
		}
		for _, a := range r.Sets {
			if math.IsNaN(a.Fitted.P90Pct) || math.IsInf(a.Fitted.P90Pct, 0) {
				t.Errorf("%+v", a)
			}
		}
	})
}
