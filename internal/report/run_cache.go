package report

import (
	"fmt"
	"strings"
)

// cacheLines say what each tier served beside an unlimited cache, and which router led requests to them.
func (r *Run) cacheLines() []string {
	c := r.Cache
	if c == nil || r.PrefixHitRate == nil || c.IdealHitRate == 0 && *r.PrefixHitRate == 0 {
		return nil
	}
	line := "The prefix cache serves " + hitRate(*r.PrefixHitRate) + " of prompt tokens"
	tiers := []string{"GPU " + hitRate(c.GPUHitRate)}
	if c.HostTokensPerDPRank > 0 {
		tiers = append(tiers, "host "+hitRate(c.HostHitRate))
	}
	if c.DiskTokensPerDPRank > 0 {
		tiers = append(tiers, "disk "+hitRate(c.DiskHitRate))
	}
	if len(tiers) > 1 {
		line += " (" + strings.Join(tiers, ", ") + ")"
	}
	line += ", of an ideal " + hitRate(c.IdealHitRate)
	if c.RecomputedTokens > 0 {
		line += fmt.Sprintf("; %s tokens are computed again", Count(c.RecomputedTokens))
	}
	side := &r.Resolved.Config.Serve
	if prefill := r.Resolved.Config.Prefill; prefill != nil {
		side = prefill
	}
	if router := r.Sides[len(r.Sides)-1].RequestRouter; router != "" && side.Layout.Replicas*side.Layout.DP > 1 {
		line += ", under the " + string(router) + " router"
	}
	return []string{line}
}

// hitRate keeps a decimal, since 99% leaves half the prefill that 98% does.
func hitRate(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }
