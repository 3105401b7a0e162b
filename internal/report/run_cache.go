package report

import "strings"

// cacheLines say what each tier served beside an unlimited cache, and which router led requests to them.
func (r *Run) cacheLines() []string {
	c := r.Cache
	if c == nil || r.PrefixHitRate == nil || c.IdealHitRate == 0 && *r.PrefixHitRate == 0 {
		return nil
	}
	line := "The prefix cache serves " + Share(*r.PrefixHitRate) + " of prompt tokens"
	tiers := []string{"GPU " + Share(c.GPUHitRate)}
	if c.HostTokensPerDPRank > 0 {
		tiers = append(tiers, "host "+Share(c.HostHitRate))
	}
	if c.DiskTokensPerDPRank > 0 {
		tiers = append(tiers, "disk "+Share(c.DiskHitRate))
	}
	if len(tiers) > 1 {
		line += " (" + strings.Join(tiers, ", ") + ")"
	}

	side := &r.Resolved.Config.Serve
	if prefill := r.Resolved.Config.Prefill; prefill != nil {
		side = prefill
	}
	if router := r.Sides[len(r.Sides)-1].RequestRouter; router != "" && side.Layout.Replicas*side.Layout.DP > 1 {
		line += " with the " + string(router) + " router"

	}
	ideal := Share(c.IdealHitRate)
	if ideal == Share(*r.PrefixHitRate) {
		return []string{line + ", as an unlimited one would"}
	}
	line += "; an unlimited one would serve " + ideal
	if c.RecomputedTokens > 0 {
		line += ", so " + Count(c.RecomputedTokens) + " tokens are computed again"
	}
	if r.Scatters() {
		line += ", mostly because the router sends turns away from their history"
	}
	return []string{line}
}

// TierTable returns what each tier of the prefix cache holds and serves. It has no rows if the GPU is the only one.
func (r *Run) TierTable() (header []string, rows [][]string) {
	c := r.Cache
	if c == nil || c.HostTokensPerDPRank+c.DiskTokensPerDPRank == 0 {
		return nil, nil
	}
	add := func(tier string, tokens int, hitRate float64) {
		if tokens > 0 {
			rows = append(rows, []string{tier, Count(tokens), Share(hitRate)})
		}
	}
	add("GPU", r.Sides[len(r.Sides)-1].KVTokensPerDPRank, c.GPUHitRate)
	add("Host", c.HostTokensPerDPRank, c.HostHitRate)
	add("Disk", c.DiskTokensPerDPRank, c.DiskHitRate)
	return []string{"Tier", "tokens a DP rank", "hit rate"}, rows
}
