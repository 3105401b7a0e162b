package kernel

import (
	"math"
	"testing"
)

func TestSmoothMax3IsTheCubicNorm(t *testing.T) {
	for b := 0.0; b < 50; b += 0.37 {
		if got, want := smoothMax3(7, b), math.Cbrt(7*7*7+b*b*b); math.Abs(got/want-1) > 1e-7 {
			t.Errorf("of 7 and %g: got %g, want %g", b, got, want)
		}
	}
}
