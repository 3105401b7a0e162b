package memory

import (
	"fmt"

	"moesim/engine"
	"moesim/internal/block"
	"moesim/internal/layout"
	"moesim/units"
)

// An FFNBudget is how the memory of a GPU that holds only experts is spent. It has no KV cache, so it may use it all.
type FFNBudget struct{ HBM, Weights, Runtime units.Bytes }

// newFFNBudget returns nil for a plan without FFN GPUs. Their peak comes when every DP rank has a full step.
func newFFNBudget(plan *layout.Plan, p *engine.Profile) *FFNBudget {
	if plan.FFN == 0 {
		return nil
	}
	rows := units.CeilDiv(p.MaxBatchedTokens*plan.DP*plan.Model.TopK, plan.FFN)
	row := 2*plan.DispatchWidth() + plan.Expert()[0].Out // an expert's input and output, and what lies between
	runtime := driverBytes + collectiveBytes + graphBytes + units.Bytes(block.ActivationBytes*rows*row)
	return &FFNBudget{HBM: plan.ExpertsGPU.HBM, Weights: plan.Fullest().FFNWeights, Runtime: runtime}
}

func (b *FFNBudget) fits() bool { return b == nil || b.Weights+b.Runtime <= b.HBM }

// sum continues [Budget.Sum].
func (b *FFNBudget) sum() string {
	if b == nil {
		return ""
	}
	return fmt.Sprintf("; on an FFN GPU, experts %.2f + runtime %.2f = %.2f GiB, of %.2f GiB",
		b.Weights.GiB(), b.Runtime.GiB(), (b.Weights + b.Runtime).GiB(), b.HBM.GiB())
}
