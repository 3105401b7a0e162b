package explain

import (
	"cmp"
	"fmt"
	"slices"

	"moesim/internal/collective"
	"moesim/internal/layout"
	"moesim/internal/trials"
	"moesim/sim"
)

const (
	unmeasured = "no measured run has been compared with it"
	// longPrompt is the mean length from which a prompt's tokens are worth dividing.
	longPrompt = 16384
)

// designs proposes the designs that change who waits for whom, where they could help.
func (p *proposer) designs() {
	l := p.Serve.Layout
	lowLatency := l.AllToAll == collective.DeepEPLL || l.AllToAll == layout.DeepEP && p.Measure.Phase != sim.PrefillOnly
	p.add(lowLatency && !l.Overlap && !l.SingleBatchOverlap && p.share(sim.Links) > noticeable,
		"backend", "single-batch overlap", unmeasured, "layout.single_batch_overlap=true")
	if l.FFN > 0 {
		p.ratios()
	}
	if p.Prefill != nil || p.Measure.Phase == sim.DecodeOnly {
		return
	}
	lengths, _ := p.Workload.Lengths() // the run has already read the workload
	p.add(l.TP > 1 && l.PCP <= 1 && lengths.MeanInput >= longPrompt,
		layoutKind, "prefill context parallelism", "slower decoding, and "+unmeasured, setting("layout.pcp", l.TP))
	if p.Measure.Phase == sim.PrefillOnly && l.WholeExperts() {
		p.layout(layout.Layout{DWDP: l.ReplicaGPUs(), Replicas: l.GPUs()}.String(), unmeasured)
	}
}

// ratios proposes other ways to divide the GPUs and the batch, and putting the experts back beside attention.
func (p *proposer) ratios() {
	l := p.Serve.Layout
	names, _ := trials.Ratios(p.Config) // the run has already read the workload
	for _, name := range names {
		p.add(name != l.String(), layoutKind, "the layout "+name, "", "layout="+name)
	}
	for _, n := range []int{l.FFNMicroBatches() - 1, l.FFNMicroBatches() + 1} {
		p.add(n > 1, "micro-batches", fmt.Sprintf("%d micro-batches", n), "", setting("layout.micro_batches", n))
	}
	whole := layout.Layout{TP: l.TP, DP: l.Ranks() / l.TP, EP: l.Ranks(), Replicas: l.Replicas}
	backend := map[sim.Phase]collective.Backend{sim.DecodeOnly: collective.DeepEPLL, sim.PrefillOnly: collective.DeepEPHT}[p.Measure.Phase]
	if p.Prefill != nil {
		backend = collective.DeepEPLL
	}
	set := []string{"layout=" + whole.String(), setting("layout.all2all", cmp.Or(backend, layout.DeepEP))}
	if spare := p.Serve.Balance.RedundantExperts; spare > 0 {
		set = append(set, setting("balance.redundant_experts", layout.SpareSlots(p.Model, whole.EP, spare)))
	}
	p.add(true, layoutKind, "the layout "+whole.String(), "", set...)
	p.add(true, layoutKind, "the layout "+whole.String()+" with overlap", "", append(slices.Clip(set), "layout.overlap=true")...)
}
