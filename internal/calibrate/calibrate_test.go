package calibrate

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"moesim/input"
	"moesim/internal/calibration"
	"moesim/internal/validate"
	"moesim/scenarios"
)

// measure makes runs at several loads, as a cluster with other terms would give them.
func measure(t *testing.T, change func(*calibration.Terms), concurrencies ...int) []validate.Case {
	t.Helper()
	var runs []validate.Run
	for _, n := range concurrencies {
		s, err := scenarios.Parse("test", fmt.Appendf(nil, `model = {name = "mixtral-8x7b"}
layout = {tp = 2}
workload = {concurrency = %d, requests = %d, input_tokens = "400..600", output_tokens = "40..60"}`, n, 6*n))
		if err != nil {
			t.Fatal(err)
		}
		runs = append(runs, validate.Run{ID: fmt.Sprint(n), Scenario: s})
	}
	terms := calibration.Shipped().Terms("vllm", "hopper")
	change(&terms)
	truth := calibration.Shipped().With(&calibration.Calibration{Profiles: []calibration.Profile{{Engine: "vllm", Generation: "hopper", Terms: terms}}})
	cases := validate.Prepare(runs)
	for i := range cases {
		predictions, err := new(validate.Predictor).Predict(t.Context(), []validate.Job{{Case: &cases[i], Under: truth}})
		if err != nil || predictions[0].Err != nil {
			t.Fatal(err, predictions[0].Err)
		}
		cases[i].Measured = predictions[0].Figures
	}
	return cases
}

func slowHost(t *calibration.Terms) { t.StepGap, t.FrontLatency = 3500, 60_000 }

func TestFiveRunsFindASlowHost(t *testing.T) {
	fit, err := Run(t.Context(), measure(t, slowHost, 1, 2, 4, 16, 32), Options{Base: calibration.Shipped()})
	if err != nil {
		t.Fatal(err)
	}
	before, after := validate.Score("", fit.Before).Errors, validate.Score("", fit.HeldOut).Errors
	for _, figure := range []string{validate.TPOT, validate.TTFT} {
		if before[figure].MAPE < 10 || after[figure].MAPE > before[figure].MAPE/2.5 {
			t.Errorf("%s: %.1f%% before, and %.1f%% on runs left out", figure, before[figure].MAPE, after[figure].MAPE)
		}
	}
	profiles := fit.Calibration.Profiles
	// Five runs cannot tell the front end's terms apart, but they give their sum.
	if len(profiles) != 1 || math.Abs(math.Log(float64(profiles[0].FrontLatency+profiles[0].FrontWork(500))/60_000)) > 0.3 {
		t.Errorf("profiles: %+v", profiles)
	}
	if e := fit.Calibration.Evidence; len(e) != 1 || e[0].Runs != 5 || math.Abs(100*e[0].TPOTError-after[validate.TPOT].Median) > 0.1 {
		t.Errorf("evidence: %+v", e)
	}
}

func TestAMedianStandsInForAMissingMean(t *testing.T) {
	cases := measure(t, slowHost, 1, 2, 4, 16)
	for i := range cases {
		cases[i].Measured = validate.Figures{validate.TPOTMedian: cases[i].Measured[validate.TPOTMedian]}
	}
	fit, err := Run(t.Context(), cases, Options{Base: calibration.Shipped()})
	if err != nil {
		t.Fatal(err)
	}
	for i, o := range fit.HeldOut {
		before, _ := fit.Before[i].Ratio(validate.TPOTMedian)
		if after, _ := o.Ratio(validate.TPOTMedian); math.Abs(after-1) > math.Abs(before-1)/2 {
			t.Errorf("%s: %.2f of the measured median before, and %.2f after", o.ID, before, after)
		}
	}
}

func TestALeftOutRunDoesNotSeeItself(t *testing.T) {
	cases := measure(t, func(*calibration.Terms) {}, 2, 8)
	for figure := range cases[1].Measured {
		cases[1].Measured[figure] *= 1.5
	}
	fit, err := Run(t.Context(), cases, Options{Base: calibration.Shipped()})
	if err != nil {
		t.Fatal(err)
	}
	// The other run agrees with the base, so the fit to it alone must stay there.
	if ratio, _ := fit.HeldOut[1].Ratio(validate.TPOT); math.Abs(1.5*ratio-1) > 0.05 {
		t.Errorf("left out, its TPOT is predicted at %.3f of the measured, not 1/1.5", ratio)
	}
}

func TestNothingToFit(t *testing.T) {
	cases := validate.Prepare([]validate.Run{{Err: input.Problemf("", "unreadable")}})
	if _, err := Run(t.Context(), cases, Options{Base: calibration.Shipped()}); !input.IsProblem(err) {
		t.Errorf("got %v", err)
	}
}

// Reweighted least squares minimises a loss if weight x residual is the loss's slope.
func TestLossWeightGivesPercentageError(t *testing.T) {
	loss := func(r float64) float64 { return math.Hypot(math.Expm1(r), 0.05) }
	for _, r := range []float64{-2, -0.3, -0.01, 0.01, 0.3, 1} {
		const h = 1e-6
		if slope := (loss(r+h) - loss(r-h)) / (2 * h); math.Abs(lossWeight(r)*r-slope) > 1e-5 {
			t.Errorf("at %g: %g, want %g", r, lossWeight(r)*r, slope)
		}
	}
}

func TestSensitivityToAgeFollowsFromTheKernels(t *testing.T) {
	cases := measure(t, func(*calibration.Terms) {}, 4)
	cases[0].Config.Serve.Engine.Version = "0.11"
	p := newProblem(cases, Options{Base: calibration.Shipped()})
	if err := p.measureSensitivity(t.Context(), p.all(), p.base); err != nil {
		t.Fatal(err)
	}
	term := slices.Index(p.terms, "yearly_floor")
	both, err := p.simulate(t.Context(), []validate.Job{{Case: &cases[0], Under: p.base}, {Case: &cases[0], Under: p.nudged(p.base, term)}})
	if err != nil {
		t.Fatal(err)
	}
	simulated := math.Log(both[1].Figures[validate.TPOT]/both[0].Figures[validate.TPOT]) / nudge
	if derived := p.sensitivity[0][0][term]; math.Abs(derived/simulated-1) > 0.15 {
		t.Errorf("derived %.3f, and simulated %.3f", derived, simulated)
	}
}
