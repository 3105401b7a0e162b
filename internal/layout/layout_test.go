package layout_test

import (
	"fmt"
	"testing"

	"moesim/input"
	"moesim/internal/layout"
)

func TestParse(t *testing.T) {
	for name, want := range map[string][6]int{ // tp, dp, ep, pp, dcp, replicas
		"tp8": {8, 1, 1, 1, 1, 1}, "tp8+ep": {8, 1, 8, 1, 1, 1}, "dp8+ep": {1, 8, 8, 1, 1, 1}, "tp2xdp4+ep": {2, 4, 8, 1, 1, 1},
		"tp8+ep4": {8, 1, 4, 1, 1, 1}, "tp8xpp2": {8, 1, 1, 2, 1, 1}, "4xtp2": {2, 1, 1, 1, 1, 4}, "tp8xdcp4": {8, 1, 1, 1, 4, 1},
		"3xtp2xdp4xpp2+ep": {2, 4, 8, 2, 1, 3}, "TP2 × DP4 + EP": {2, 4, 8, 1, 1, 1}, "dp4tp2": {2, 4, 1, 1, 1, 1},
		"tp8xpcp4": {8, 1, 1, 1, 1, 1}, "dwdp4": {1, 1, 1, 1, 1, 4}, "3xdwdp4": {1, 1, 1, 1, 1, 12}, "2xtp2xdp6+ffn4": {2, 6, 4, 1, 1, 2},
	} {
		l, err := layout.Parse(name)
		if got := [6]int{l.TP, l.DP, l.EP, l.PP, l.DCP, l.Replicas}; got != want || err != nil {
			t.Errorf("%q gives %v, %v; want %v", name, got, err, want)
		}
	}
	for _, name := range []string{"", "8", "tp", "ep8", "4x", "tp0", "0xtp2", "tp8+ep0", "tp-1", "tp2xtp4", "tp8+", "tp1.5", "ffn4", "dp4+ffn", "dp4+ffn0", "dp4+ep+ffn2", "tp99999999999999999999"} {
		if l, err := layout.Parse(name); !input.IsProblem(err) {
			t.Errorf("%q gives %v, %v; want a problem", name, l, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, name := range []string{"tp8", "tp1+ep", "4xtp2xdp4xpp2xdcp2+ep4", "dp8 + EP", "tp131072xdp131072+ep", "tp0", "3xdwdp4", "dwdp1", "tp8xpcp1", "tp8xpcp4+ep", "tp1+ffn1"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		l, err := layout.Parse(name)
		if err != nil {
			if !input.IsProblem(err) {
				t.Error(err)
			}
			return
		}
		if again, err := layout.Parse(l.String()); again != l {
			t.Errorf("%q is written %q, which reads as %v, %v", name, l, again, err)
		}
	})
}

func TestCandidatesAreAllTheWaysOnce(t *testing.T) {
	const want = "[tp4 tp4+ep tp4+ep2 tp2xdp2 tp2xdp2+ep tp2xdp2+ep2 dp4 dp4+ep dp4+ep2 tp2xpp2 tp2xpp2+ep dp2xpp2 dp2xpp2+ep tp1xpp4]"
	if got := fmt.Sprint(layout.Candidates(4)); got != want {
		t.Errorf("got %s", got)
	}
}

func TestSeats(t *testing.T) {
	l := layout.Layout{TP: 2, DP: 4, EP: 2, PP: 2}
	for gpu, want := range map[int]layout.Seat{0: {}, 3: {DP: 1}, 4: {DP: 2, EP: 1}, 8: {Stage: 1}, 15: {DP: 3, Stage: 1, EP: 1}} {
		if got := l.Seat(gpu); got != want {
			t.Errorf("GPU %d sits at %+v, want %+v", gpu, got, want)
		}
	}
}

func ExampleParse() {
	l, _ := layout.Parse("tp2xdp4+ep")
	fmt.Println(l.GPUs(), "GPUs, with attention in", l.AttentionGroups())
	// Output: 8 GPUs, with attention in [[0 1] [2 3] [4 5] [6 7]]
}
