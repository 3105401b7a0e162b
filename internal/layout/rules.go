package layout

import (
	"moesim/input"
	"moesim/internal/block"
	"moesim/internal/collective"
	"moesim/model"
	"moesim/topology"
	"moesim/units"
)

const (
	maxSpareExperts = 4 // spare slots, as a multiple of the experts
)

// check returns the first rule that the plan breaks.
func (p *Plan) check() *input.Problem {
	for _, rule := range []func() *input.Problem{
		p.checkDWDP, p.checkFFN, p.checkExperts, p.checkBlocks, p.checkDrafter, p.checkBackend, p.checkSingleBatchOverlap,
	} {
		if problem := rule(); problem != nil {
			return problem
		}
	}
	return nil
}

func (p *Plan) checkSize() *input.Problem {
	switch {
	case float64(p.TP)*float64(p.DP)*float64(p.PP) > MaxReplicaGPUs:
		return input.Problemf("layout.dp", "tp x dp x pp is above the limit of %d GPUs in a replica", MaxReplicaGPUs).
			Try("use more replicas")
	case p.FFN > MaxReplicaGPUs-p.AttentionRanks():
		return input.Problemf("layout.ffn", "with its FFN GPUs a replica is above the limit of %d GPUs", MaxReplicaGPUs).
			Try("use more replicas")
	case p.Replicas > MaxGPUs/p.ReplicaGPUs():
		return input.Problemf("layout.replicas", "%d replicas are above the limit of %d GPUs", p.Replicas, MaxGPUs)
	case p.PP > max(p.Model.Layers, 1):
		return input.Problemf("layout.pp", "%d stages need as many layers, and the model has %d", p.PP, p.Model.Layers)
	case p.Offload > 0 && p.GPU.HostBandwidth == 0:
		return input.Problemf("layout.offload", "offloading needs the host link's speed").
			Try(`set cluster.host_bandwidth, like "50 GB/s"`)
	}
	return nil
}

func (p *Plan) checkExperts() *input.Problem {
	experts := p.Model.Experts
	switch {
	case experts == 0 && p.EP > 1:
		return input.Problemf("layout.ep", "a dense model has no experts to spread").
			Try("use tp or replicas")
	case experts == 0 && p.DP > 1:
		return input.Problemf("layout.dp", "the DP ranks of a dense model share nothing").
			Try("use replicas, like %dxtp%d", p.DP*p.Replicas, p.TP)
	case p.ExpertRanks()%p.EP != 0:
		return input.Problemf("layout.ep", "ep must divide tp x dp, and %d does not divide %d", p.EP, p.Ranks())
	case p.Slots > (1+maxSpareExperts)*experts:
		return input.Problemf("balance.redundant_experts", "%d is above the limit of %d times the model's %d experts",
			p.Slots-experts, maxSpareExperts, experts)
	case experts > 0 && p.EP > p.Slots:
		return input.Problemf("layout.ep", "ep (%d) is above the %d experts", p.EP, p.Slots).
			Try("slice them, like +ep%d, or add balance.redundant_experts", p.Slots)
	}
	return nil
}

// checkBlocks applies each block's own rules. It needs an ep that passes checkExperts.
func (p *Plan) checkBlocks() *input.Problem { return p.checkLayers(p.Stack.Layers) }

func (p *Plan) checkDrafter() *input.Problem {
	if p.Drafter == nil {
		return nil
	}
	problem := p.checkLayers(p.Drafter.Layers)
	if problem != nil {
		problem.Msg = "in the draft model, " + problem.Msg
	}
	return problem
}

func (p *Plan) checkLayers(layers []block.Layer) *input.Problem {
	for _, g := range block.Groups(layers...) {
		if problem := g.Check(p.Split()); problem != nil {
			return problem
		}
	}
	return nil
}

func (p *Plan) checkBackend() *input.Problem {
	const key = "layout.all2all"
	traits := p.AllToAll.Traits(p.ExpertGroup)
	switch {
	case p.FFN > 0: // checkFFN has the rules
		return nil
	case p.AllToAll == collective.M2N:
		return input.Problemf(key, "m2n carries tokens to FFN GPUs, and %s has none", p.Layout).
			Try("remove the key, or use a layout like dp12+ffn4")
	case p.AllToAll == collective.AllGather && p.Overlap:
		return input.Problemf("layout.overlap", "two micro-batches need an all-to-all to hide").
			Try(`use a dp+ep layout with all2all = "deepep"`)
	case p.AllToAll == collective.AllGather:
		return nil
	case !p.WholeExperts():
		return input.Problemf(key, "%s needs dp above 1 and whole experts (ep = tp x dp), and %s has no all-to-all", p.AllToAll, p.Layout).
			Try(`use a dp+ep layout, or all2all = "allgather"`)
	case p.GPU.ScaleUp == topology.PCIe:
		return input.Problemf(key, "%s needs scale-up links, and %s has only PCIe", p.AllToAll, p.GPU.Name).
			Try(`use all2all = "allgather"`)
	case traits.Fused && p.Overlap:
		return input.Problemf("layout.overlap", "%s hides its transfers in its own kernel, and leaves no SMs for a second micro-batch", p.AllToAll).
			Try("remove the key")
	case traits.OneDomain && p.ExpertGroup.Domains > 1:
		return input.Problemf(key, "%s needs each expert group inside one scale-up domain of %d GPUs", p.AllToAll, p.GPU.Domain()).
			Try(`use all2all = "deepep"`)
	case p.AllToAll == collective.OneSided:
		return nil
	case p.AllToAll == collective.MoRI || p.AllToAll == collective.MegaMoE:
		return p.CheckEvenSlots(string(p.AllToAll))
	}
	return p.CheckEvenSlots("DeepEP")
}

func (p *Plan) checkSingleBatchOverlap() *input.Problem {
	const key = "layout.single_batch_overlap"
	switch {
	case !p.SingleBatchOverlap:
	case p.AllToAll != collective.DeepEPLL && p.AllToAll != DeepEP:
		return input.Problemf(key, "only DeepEP's low-latency combine can start before the experts end").
			Try(`use a dp+ep layout with all2all = "deepep-ll" or "deepep"`)
	case p.Overlap:
		return input.Problemf(key, "it is for a single batch, and overlap makes two").Try("remove one of them")
	}
	return nil
}

// CheckEvenSlots returns a problem unless every EP rank holds as many experts
// as the next, which the named feature needs.
func (p *Plan) CheckEvenSlots(feature string) *input.Problem {
	if p.Slots%p.EP == 0 {
		return nil
	}
	return input.Problemf("layout.ep", "with %s, ep must divide the experts and their spare slots, and %d does not divide %d",
		feature, p.EP, p.Slots).
		Try("set balance.redundant_experts = %d, with balance.eplb on", SpareSlots(p.Model, p.EP, p.Slots-p.Model.Experts))
}

// SpareSlots returns the fewest spare slots, from least up, that spread evenly over ep ranks.
func SpareSlots(m model.Model, ep, least int) int {
	return units.CeilDiv(m.Experts+least, ep)*ep - m.Experts
}
