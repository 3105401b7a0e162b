package calibrate

import (
	"math"
	"math/rand/v2"
	"testing"

	"moesim/internal/calibration"
	"moesim/internal/validate"
)

func TestARangeHoldsFourInFiveNewRuns(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	draw := func() float64 { return 0.1 + 0.2*random.NormFloat64() }
	for _, runs := range []int{4, 12, 29, 200} {
		const trials = 3000
		held := 0.0
		for range trials {
			logs := make([]float64, runs)
			for i := range logs {
				logs[i] = draw()
			}
			if r, next := rangeOf(logs), math.Exp(draw()); next >= r.Low && next <= r.High {
				held++
			}
		}
		if share := held / trials; math.Abs(share-0.8) > 0.025 {
			t.Errorf("ranges from %d runs held %.3f of new ones", runs, share)
		}
	}
}

func TestOnlyAOneSidedErrorIsABias(t *testing.T) {
	for want, logs := range map[float64][]float64{1.221: {-0.1, 0.1, 0.2, 0.3, 0.4}, 1: {-0.3, -0.2, 0.2, 0.3, 0.4}} {
		if got := rangeOf(logs).Bias; got != want {
			t.Errorf("%v: the bias is %g, want %g", logs, got, want)
		}
	}
}

func TestAMarginIsTheErrorThatFourInFivePairsKeepWithin(t *testing.T) {
	outcome := func(predicted, measured float64) validate.Outcome {
		run := validate.Run{Measured: validate.Figures{validate.TPOT: measured}}
		prediction := validate.Prediction{Figures: validate.Figures{validate.TPOT: predicted}}
		return validate.Outcome{Case: &validate.Case{Run: run}, Predicted: prediction}
	}
	var pairs []validate.Pair
	for percent := 1.0; percent <= 100; percent++ { // both are also twice too high, which cancels
		pairs = append(pairs, validate.Pair{outcome(20, 10), outcome(60*(1+percent/100), 30)})
	}
	if got := marginOf(pairs, calibration.MeanTPOT); got != 0 {
		t.Errorf("the pairs of one load give a margin of %g", got)
	}
	for i, p := range pairs {
		p[0].Config.Workload.Concurrency = i
	}
	if got := marginOf(pairs, calibration.MeanTPOT); got != 0.8 {
		t.Errorf("got %g", got)
	}
}

func TestOwnRunsValidateTheirCase(t *testing.T) {
	cases := measure(t, slowHost, 1, 2, 4, 16, 32)
	fit, err := Run(t.Context(), cases, Options{Base: calibration.Shipped(), CrossValidate: true})
	if err != nil {
		t.Fatal(err)
	}
	own := fit.Fitted[3].Predicted.Case
	if j := calibration.Shipped().With(fit.Calibration).Judge(own); j.Basis != calibration.SameModel || j.Nearest.Runs != 5 {
		t.Errorf("with them, it is judged as %+v", j)
	}
	if j := calibration.Shipped().Judge(own); j.Basis == calibration.SameModel {
		t.Errorf("without them, it is judged as %+v", j)
	}
}
