package step

import (
	"math"

	"moesim/internal/block"
	"moesim/internal/kernel"
	"moesim/units"
)

// A draftPass is a drafter's pass, with its kernels.
type draftPass struct {
	block.Pass
	blocks  int // its place in [Timer.stages], after the pipeline's own
	moe     int // routed blocks
	experts kernel.Experts
}

// addDrafter resolves the kernels of the plan's drafter. Drafts are greedy, so its sampler reads each logit once.
func (t *Timer) addDrafter(d *block.Drafter) {
	t.draftHead = t.newHead(d.Vocab, block.ActivationBytes)
	for _, pass := range d.Passes {
		p := draftPass{Pass: pass, blocks: len(t.stages)}
		for _, layer := range pass.Layers {
			if routed := layer.Routed(); routed != nil {
				p.experts = routed.ExpertKernel(t.expertsDevice)
				p.moe++
			}
		}
		t.stages = append(t.stages, t.newBlockSet(block.Groups(pass.Layers...)))
		t.draftPasses = append(t.draftPasses, p)
	}
}

// runDrafter runs the drafter on the last stage, after a step of the given shape.
// Its tokens are routed as in that stage's average layer.
func (f *Forward) runDrafter(step *Step, whole *shape) {
	last := f.plan.PP - 1
	for i := range f.draftPasses {
		p := &f.draftPasses[i]
		batches, s := step.Batches, *whole
		w := stageWork{stage: last, blocks: p.blocks, times: float64(p.Times), draft: true}
		if p.Samples > 0 {
			w.head, w.samples = f.draftHead, p.Samples
		}
		if p.Width > 0 {
			batches = f.draftBatches(step.Batches, p.Width)
			s, w.redrawn = f.shapeOf(batches), true
		}
		if s.tokens == 0 {
			return
		}
		if moe := f.plan.Stages[last].MoE; p.moe > 0 && moe > 0 {
			if w.redrawn {
				f.draws = f.view.draws(s.mode, 0, s.tokens, s.parts, 1+step.Repeats, f.draws[:0])
			}
			w.routed, w.experts = float64(p.Times*p.moe)/float64(moe), &p.experts
			w.expertScale = f.expertScale(&p.experts, units.CeilDiv(s.tokens, s.parts))
		}
		f.runStage(step, batches, &s, &w)
	}
}

// draftBatches returns batches of so many positions for each request that decodes.
func (f *Forward) draftBatches(batches []block.Batch, width int) []block.Batch {
	f.drafts = f.drafts[:0]
	for i := range batches {
		b := &batches[i]
		f.drafts = append(f.drafts, block.Batch{Decodes: b.Decodes, Width: width, Keys: b.Keys, Local: b.Local})
	}
	return f.drafts
}

// expertScale returns how many times longer a drafter's experts take than the model's,
// which may have another precision, on a GPU with an even share of some tokens.
func (t *Timer) expertScale(drafter *kernel.Experts, tokens int) float64 {
	slots, rows := float64(t.plan.ExpertsPerRank()), math.Ceil(float64(tokens*t.model.TopK)/float64(t.plan.EP))
	hit := math.Ceil(slots * -math.Expm1(-rows/slots))
	padded := hit * kernel.Tile * math.Ceil(rows/hit/kernel.Tile)
	return float64(drafter.Time(int(hit), rows, padded) / t.expertKernel.Time(int(hit), rows, padded))
}
