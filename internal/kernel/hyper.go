package kernel

import (
	"moesim/internal/fitted"
	"moesim/units"
)

// HyperConnectionFormula lists the coefficients of [HyperConnection].
var HyperConnectionFormula = &fitted.Formula{Name: "hyper-connection", Variants: noVariants, Terms: []fitted.Term{
	fitted.Cost("floor", 8),
	fitted.Efficiency("memory", 0.8),
	fitted.Cost("sinkhorn", 6), // us of serial normalising, which large batches hide behind their traffic
}}

// A HyperConnection mixes the residual's streams around one sublayer: it finds
// the mixing weights and reduces the streams to one before it, and writes the
// result back after it. It includes its own small projection.
type HyperConnection struct{ floorUS, sinkhornUS, tokenUS float64 }

// HyperConnection returns the kernels for a residual of some streams.
func (d Device) HyperConnection(hidden, streams int, s Scale) HyperConnection {
	c, r := d.find(HyperConnectionFormula, ""), d.rates(units.BF16, s)
	floor, memory, sinkhorn := c[0], c[1], c[2]
	// The streams are read for the weights, read for the input, then read and written with the output.
	elements := hidden * (4*streams + 2)
	return HyperConnection{
		floorUS:    floor * r.Floor,
		sinkhornUS: sinkhorn * r.Floor,
		tokenUS:    2 * float64(elements) * r.byteUS / memory,
	}
}

// Time returns the time for some tokens.
//
//	floor + smax2(sinkhorn, tokens 2 hidden (4 streams + 2)/(BW memory))
func (k HyperConnection) Time(tokens int) units.Micros {
	if tokens <= 0 {
		return 0
	}
	return units.Micros(k.floorUS + smoothMax2(k.sinkhornUS, float64(tokens)*k.tokenUS))
}
