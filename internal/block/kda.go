package block

// KDA is Kimi delta attention: Gated DeltaNet with a decay for each key channel.
type KDA struct {
	Recurrent
	GateRank int // of the output gate; 0 for a full matrix
}

// Footprint implements [Block]. The decay comes through a projection as narrow as
// one head. That and a low-rank gate's first matrix are whole on every GPU.
func (a KDA) Footprint(s Split) Footprint {
	keys, values, heads := a.widths(s)
	inputs := []Matrix{
		{a.Hidden, 2*keys + values + countIf(a.GateRank == 0, values) + heads + a.KeyDim + a.GateRank, a.Weights},
		{a.KeyDim, keys, a.Weights},
	}
	if a.GateRank > 0 {
		inputs = append(inputs, Matrix{a.GateRank, values, a.Weights})
	}
	return a.footprint(s, inputs...)
}

// Kernels implements [Block]. The rule's kernels apply the decay and write gates themselves.
func (a KDA) Kernels(d *Device) Kernels {
	const scan = 12 // the convolutions, and each stage of the chunked scan
	k := d.aroundGEMMs(a.Footprint(d.Split).Matrices, scan)
	a.addGatedNorm(&k, d.Split)
	return a.follow(d, k, d.KDA)
}
