package workload

import (
	"errors"
	"math"
	"testing"

	"moesim/input"
)

func TestRefusals(t *testing.T) {
	replay := func(c *Config) { *c = Config{Trace: "t.csv"} }
	for i, test := range []struct {
		key    string
		change func(*Config)
	}{
		{"requests", func(c *Config) { c.Requests = MaxRequests + 1 }},
		{"concurrency", func(c *Config) { c.Concurrency = 4 }},
		{"concurrency", func(c *Config) { c.Rate = 0 }},
		{"rate", func(c *Config) { c.Rate = 1e-300 }},
		{"rate", func(c *Config) { c.Rate = math.NaN() }},
		{"rate", func(c *Config) { c.Schedule = []RateStep{{0, 5}} }},
		{"schedule.at", func(c *Config) { c.Schedule = []RateStep{{seconds(9), 5}, {seconds(3), 5}} }},
		{"schedule.rate", func(c *Config) { c.Schedule = []RateStep{{seconds(9), 0}} }},
		{"burstiness", func(c *Config) { c.Burstiness = 1e-9 }},
		{"burstiness", func(c *Config) { c.Rate, c.Concurrency, c.Burstiness = 0, 4, 2 }},
		{"speedup", func(c *Config) { c.Speedup = 2 }},
		{"speedup", func(c *Config) { replay(c); c.Speedup, c.Rate = 2, 1 }},
		{"trace_end", func(c *Config) { replay(c); c.TraceStart, c.TraceEnd = 5, 5 }},
		{"output_tokens", func(c *Config) { replay(c); c.Output = Fixed(1) }},
		{"output_tokens", func(c *Config) { c.Output = Length{} }},
		{"input_tokens", func(c *Config) { c.Input = Uniform(9, 3) }},
		{"input_tokens", func(c *Config) { c.Input = Length{Dist: normal, Mean: 9} }},
		{"input_tokens.dist", func(c *Config) { c.Input = Length{Mean: 9} }},
		{"input_tokens.mean", func(c *Config) { c.Input = Length{Dist: lognormal, Mean: 9, Median: 8, Sigma: 1} }},
		{"input_tokens.sigma", func(c *Config) { c.Input = Length{Dist: lognormal, Mean: 900, Sigma: 300} }},
		{"input_tokens.value", func(c *Config) { c.Input = Fixed(MaxTokens + 1) }},
		{"input_tokens", func(c *Config) { c.Classes = []Class{{Input: Fixed(5)}} }},
		{"prefix_tokens", func(c *Config) { c.PrefixTokens = 1025 }},
		{"prefixes", func(c *Config) { c.Prefixes = 2 }},
		{"classes.share", func(c *Config) { c.Classes = []Class{{Share: 1}, {}} }},
		{"classes.name", func(c *Config) { c.Classes = []Class{{Name: "a"}, {Name: "a"}} }},
		{"classes", func(c *Config) { c.Classes = make([]Class, maxClasses+1) }},
	} {
		c := poisson(100, 10)
		test.change(&c)
		_, err := Open(c, 1)
		if p, ok := errors.AsType[*input.Problem](err); !ok || p.Key != "workload."+test.key {
			t.Errorf("case %d: got %v, want a Problem with %s", i, err, test.key)
		}
	}
}
