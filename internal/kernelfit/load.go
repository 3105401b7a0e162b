package kernelfit

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"moesim/input"
	"moesim/internal/fitted"
	"moesim/internal/textfile"
	"moesim/topology"
)

// MaxRows limits the measurements of one fit.
const MaxRows = 10_000_000

// A kind of table is known by its columns, beside gpu, engine and latency_us.
type kind struct {
	columns string
	read    func(*row)
}

// kinds lists a table before any whose columns are a subset of its own.
var kinds = []kind{
	{"dtype m n k", readGEMM},
	{"phase " + expertColumns, readMaskedExperts},
	{"kernel " + expertColumns, readExperts},
	{"kv_dtype q_heads kv_heads head_dim window_tokens batch kv_tokens", readDecodeAttention},
	{"kv_dtype q_heads kv_heads head_dim window_tokens batch seq_tokens", readPrefillAttention},
	{"kv_dtype q_heads batch kv_tokens", readLatentDecode},
	{"kv_dtype q_heads qk_dim v_dim batch seq_tokens", readLatentPrefill},
	{"kernel phase k_heads v_heads head_k_dim head_v_dim batch seq_tokens", readLinearAttention},
	{"phase model skip_indexer weight_dtype kv_dtype q_heads batch new_tokens past_tokens", readSparseBlock},
	{"phase model compress_ratio weight_dtype kv_dtype q_heads batch new_tokens past_tokens", readCompressedBlock},
	{"phase timing weight_dtype kv_dtype q_heads kv_heads batch new_tokens past_tokens", readBlockSparseBlock},
	{"op model compress_ratio scores batch new_tokens past_tokens", readIndexerPart},
	{"kernel phase heads head_dim state_dim groups batch seq_tokens", readMamba},
	{"kernel phase heads head_dim batch seq_tokens", readKDA},
	{"op hidden streams tokens", readHyperConnection},
	{"op timing gpus bytes", readCollective},
	{"kernel phase dtype gpus hidden top_k experts sms tokens_per_gpu notify_us", readExchange},
}

// kindOf returns the kind of table with this normalised header, or nil.
func kindOf(header []string) *kind {
	for i, k := range kinds {
		missing := func(column string) bool { return !slices.Contains(header, textfile.Normalize(column)) }
		if !slices.ContainsFunc(strings.Fields("gpu engine latency_us "+k.columns), missing) {
			return &kinds[i]
		}
	}
	return nil
}

func openTable(path string) (*textfile.Table, error) {
	t, err := textfile.OpenTable(path, func(header []string) bool { return kindOf(header) != nil })
	if errors.Is(err, textfile.ErrNoHeader) {
		return nil, input.Problemf("", "is not a table of kernel times").At(path, 0).
			Try("it needs gpu, engine, latency_us and one kernel's shape columns, as docs/kernels.md lists them")
	}
	return t, err
}

// IsTable reports whether path is a table of kernel times, or a folder that holds one.
func IsTable(path string) bool {
	if isFolder(path) {
		return len(tablesIn(path)) > 0
	}
	t, err := openTable(path)
	if err != nil {
		return false
	}
	t.Close()
	return true
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// tablesIn returns the kernel tables directly in a folder, sorted by name.
func tablesIn(folder string) []string {
	entries, _ := os.ReadDir(folder) // an unreadable folder has no tables
	var paths []string
	for _, e := range entries {
		path := filepath.Join(folder, e.Name())
		ext := filepath.Ext(strings.TrimSuffix(strings.ToLower(e.Name()), ".gz"))
		if !e.IsDir() && (ext == ".csv" || ext == ".tsv") && IsTable(path) {
			paths = append(paths, path)
		}
	}
	return paths
}

// measurements are the samples of all tables, by set.
type measurements struct {
	rows   int
	sets   map[fitted.Key]*set
	gpus   map[string]*topology.GPU
	halves map[half]float64 // times that wait for their partner
}

func newMeasurements() *measurements {
	return &measurements{sets: map[fitted.Key]*set{}, gpus: map[string]*topology.GPU{}, halves: map[half]float64{}}
}

func load(ctx context.Context, paths []string) (*measurements, error) {
	m := newMeasurements()
	var errs []error
	for _, path := range paths {
		files := []string{path}
		if isFolder(path) {
			files = tablesIn(path)
			if len(files) == 0 {
				errs = append(errs, input.Problemf("", "holds no table of kernel times").At(path, 0).
					Try("docs/kernels.md lists the columns of each"))
			}
		}
		for _, file := range files {
			errs = append(errs, m.read(ctx, file))
			if err := ctx.Err(); err != nil {
				return nil, err
			}
		}
	}
	return m, errors.Join(errs...)
}

func (m *measurements) read(ctx context.Context, path string) error {
	t, err := openTable(path)
	if err != nil {
		return err
	}
	defer t.Close()
	k, r := kindOf(t.Header()), &row{measurements: m, table: t, columns: map[string]int{}}
	for t.Next() && ctx.Err() == nil {
		if m.rows++; m.rows > MaxRows {
			return input.Problemf("", "the tables have over %d rows", MaxRows).At(path, t.Line()).Try("keep a sample of them")
		}
		if r.begin() {
			k.read(r)
		}
		if r.err != nil {
			return r.err
		}
	}
	return t.Err()
}

// fittable returns the sets with enough samples, sorted by name.
func (m *measurements) fittable() []*set {
	sets := slices.SortedFunc(maps.Values(m.sets), func(a, b *set) int { return strings.Compare(a.key.String(), b.key.String()) })
	for _, s := range sets {
		if slices.ContainsFunc(s.samples, func(x *sample) bool { return !x.standby }) {
			s.samples = slices.DeleteFunc(s.samples, func(x *sample) bool { return x.standby })
		}
	}
	return slices.DeleteFunc(sets, func(s *set) bool { return len(s.samples) < MinRows })
}
