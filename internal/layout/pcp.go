package layout

import (
	"moesim/input"
	"moesim/internal/block"
)

// divideContext gives the plan's layers the blocks of prefill context parallelism, if it has that.
func (p *Plan) divideContext() *input.Problem {
	const key = "layout.pcp"
	switch {
	case p.PCP <= 1:
		return nil
	case p.TP%p.PCP != 0:
		return input.Problemf(key, "pcp takes its ranks from tp, and %d does not divide %d", p.PCP, p.TP).
			Try("use a layout like tp%dxpcp%[1]d", max(p.TP, p.PCP))
	case p.DCP > 1:
		return input.Problemf(key, "its ranks each keep the whole KV cache, which dcp would divide").Try("remove one of them")
	case p.Model.CountsOnly():
		return input.Problemf(key, "it needs the model's sizes, and not only its parameter counts")
	}
	layers := make([]block.Layer, len(p.Stack.Layers))
	for i, layer := range p.Stack.Layers {
		layers[i] = layer.InContextParallel(p.PCP)
	}
	p.Stack.Layers = layers
	return nil
}
