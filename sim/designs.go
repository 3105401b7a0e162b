package sim

import (
	"fmt"
	"slices"

	"moesim/input"
	"moesim/internal/layout"
	"moesim/sim/internal/cluster"
)

// Bubbles are the shares of the time in which the average attention GPU and the
// average FFN GPU wait within a step: for the other side, for the links or for a peer.
type Bubbles struct {
	Attention float64 `json:"attention"`
	FFN       float64 `json:"ffn"`
}

// bubbles returns nil for a side without FFN GPUs.
func (b *sideBook) bubbles(ranks []Rank) *Bubbles {
	if b.Plan.FFN == 0 {
		return nil
	}
	var sum Bubbles
	replicas := float64(len(b.run.Replicas))
	for _, rank := range ranks {
		switch {
		case rank.Role != b.role:
		case rank.FFN:
			sum.FFN += rank.Time.Wait / replicas / float64(b.Plan.FFN)
		default:
			sum.Attention += rank.Time.Wait / replicas / float64(b.Plan.AttentionRanks())
		}
	}
	return &sum
}

func isFFN(l layout.Layout, gpu int) bool { return l.Seat(gpu).DP == layout.None }

// sharingExperts returns a DWDP rank's group, or any other replica alone.
func sharingExperts(r *cluster.Replica) []*cluster.Replica {
	all, size := r.Role().Replicas, max(r.Role().Plan.DWDP, 1)
	return all[slices.Index(all, r)/size*size:][:size]
}

// fetchSlowdown returns how many times longer one rank of a group takes to fetch from each peer in turn, over the slower of their links.
func fetchSlowdown(group []cluster.Health, rank int) (mean float64) {
	for peer, h := range group {
		if peer != rank {
			mean += max(h.LinkSlowdown, group[rank].LinkSlowdown) / float64(len(group)-1)
		}
	}
	return mean
}

// checkDWDP refuses whatever stops a DWDP rank, whose peers would be simulated as if they still had its experts.
func (c *Config) checkDWDP() error {
	first := 0
	for _, s := range c.Sides() {
		if s.Layout.DWDP > 1 && c.scales() {
			return c.onSide(s, input.Problemf("layout.dwdp", "its ranks need each other's experts, and a scaler would start and stop them one by one").
				Try("remove the scaling, or use a dp+ep layout"))
		}
		end := first + s.Layout.WithDefaults().GPUs()
		for i, f := range c.Faults {
			if s.Layout.DWDP > 1 && f.Is(Outage) && first <= f.Rank && f.Rank < end {
				return input.Problemf(fmt.Sprintf("faults.%d.down_for", i), "a lost DWDP rank takes experts from its whole group, which is not simulated").
					Try("slow it instead, or use a layout whose replicas share nothing")
			}
		}
		first = end
	}
	return nil
}
