package kernel

import "moesim/units"

// A HyperConnection mixes the residual's streams around one sublayer: it finds
// the mixing weights and reduces the streams to one before it, and writes the
// result back after it. It includes its own small projection.
type HyperConnection struct{ floorUS, tokenUS float64 }

// HyperConnection returns the kernels for a residual of some streams.
func (d Device) HyperConnection(hidden, streams int, s Scale) HyperConnection {
	r := d.rates(units.BF16, s)
	return HyperConnection{floorUS: 12 * r.Floor, tokenUS: 2 * float64(hidden*(4*streams+2)) * r.byteUS / 0.7}
}

// Time returns the time for some tokens.
func (k HyperConnection) Time(tokens int) units.Micros {
	if tokens <= 0 {
		return 0
	}
	return units.Micros(k.floorUS + float64(tokens)*k.tokenUS)
}
