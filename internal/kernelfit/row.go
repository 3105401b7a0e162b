package kernelfit

import (
	"fmt"
	"slices"
	"strings"

	"moesim/internal/fitted"
	"moesim/internal/kernel"
	"moesim/internal/spelling"
	"moesim/internal/textfile"
	"moesim/topology"
	"moesim/units"
)

// Limits on a table's cells.
const (
	MaxSize   = 1 << 24 // of a dimension or count
	MaxAmount = 1e12    // of bytes, rows or microseconds
)

var engines = fitted.Engines()

// A row reads the current line of a table. It keeps the first fault, and yields
// harmless values after one, so that readers need not check each cell.
type row struct {
	*measurements
	table   *textfile.Table
	columns map[string]int
	err     error

	on        target
	latencyUS float64
}

// A target is the GPU and engine that a row was measured on.
type target struct {
	gpu    *topology.GPU
	engine string
}

func (t target) device(table *kernel.Table) kernel.Device {
	return kernel.Device{GPU: *t.gpu, Engine: t.engine, Table: table}
}

// begin reads the columns that all tables have. It returns false for a faulty
// row, and for one whose engine is not simulated.
func (r *row) begin() bool {
	engine := slices.Index(engines, r.text("engine"))
	if engine < 0 {
		return false
	}
	r.on = target{r.gpu(), engines[engine]}
	if r.latencyUS = r.amount("latency_us"); r.latencyUS == 0 {
		r.fail("latency_us", "must be above zero")
	}
	return r.err == nil
}

// gpu returns the row's preset, which tables may spell "h100_sxm".
func (r *row) gpu() *topology.GPU {
	cell := r.text("gpu")
	if g, ok := r.gpus[cell]; ok {
		return g
	}
	name := strings.TrimSuffix(strings.ReplaceAll(cell, "_", "-"), "-sxm")
	g, ok := topology.Preset(name)
	if !ok {
		r.err = r.table.BadCell(r.column("gpu"), "is not a GPU preset").Try("%s", spelling.Suggest(name, topology.Presets()))
	}
	r.gpus[cell] = &g
	return &g
}

func (r *row) column(name string) int {
	i, ok := r.columns[name]
	if !ok {
		i = r.table.Column(textfile.Normalize(name))
		r.columns[name] = i
	}
	return i
}

func (r *row) fail(column, fault string) {
	if r.err == nil {
		r.err = r.table.BadCell(r.column(column), fault)
	}
}

// text returns a cell in lower case, or "" if the table has no such column.
func (r *row) text(column string) string { return strings.ToLower(r.table.Text(r.column(column))) }

// amount returns a number that is not negative.
func (r *row) amount(column string) float64 {
	x, err := r.table.Float(r.column(column))
	if err == nil && x >= 0 && x <= MaxAmount {
		return x
	}
	if r.err == nil {
		r.err = err
	}
	r.fail(column, fmt.Sprintf("is not from 0 to %g", float64(MaxAmount)))
	return 1
}

// count returns a whole number that is not negative.
func (r *row) count(column string) int {
	x := r.amount(column)
	if x > MaxSize || x != float64(int(x)) {
		r.fail(column, fmt.Sprintf("is not a whole number up to %d", MaxSize))
		return 1
	}
	return int(x)
}

// size returns a whole number above zero.
func (r *row) size(column string) int {
	n := r.count(column)
	if n == 0 {
		r.fail(column, "must be above zero")
	}
	return max(n, 1)
}

// weightFormats maps the tables' names to formats. Their "fp8" has no blocks.
var weightFormats = map[string]units.Precision{
	"bf16": units.BF16, "fp16": units.BF16, "fp8": units.FP8Tensor, "fp8_block": units.FP8, "nvfp4": units.NVFP4,
	"int4_wo": units.INT4, "mxfp4": units.MXFP4, "w4a16_mxfp4": units.MXFP4, "w4a8_mxfp4_mxfp8": units.MXFP4,
}

// weights returns the format in a column, unless it is not simulated, or is
// simulated in other arithmetic on this GPU than it was timed in.
func (r *row) weights(column string) (units.Precision, bool) {
	name := r.text(column)
	p, ok := weightFormats[name]
	gpu := r.on.gpu
	timedIn16Bits := p == units.BF16 || p == units.INT4 || name == "w4a16_mxfp4"
	timedIn4Bits := p == units.NVFP4 || name == "mxfp4"
	return p, ok && timedIn16Bits == (gpu.Peak(p) == gpu.BF16) && timedIn4Bits == (gpu.Peak(p) == gpu.FP4)
}

// cache returns the KV cache's format.
func (r *row) cache() units.Precision {
	p, ok := weightFormats[r.text("kv_dtype")]
	switch {
	case !ok || p.Bits() < 8:
		r.fail("kv_dtype", "is not bf16 or fp8")
	case p.Bits() == 8:
		return units.FP8
	}
	return units.BF16
}

// add files a sample of the row's time under its set.
func (r *row) add(f *fitted.Formula, variant string, s sample) {
	key := fitted.Key{Formula: f, Generation: r.on.gpu.Generation, Engine: r.on.engine, Variant: variant}
	if r.sets[key] == nil {
		r.sets[key] = &set{key: key}
	}
	s.measuredUS = r.latencyUS
	r.sets[key].samples = append(r.sets[key].samples, &s)
}

// A half is one of two rows that make a sample together.
type half struct {
	pair  any // comparable, and the same for both
	first bool
}

// meet returns the times of a pair's first and second row once it has seen both, in any order.
func (r *row) meet(pair any, first bool) (firstUS, secondUS float64, ok bool) {
	r.halves[half{pair, first}] = r.latencyUS
	firstUS, secondUS = r.halves[half{pair, true}], r.halves[half{pair, false}]
	if firstUS == 0 || secondUS == 0 {
		return 0, 0, false
	}
	delete(r.halves, half{pair, true})
	delete(r.halves, half{pair, false})
	return firstUS, secondUS, true
}
