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

// Kernels implements [Block].
func (a KDA) Kernels(d *Device) Kernels {
	const (
		gates = 6  // three splits, the decay and write gates, and the gated norm
		scan  = 12 // the convolution, and each stage of the chunked scan
	)
	return d.recurrent(a.Footprint(d.Split), gates, scan, d.KDA(shard(a.ValueHeads, d.TP), a.KeyDim, d.DecodeScale))
}
