package chart

import (
	"math"
	"slices"

	"moesim/internal/metrics"
	"moesim/sim"
)

// tierWindow is how many stretches a hit rate is averaged over. One holds too few prompts to read.
const tierWindow = 7

func (k *clock) tiersOverTime(r *sim.Result) Figure {
	if !slices.ContainsFunc(r.Series, func(p metrics.Point) bool { return p.Cache != nil }) || r.Cache == nil {
		return Figure{}
	}
	percent := func(of func(*metrics.CachePoint) float64) []float64 {
		return column(r.Series, func(p metrics.Point) float64 {
			if p.Cache == nil {
				return math.NaN()
			}
			return 100 * of(p.Cache)
		})
	}
	hits := chart{heading: "Hit rate", y: zeroAxis("Prompt tokens (%)", []float64{100})}
	filled := chart{heading: "Space", y: zeroAxis("Tier in use or cached (%)", []float64{100})}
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
			hits.plot(tier.key, k.seconds, smoothed(percent(tier.hits)))
			filled.marks = append(filled.marks, bridged(tier.pen, k.seconds, percent(tier.filled)))
			filled.keep(tier.label, k.seconds, percent(tier.filled))
			keys = append(keys, tier.key)
		}
	}
	if len(keys) > 1 {
		all := percent(func(p *metrics.CachePoint) float64 { return p.GPUHitRate + p.HostHitRate + p.DiskHitRate })
		keys = append(keys, key{"All tiers", solid(vermilion)})
		hits.plot(keys[len(keys)-1], k.seconds, smoothed(all))
	}
	ideal := key{"An unlimited cache", guide(ink, dashed)}
	hits.plot(ideal, k.seconds, smoothed(percent(func(p *metrics.CachePoint) float64 { return p.IdealHitRate })))
	return k.figure(Figure{
		Name: CacheTiers, Title: "KV cache tiers over time",
		Caption: "Moving means of the prompt tokens that each tier served, and how full it was. The gap below the dashed line is computed again.",
	}, []chart{hits, filled}, append(keys, ideal)...)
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
