package chart

import (
	"math"
	"slices"

	"moesim/internal/metrics"
	"moesim/sim"
)

// tierWindow is how many stretches a hit rate is averaged over. One holds too few prompts to read.
const tierWindow = 7

func tiersOverTime(r *sim.Result) Figure {
	if !slices.ContainsFunc(r.Series, func(p metrics.Point) bool { return p.Cache != nil }) || r.Cache == nil {
		return Figure{}
	}
	x, seconds := timeAxis(r.Series)
	percent := func(of func(*metrics.CachePoint) float64) []float64 {
		return column(r.Series, func(p metrics.Point) float64 {
			if p.Cache == nil {
				return math.NaN()
			}
			return 100 * of(p.Cache)
		})
	}
	hits := chart{heading: "Hit rate", x: x, y: zeroAxis("Prompt tokens (%)", []float64{100})}
	filled := chart{heading: "Space", x: x, y: zeroAxis("Tier in use or cached (%)", []float64{100})}
	var keys []key
	for _, tier := range []struct {
		exists bool
		key
		hits, filled func(*metrics.CachePoint) float64
	}{
		{true, key{"GPU", solid(blue)},
			func(p *metrics.CachePoint) float64 { return p.GPUHitRate },
			func(p *metrics.CachePoint) float64 { return orGap(p.GPUFilled) }},
		{r.Cache.HostTokensPerDPRank > 0, key{"Host memory", solid(green)},
			func(p *metrics.CachePoint) float64 { return p.HostHitRate },
			func(p *metrics.CachePoint) float64 { return orGap(p.HostFilled) }},
		{r.Cache.DiskTokensPerDPRank > 0, key{"Disk", solid(orange)},
			func(p *metrics.CachePoint) float64 { return p.DiskHitRate },
			func(p *metrics.CachePoint) float64 { return orGap(p.DiskFilled) }},
	} {
		if tier.exists {
			hits.marks = append(hits.marks, curve(tier.pen, seconds, smoothed(percent(tier.hits))))
			filled.marks = append(filled.marks, bridged(tier.pen, seconds, percent(tier.filled)))
			keys = append(keys, tier.key)
		}
	}
	if len(keys) > 1 {
		all := percent(func(p *metrics.CachePoint) float64 { return p.GPUHitRate + p.HostHitRate + p.DiskHitRate })
		hits.marks, keys = append(hits.marks, curve(solid(vermilion), seconds, smoothed(all))), append(keys, key{"All tiers", solid(vermilion)})
	}
	ideal := key{"An unlimited cache", guide(ink, dashed)}
	hits.marks = append(hits.marks, curve(ideal.pen, seconds, smoothed(percent(func(p *metrics.CachePoint) float64 { return p.IdealHitRate }))))
	return Figure{
		Name: CacheTiers, Title: "KV cache tiers over time", sheet: grid([]chart{hits, filled}, append(keys, ideal)...),
		Caption: "Moving means of the prompt tokens that each tier served, and how full it was. The gap below the dashed line is computed again.",
	}
}

// smoothed returns the moving mean of the values that are not gaps.
func smoothed(values []float64) []float64 {
	means := make([]float64, len(values))
	for i := range values {
		var sum, n float64
		for _, v := range values[max(i-tierWindow/2, 0):min(i+tierWindow/2+1, len(values))] {
			if showable(v) {
				sum, n = sum+v, n+1
			}
		}
		means[i] = sum / n
	}
	return means
}
