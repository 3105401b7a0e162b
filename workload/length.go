package workload

import (
	"bytes"
	"cmp"
	"math"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"

	"gonum.org/v1/gonum/stat/distuv"

	"moesim/input"
	"moesim/internal/spelling"
)

// A Length is a distribution of token counts. The zero value is unset.
// Draws are rounded, and those beyond Min or Max move to that bound.
type Length struct {
	Dist   string  `toml:"dist" choices:"fixed,uniform,lognormal,exponential,normal,quantiles" help:"Shape of the distribution"`
	Value  int     `toml:"value" help:"The length, if it is fixed"`
	Min    int     `toml:"min" help:"Least length"`
	Max    int     `toml:"max" help:"Greatest length"`
	Mean   float64 `toml:"mean" help:"Mean of a lognormal, exponential or normal, before min and max apply"`
	Median float64 `toml:"median" help:"Median of a lognormal, in place of its mean"`
	Sigma  float64 `toml:"sigma" help:"Standard deviation of a lognormal's logarithm, or of a normal in tokens"`
	P10    int     `toml:"p10" help:"10th percentile of quantiles, between which the lengths are log-normal"`
	P50    int     `toml:"p50" help:"Their median"`
	P90    int     `toml:"p90" help:"Their 90th percentile"`
	P99    int     `toml:"p99" help:"Their 99th percentile"`
}

const (
	fixed       = "fixed"
	uniform     = "uniform"
	lognormal   = "lognormal"
	exponential = "exponential"
	normal      = "normal"
	quantiles   = "quantiles"
)

// Fixed returns the length that is always n.
func Fixed(n int) Length { return Length{Dist: fixed, Value: n} }

// Uniform returns the length that is equally likely to be any of lo to hi, both included.
func Uniform(lo, hi int) Length { return Length{Dist: uniform, Min: lo, Max: hi} }

var shortLength = regexp.MustCompile(`^(\d+(?:\.\d+)?) ?(k?)(?: *(?:\.\.|-|–) *(\d+(?:\.\d+)?) ?(k?))?(?: *tokens?)?$`)

// UnmarshalText reads a fixed length such as "1024" or "1k", which are the
// same, or a uniform one such as "819..1024" or "819-1024".
func (l *Length) UnmarshalText(text []byte) error {
	if m := shortLength.FindStringSubmatch(strings.ToLower(strings.TrimSpace(string(text)))); m != nil {
		lo, hi := tokenCount(m[1], m[2]), tokenCount(m[3], m[4])
		switch {
		case lo > 0 && m[3] == "":
			*l = Fixed(lo)
			return nil
		case m[2] == "" && m[4] == "k" && lo*1024 < hi && bytes.ContainsAny(text, "-–"):
			return input.Problemf("", "%q is ambiguous", text).Try("write %dk..%s%s or %d..%d", lo, m[3], m[4], lo, hi)
		case lo > 0 && hi >= lo:
			*l = Uniform(lo, hi)
			return nil
		}
	}
	return input.Problemf("", "%.40q is not a length of 1 to %d tokens", text, MaxTokens).
		Try("write it as 1024 or 1k, or as a range such as 819..1024 or 1k..4k")
}

// tokenCount returns 0 for a number that is not whole or is over the limit.
func tokenCount(number, suffix string) int {
	x, _ := strconv.ParseFloat(number, 64)
	if suffix == "k" {
		x *= 1024
	}
	if x != math.Trunc(x) || x > MaxTokens {
		return 0
	}
	return int(x)
}

// dist returns Dist, which percentiles, a lone value or a pair of bounds imply.
func (l Length) dist() string {
	switch {
	case l.Dist != "" || l.Mean != 0 || l.Median != 0 || l.Sigma != 0:
		return l.Dist
	case l.percentiles() != percentiles{}:
		return quantiles
	case l.Min != 0 || l.Max != 0:
		return uniform
	}
	return fixed
}

func (l Length) percentiles() percentiles {
	return percentiles{float64(l.P10), float64(l.P50), float64(l.P90), float64(l.P99)}
}

