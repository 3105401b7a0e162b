package layout

import (
	"cmp"
	"strings"

	"moesim/input"
	"moesim/internal/collective"
	"moesim/internal/spelling"
	"moesim/topology"
)

// The micro-batches of attention-FFN disaggregation.
const (
	usualMicroBatches = 2 // as in vLLM's plug-in
	// MaxMicroBatches is twice the four that fill attention, dispatch, experts and combine at once.
	MaxMicroBatches = 8
)

// FFNMicroBatches returns how many parts of a batch take turns on the attention and FFN GPUs.
func (l Layout) FFNMicroBatches() int { return cmp.Or(l.MicroBatches, usualMicroBatches) }

// ExpertsOn returns the kind of GPU that runs the routed experts in a cluster. It reports false for an unknown preset.
func (l Layout) ExpertsOn(cluster topology.GPU) (topology.GPU, bool) {
	if l.FFNGPU == "" || strings.EqualFold(l.FFNGPU, cluster.Name) {
		return cluster, true
	}
	gpu, ok := topology.Preset(l.FFNGPU)
	return gpu.WithDefaults(), ok
}

// MixesGPUs reports whether attention and the experts run on different kinds of GPU.
func (p *Plan) MixesGPUs() bool { return p.ExpertsGPU.Name != p.GPU.Name }

func (p *Plan) chooseExpertsGPU() *input.Problem {
	var known bool
	p.ExpertsGPU, known = p.ExpertsOn(p.GPU)
	if !known {
		return input.Problemf("layout.ffn_gpu", "unknown GPU %q", p.FFNGPU).
			Try("%s", spelling.Suggest(p.FFNGPU, topology.Presets()))
	}
	if p.MixesGPUs() { // no scale-up link joins two kinds
		p.ExpertGroup.Domains = p.GPU.Group(0, p.AttentionRanks(), 1).Domains + p.ExpertsGPU.Group(0, p.FFN, 1).Domains
	}
	return nil
}

// ExchangeGPU returns the GPU whose links tokens take to their experts: of two kinds, that with the slower network.
func (p *Plan) ExchangeGPU() topology.GPU {
	if p.ExpertsGPU.NICBandwidth < p.GPU.NICBandwidth {
		return p.ExpertsGPU
	}
	return p.GPU
}

// RemoteShare returns the part of an expert's tokens that cross the network. FFN GPUs
// are taken to have domains of their own, unless the whole replica is in one.
func (p *Plan) RemoteShare() float64 {
	if p.FFN > 0 && p.ExpertGroup.Domains > 1 {
		return 1
	}
	return 1 - 1/float64(p.ExpertGroup.Domains)
}

// MeanPriceAndPower returns the dollars an hour and the watts of the average GPU. Each is 0 if it is unknown for some.
func (p *Plan) MeanPriceAndPower() (price, watts float64) {
	mean := func(attention, experts float64) float64 {
		if min(attention, experts) == 0 {
			return 0
		}
		return attention + (experts-attention)*float64(p.FFN)/float64(p.Ranks())
	}
	return mean(p.GPU.PricePerHour, p.ExpertsGPU.PricePerHour), mean(p.GPU.PowerW, p.ExpertsGPU.PowerW)
}

func (p *Plan) checkFFN() *input.Problem {
	const key, addFFN = "layout.ffn", "use a layout like dp12+ffn4, or remove the key"
	switch {
	case p.FFN == 0 && p.FFNGPU != "":
		return input.Problemf("layout.ffn_gpu", "%s has no FFN GPUs", p.Layout).Try(addFFN)
	case p.FFN == 0 && p.MicroBatches > 0:
		return input.Problemf("layout.micro_batches", "%s has no FFN GPUs to take turns with", p.Layout).Try(addFFN)
	case p.FFN == 0:
	case p.Model.Experts == 0:
		return input.Problemf(key, "a dense model has no experts to set apart").Try("use tp or replicas")
	case p.Model.CountsOnly():
		return input.Problemf(key, "it needs the model's sizes, and not only its parameter counts")
	case p.FFN > p.Slots:
		return input.Problemf(key, "each FFN GPU holds whole experts, and there are only %d", p.Slots).
			Try("lower it, or add balance.redundant_experts")
	case p.EP != p.FFN:
		return input.Problemf("layout.ep", "each FFN GPU holds whole experts, so ep (%d) must be ffn (%d)", p.EP, p.FFN).Try("remove the key")
	case p.PP > 1:
		return input.Problemf("layout.pp", "FFN GPUs serve every layer, so there can be no stages").Try("use more attention or FFN GPUs")
	case p.AllToAll != collective.M2N:
		return input.Problemf("layout.all2all", "%s joins ranks that all hold experts, and tokens reach FFN GPUs by m2n", p.AllToAll).
			Try("remove the key")
	case p.Overlap:
		return input.Problemf("layout.overlap", "with FFN GPUs, layout.micro_batches divides the batch").Try("remove the key")
	case p.MicroBatches > MaxMicroBatches:
		return input.Problemf("layout.micro_batches", "%d is above the limit of %d", p.MicroBatches, MaxMicroBatches)
	}
	return nil
}
