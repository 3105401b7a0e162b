package memory

import (
	"moesim/internal/block"
	"moesim/internal/collective"
	"moesim/internal/layout"
	"moesim/units"
)

// LowLatencyBuffers returns what DeepEP's low-latency mode sets aside on each GPU, if a plan uses it,
// to send so many tokens in a call. Each buffer has room for all of them in every slot (DeepEP csrc/legacy/config.hpp).
func LowLatencyBuffers(plan *layout.Plan, tokens int) units.Bytes {
	if plan.AllToAll != collective.DeepEPLL && plan.AllToAll != layout.DeepEP {
		return 0
	}
	const buffers = 4 // one to send and one to receive, for each of two calls in flight
	return units.Bytes(buffers*plan.Slots*block.ActivationBytes*plan.DispatchWidth()) * units.Bytes(tokens)
}