func (l Length) check(p *problems, key string) {
	if l == (Length{}) {
		return
	}
	const maxLogSigma = 10
	var needs, allows string
	sigmaLimit := float64(MaxTokens)
	switch l.dist() {
	case fixed:
		needs = "value"
	case uniform:
		needs = "min max"
	case exponential:
		needs, allows = "mean", "min max"
	case quantiles:
		needs, allows = "p50 p90", "p10 p99 min max"
		if l.P50 > 0 {
			l.percentiles().check(p, key)
		}
	case normal:
		needs, allows = "mean sigma", "min max"
	case lognormal:
		needs, allows, sigmaLimit = "mean sigma", "min max", maxLogSigma
		if l.Median != 0 {
			needs = "median sigma"
		}
	default:
		p.add(fault(key+".dist", "%.40q is not a distribution", l.Dist).
			Try("%s", spelling.Suggest(l.Dist, []string{fixed, uniform, lognormal, exponential, normal, quantiles})))
		return
	}
	for _, f := range []struct {
		name          string
		value, lo, hi float64
	}{
		{"value", float64(l.Value), 1, MaxTokens}, {"min", float64(l.Min), 1, MaxTokens}, {"max", float64(l.Max), 1, MaxTokens},
		{"mean", l.Mean, 1, MaxTokens}, {"median", l.Median, 1, MaxTokens}, {"sigma", l.Sigma, 0, sigmaLimit},
		{"p10", float64(l.P10), 1, MaxTokens}, {"p50", float64(l.P50), 1, MaxTokens},
		{"p90", float64(l.P90), 1, MaxTokens}, {"p99", float64(l.P99), 1, MaxTokens},
	} {
		switch needed := strings.Contains(needs, f.name); {
		case needed && f.value == 0:
			p.add(fault(key, "a %s length needs %s above 0", l.dist(), f.name))
		case needed || strings.Contains(allows, f.name):
			p.within(key+"."+f.name, f.value, f.lo, f.hi)
		case f.value != 0:
			p.add(fault(key+"."+f.name, "has no effect on a %s length given by its %s", l.dist(), strings.ReplaceAll(needs, " ", " and ")).Try("remove it"))
		}
	}
	if l.Max > 0 && l.Min > l.Max {
		p.add(fault(key, "min %d is above max %d", l.Min, l.Max).Try("swap them"))
	}
}

// A shape is a continuous distribution of lengths.
type shape interface {
	Rand() float64
	Survival(x float64) float64
	Quantile(p float64) float64
}

// A sampler draws lengths from lo to hi, evenly if it has no shape.
type sampler struct {
	lo, hi int
	shape  shape
	rng    *rand.Rand
}

func (l Length) sampler(src rand.Source) sampler {
	s := sampler{lo: max(l.Min, 1), hi: cmp.Or(l.Max, MaxTokens), rng: rand.New(src)}
	switch l.dist() {
	case fixed:
		s.lo, s.hi = l.Value, l.Value
	case exponential:
		s.shape = distuv.Exponential{Rate: 1 / l.Mean, Src: src}
	case quantiles:
		s.shape = l.percentiles().shape(src)
	case normal:
		s.shape = distuv.Normal{Mu: l.Mean, Sigma: l.Sigma, Src: src}
	case lognormal:
		median := cmp.Or(l.Median, l.Mean*math.Exp(-l.Sigma*l.Sigma/2))
		s.shape = distuv.LogNormal{Mu: math.Log(median), Sigma: l.Sigma, Src: src}
	}
	return s
}

func (s *sampler) draw() int {
	switch {
	case s.shape != nil:
		return s.round(s.shape.Rand())
	case s.lo == s.hi:
		return s.lo
	}
	return s.lo + s.rng.IntN(s.hi-s.lo+1)
}

// at returns the length below which a share of the draws lie.
func (s *sampler) at(share float64) int {
	if s.shape != nil {
		return s.round(s.shape.Quantile(share))
	}
	return min(s.lo+int(share*float64(s.hi-s.lo+1)), s.hi)
}

func (s *sampler) round(x float64) int {
	return int(min(max(x+0.5, float64(s.lo)), float64(s.hi)))
}

// Average returns the mean of the lengths drawn, after rounding and bounds.
func (l Length) Average() float64 {
	s := l.sampler(nil)
	if s.shape == nil {
		return float64(s.lo+s.hi) / 2
	}
	// The mean is lo plus the sum of P(length > n) for n from lo. Long
	// lengths are summed in strides of a thousandth, by the midpoint rule.
	mean := float64(s.lo)
	for n := s.lo; n < s.hi; {
		stride := min(1+n/1000, s.hi-n)
		mean += float64(stride) * s.shape.Survival(float64(n)+float64(stride)/2)
		n += stride
	}
	return mean
}

// Greatest returns the longest length or, if there is no bound, the one that
// a single request in 10,000 exceeds.
func (l Length) Greatest() int {
	s := l.sampler(nil)
	if s.shape == nil || l.Max > 0 {
		return s.hi
	}
	return s.round(s.shape.Quantile(0.9999))
}
