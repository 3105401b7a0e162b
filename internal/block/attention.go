package block

import (
	"moesim/input"
	"moesim/internal/kernel"
	"moesim/units"
)

// checkHeads has vLLM's rules for dividing attention by its heads.
func checkHeads(heads, kvHeads int, s Split) *input.Problem {
	copies := max(1, s.TP/kvHeads)
	switch {
	case heads%s.TP != 0:
		return input.Problemf("layout.tp", "tp must divide the query heads, and %d does not divide %d", s.TP, heads).
			Try("lower tp, or spread attention with dp")
	case kvHeads%s.TP != 0 && s.TP%kvHeads != 0:
		return input.Problemf("layout.tp", "one of tp (%d) and the KV heads (%d) must divide the other", s.TP, kvHeads)
	case s.TP%s.DCP != 0 || s.DCP > copies:
		return input.Problemf("layout.dcp",
			"dcp must divide tp (%d) and be at most tp / KV heads (%d), the number of copies of the cache", s.TP, copies)
	}
	return nil
}

// aroundGEMMs returns the kernels of an attention sublayer, without Decode and Prefill,
// which time all that lies between its projections. launches counts their calls.
func (d *Device) aroundGEMMs(matrices []Matrix, launches int) Kernels {
	gemms := d.GEMMs(d.DenseScale, matrices...)
	return d.sublayer(gemms.calls()+launches, func(tokens int) (c Cost) {
		c.Attention, c.ComputeBound = gemms.Time(tokens)
		return c
	})
}

// projections is aroundGEMMs for a block whose Decode and Prefill time attention alone.
// The output projection is the last matrix.
func (d *Device) projections(matrices []Matrix, launches int) Kernels {
	k := d.aroundGEMMs(matrices, launches)
	// What the input projections give is read and written once more, to rotate, split or gate it.
	for _, w := range matrices[:len(matrices)-1] {
		k.SmallBytes += float64(2 * ActivationBytes * w.Out)
	}
	return k
}

// dcpHeads returns the query heads that one GPU decodes with: a DCP rank runs
// its whole group's queries against its part of the cache.
func (s Split) dcpHeads(heads int) int { return heads / s.TP * s.DCP }

// dcpKeys returns one DCP rank's part of some keys.
func (s Split) dcpKeys(k *Keys) float64 { return float64(k.Context) / float64(s.DCP) }

// decode returns a [Kernels.Decode] that attends to a batch's keys within a span, or to all for the zero span.
func (d *Device) decode(attend kernel.Decode, span Span, queryWidth int) func(*Batch) (work, links units.Micros) {
	exchange, local := d.dcpExchange(queryWidth), d.local(span)
	return func(b *Batch) (work, links units.Micros) {
		keys := &b.Keys
		if span.Limit > 0 {
			keys = &b.Local[local]
		}
		if d.DCP > 1 {
			links = exchange(b)
		}
		return attend.Time(b.Decodes, b.Width, d.dcpKeys(keys)), links
	}
}

// dcpExchange returns the time that a DCP group takes to gather queries of queryWidth values, and sum the outputs back.
func (d *Device) dcpExchange(queryWidth int) func(*Batch) units.Micros {
	group := d.GPU.Group(0, d.DCP, 1)
	return func(b *Batch) units.Micros {
		bytes := float64(b.Decodes*b.Width) * float64(ActivationBytes*queryWidth)
		return d.Fabric.AllGather(group, bytes) + d.Fabric.ReduceScatter(group, bytes)
	}
}
