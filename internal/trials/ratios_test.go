package trials_test

import (
	"fmt"
	"testing"

	"moesim/internal/trials"
	"moesim/scenarios"
)

func TestRatiosKeepTheGPUsAndFit(t *testing.T) {
	for name, want := range map[string]string{
		// FFN GPUs come in whole nodes, and EPLB needs their number to divide 288 slots.
		"dp40+ffn24": "[dp56+ffn8 dp48+ffn16 dp40+ffn24 dp32+ffn32 dp16+ffn48]",
		// Four H200 cannot hold the experts, and an odd number would leave half an attention group.
		"tp2xdp4+ffn8": "[tp2xdp5+ffn6 tp2xdp4+ffn8 tp2xdp2+ffn12]",
	} {
		s, err := scenarios.Load("attention-ffn")
		if err != nil {
			t.Fatal(err)
		}
		s, err = s.WithLayout("", name)
		if err != nil {
			t.Fatal(err)
		}
		r, err := s.Resolve()
		if err != nil {
			t.Fatal(err)
		}
		if names, err := trials.Ratios(&r.Config); fmt.Sprint(names) != want {
			t.Errorf("%s gives %v, %v; want %s", name, names, err, want)
		}
	}
}
