package cluster

import (
	"fmt"
	"slices"

	"moesim/internal/metrics"
	"moesim/sim/policy"
	"moesim/skew"
)

// A guard keeps a policy's mistakes from passing for the simulator's.
type guard struct {
	calling any // the policy that is being asked, if any
}

// A mistake carries a policy's fault out to [Cluster.Guarded], through however many calls.
type mistake struct{ error }

func (g *guard) enter(policy any) { g.calling = policy }
func (g *guard) leave()           { g.calling = nil }

// refuse ends the run for a policy's answer.
func refuse(policy any, format string, args ...any) {
	panic(mistake{policyError(policy, format, args...)})
}

func policyError(policy any, format string, args ...any) error {
	return fmt.Errorf("policy %T: %s", policy, fmt.Sprintf(format, args...))
}

// Guarded runs code that uses the cluster, and turns a policy's senseless answer or panic into an error.
func (c *Cluster) Guarded(run func() error) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case mistake:
			err = cause.error
		default:
			if c.guard.calling == nil {
				panic(cause)
			}
			err = policyError(c.guard.calling, "it panicked: %v", cause)
		}
	}()
	return run()
}

// place asks a balancer for a placement, and checks it.
func (g *guard) place(b policy.Balancer, loads policy.Loads, present *skew.Placement) *skew.Placement {
	experts := len(loads.Counts[0])
	g.enter(b)
	rows := b.Place(loads, policy.Placement{Ranks: present.Ranks, Slots: metrics.CloneGrid(present.Slots)}).Slots
	g.leave()
	if len(rows) != len(present.Slots) {
		refuse(b, "it placed %d MoE layers of %d", len(rows), len(present.Slots))
	}
	placed := make([]bool, experts)
	for layer, row := range rows {
		if len(row) != len(present.Slots[layer]) {
			refuse(b, "it gave MoE layer %d %d slots in place of %d", layer, len(row), len(present.Slots[layer]))
		}
		clear(placed)
		for slot, expert := range row {
			if expert < 0 || int(expert) >= experts {
				refuse(b, "it put expert %d in slot %d of MoE layer %d, and the experts are 0 to %d", expert, slot, layer, experts-1)
			}
			placed[expert] = true
		}
		if missing := slices.Index(placed, false); missing >= 0 {
			refuse(b, "it left expert %d of MoE layer %d with no slot", missing, layer)
		}
	}
	return skew.NewPlacement(metrics.CloneGrid(rows), experts, present.Ranks)
}

// PlaceOnce asks a balancer for a placement before any cluster runs.
func PlaceOnce(b policy.Balancer, shares [][]float64, linear *skew.Placement) (placement *skew.Placement, err error) {
	var c Cluster
	err = c.Guarded(func() error {
		placement = c.guard.place(b, policy.Loads{Counts: shares}, linear)
		return nil
	})
	return placement, err
}
