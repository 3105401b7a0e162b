package sim

import (
	"fmt"

	"moesim/engine"
	"moesim/model"
)

const (
	// roomyFraction leaves SGLang a fifth of HBM for its activations and graphs, where its own formula would leave it most.
	roomyFraction = 0.8
	// leastRoomyTokens is the smallest token budget that is tried in place of a default.
	leastRoomyTokens = 256
)

// withRoom fits a side as its operator would have to. Engines' defaults set aside memory for every
// DP rank's full step, which in a wide layout leaves no KV cache. If changing a setting that was
// left open mends that, the fitting has the change, and the warning names it.
func (s *Side) withRoom(m *model.Model) (f *Fitting, warning string, err error) {
	f, err = s.Fit(m)
	if err != nil || f.Budget.Fits(1) || f.Plan.DP == 1 {
		return f, "", err
	}
	const format = "the engine would not start with its default %[1]s, which leaves no KV cache, so this run has engine.%[1]s = %[2]v"
	trial := *s
	if s.Engine.MemoryAccounting == engine.StaticMemory && s.Engine.MemoryFraction == 0 {
		trial.Engine.MemoryFraction = roomyFraction
		roomy, err := trial.Fit(m)
		if err == nil && roomy.Budget.Fits(1) {
			return roomy, fmt.Sprintf(format, "memory_fraction", roomyFraction), nil
		}
	}
	least := max(leastRoomyTokens, s.Engine.DecodeTokens())
	for tokens := f.Profile.MaxBatchedTokens / 2; s.Engine.MaxBatchedTokens == 0 && tokens >= least; tokens /= 2 {
		trial.Engine.MaxBatchedTokens = tokens
		roomy, err := trial.Fit(m)
		if err == nil && roomy.Budget.KV >= roomy.Budget.Runtime {
			return roomy, fmt.Sprintf(format, "max_batched_tokens", tokens), nil
		}
	}
	return f, "", nil
}
