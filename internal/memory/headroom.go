package memory

import (
	"cmp"

	"moesim/engine"
	"moesim/internal/collective"
	"moesim/internal/layout"
	"moesim/units"
)

// A Duty is what a server is launched to do. The zero value does both phases.
type Duty struct {
	PrefillOnly, DecodeOnly bool
	GivenRequests           int // the limit for each DP rank, or 0 if it is left to the engine
}

// staticHeadroom is what SGLang leaves outside its fraction when none is given. The figures are those of its server_args.py.
func staticHeadroom(plan *layout.Plan, p *engine.Profile, duty Duty) units.Bytes {
	const leastTokens = 2048
	width := 1 + p.DraftTokens
	graph, tokens := p.MaxGraphTokens/width, p.MaxBatchedTokens*plan.DP
	switch {
	case duty.DecodeOnly:
		tokens = cmp.Or(duty.GivenRequests*plan.DP, graph) * width
	case duty.PrefillOnly:
		graph = 0
	}
	mib := 512 + 1.5*float64(max(tokens, leastTokens)) + float64(128*plan.ReplicaGPUs()+2*graph)
	switch {
	case plan.DP > 1 && graph > 300:
		mib += 4.5 * float64(graph*plan.DP)
	case plan.DP > 1:
		mib += 3 * float64(graph*plan.DP)
	}
	allToAll := plan.AllToAll != collective.AllGather
	if allToAll {
		mib += 2048
	}
	if plan.Model.Latent() && p.PromptGraphTokens(plan) > 0 && !duty.DecodeOnly {
		mib += 1536
		if allToAll {
			mib += 1024
		}
	}
	headroom := units.Bytes(mib) * units.MiB
	if plan.GPU.HBM > 60*units.GiB {
		headroom = max(headroom, 10*units.GiB)
	}
	return min(headroom, plan.GPU.HBM)
}
