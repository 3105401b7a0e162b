package block

import (
	"slices"
	"testing"

	"moesim/internal/collective"
	"moesim/internal/kernel"
	"moesim/topology"
	"moesim/units"
)

func windowed(tokens int) GQA {
	return GQA{Hidden: 1024, Heads: 8, KVHeads: 2, HeadDim: 128, Span: Span{Limit: tokens}}
}

func TestStackOfUnlikeLayers(t *testing.T) {
	mlp := MLP{Hidden: 1024, Width: 4096}
	moe := MoE{Experts: 16, TopK: 2, Routed: MLP{Hidden: 1024, Width: 512}}
	s := Stack{
		Hidden: 1024, Vocab: 1000, Draft: []Layer{{windowed(64)}},
		Layers: []Layer{{windowed(128), mlp}, {windowed(0)}, {moe}, {windowed(512), mlp, windowed(128), moe}},
	}
	want := []Group{{windowed(128), 2}, {mlp, 2}, {windowed(0), 1}, {moe, 2}, {windowed(512), 1}}
	if got := Groups(s.Layers...); !slices.Equal(got, want) {
		t.Errorf("groups = %v, want %v", got, want)
	}
	if got, want := s.Spans(), []Span{{Limit: 128}, {Limit: 512}, {Limit: 64}}; !slices.Equal(got, want) {
		t.Errorf("spans = %v, want %v", got, want)
	}
	const params = 1024 * (2*1000 + 4*(2*1024+2*256) + 2*3*4096 + 2*(16+16*3*512))
	if got := s.Params(16); got != params {
		t.Errorf("%d parameters, want %d", got, params)
	}
}

// A window's decode reads as much as full attention does over a context of that length.
func TestEachWindowReadsItsOwnSums(t *testing.T) {
	gpu, _ := topology.Preset("h100")
	gpu = gpu.WithDefaults()
	d := &Device{
		Device: kernel.Device{GPU: gpu, Engine: "vllm"}, Split: Whole, Hidden: 1024,
		Fabric: collective.New(gpu, "vllm", nil, collective.Scale{}), Spans: []Span{{Limit: 128}, {Limit: 4096}},
	}
	decode := func(a GQA, b Batch) units.Micros {
		b.Decodes, b.Width = 1, 1
		work, _ := a.Kernels(d).Decode(&b)
		return work
	}
	long := Batch{Keys: Keys{Context: 100_000}, Local: [MaxSpans]Keys{{Context: 128}, {Context: 4096}}}
	for _, span := range d.Spans {
		got, want := decode(windowed(span.Limit), long), decode(windowed(0), Batch{Keys: Keys{Context: int64(span.Limit)}})
		if got != want || got >= decode(windowed(0), long) {
			t.Errorf("a window of %d takes %v, want %v and less than full attention", span.Limit, got, want)
		}
	}
}
