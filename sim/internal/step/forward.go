package step

import (
	"time"

	"moesim/internal/block"
	"moesim/internal/collective"
	"moesim/internal/gating"
	"moesim/internal/kernel"
	"moesim/internal/layout"
	"moesim/internal/metrics"
	"moesim/skew"
	"moesim/units"
)

// A Forward runs the steps of one replica and keeps its ranks' accounts.
type Forward struct {
	*Timer
	ledger
	membership

	experts *Experts // nil for a dense model
	view    *view
	blended float64 // rounding left over from choosing blends

	gpuSlowdown []float64      // nil while no GPU is slow
	dpSlowdown  []units.Micros // for each stage and DP rank, likewise

	// EvenBatches makes each step take the average DP rank's time, to show what unequal batches cost.
	EvenBatches bool

	// Imbalance is the last step's rank max/mean, averaged over layers.
	Imbalance float64

	times  []units.Micros
	draws  []draw
	drafts []block.Batch
	parts  stageParts
}

// NewForward returns a replica's runner. experts is nil for a dense model.
func NewForward(t *Timer, experts *Experts, replica int) *Forward {
	f := &Forward{Timer: t, experts: experts, times: make([]units.Micros, t.plan.PP)}
	f.ledger = newLedger(t.plan, experts, replica)
	if experts != nil {
		f.view = experts.view(0, experts.initial, nil)
	}
	return f
}

// A Step is one batch for each DP rank, and the conditions that it runs in.
type Step struct {
	Start        time.Duration
	Batches      []block.Batch
	Runs         []gating.Run // every token, for exact routing; without them the step is pooled
	LinkSlowdown float64      // 1 when the links are healthy and idle
	Composed     bool         // the host composed it during the step before
	Repeats      int          // how many more like it may follow; see [Forward.Repeat]
}

// Exact reports whether steps need their [Step.Runs].
func (f *Forward) Exact() bool { return f.experts != nil && f.experts.exact != nil }

// Run returns the time that each pipeline stage spends on a step, and charges
// it to the ranks' accounts. The slice is valid until the next call.
func (f *Forward) Run(step *Step) []units.Micros {
	if f.experts != nil {
		f.followPopularity(step.Start)
	}
	if step.Repeats > 0 {
		f.runHeld(step)
	} else {
		f.run(step)
	}
	return f.times
}

func (f *Forward) run(step *Step) {
	clear(f.times)
	s := f.shapeOf(step.Batches)
	if f.experts != nil {
		f.route(step, &s)
	}
	for stage := range f.times {
		w := stageWork{stage: stage, blocks: stage, times: 1, experts: &f.expertKernel, expertScale: 1}
		if f.plan.Stages[stage].MoE > 0 {
			w.routed = 1
		}
		if stage == f.plan.PP-1 {
			w.head = f.head
		}
		f.runStage(step, step.Batches, &s, &w)
	}
	f.runDrafter(step, &s)
	f.addOverheads(step, &s)
}

// followPopularity takes up the shares that experts have at a time.
func (f *Forward) followPopularity(now time.Duration) {
	if epoch := f.experts.pool.popularity.Epoch(now); epoch != f.view.epoch {
		f.Settle()
		f.view = f.experts.view(epoch, f.view.placement, f.gpuSlowdown)
	}
}

// route fills f.draws with the passes of a step.
func (f *Forward) route(step *Step, s *shape) {
	popularity := f.experts.pool.popularity
	if x := f.experts.exact; x != nil && len(step.Runs) > 0 {
		f.draws = x.route(f.view, s.mode, step.Runs, s.tokens, s.parts, f.draws[:0])
		for layer, counts := range x.stepCounts {
			metrics.AddCounts(f.unplaced[layer], counts)
		}
	} else {
		blend := 0
		if popularity.Phased() {
			f.blended += blends * float64(s.promptTokens) / float64(s.tokens)
			blend = min(int(f.blended), blends) // a remainder just under 1 can round up
			f.blended -= float64(blend)
		}
		f.draws = f.view.draws(s.mode, blend, s.tokens, s.parts, 1+step.Repeats, f.draws[:0])
		f.undrawn[0] += int64(s.tokens - s.promptTokens)
		f.undrawn[1] += int64(s.promptTokens)
	}
	f.Imbalance = 0
	for _, d := range f.draws {
		f.Imbalance += d.weight * d.imbalance / float64(s.parts*f.experts.layers)
		f.Routing.Dropped += d.weight * float64(d.dropped)
	}
	f.Routing.Steps++
	f.Routing.Tokens += int64(s.tokens)
	f.Routing.Imbalance += f.Imbalance
}

// stageWork is what a stage's GPUs run: its own layers, or a drafter's pass.
type stageWork struct {
	stage  int
	blocks int     // which of [Timer.stages]
	times  float64 // how often they run

	head    *head // nil if no logits follow
	samples int   // positions of each request that it takes; 0 for all that decode

	routed      float64 // the MoE layers that run, as a multiple of the stage's own
	experts     *kernel.Experts
	expertScale float64 // their time, as a multiple of the model's experts'

	draft   bool
	redrawn bool // its routing comes from the pool, even if the step's is exact
}

// sampled returns how many of a batch's positions go through the head.
func (w *stageWork) sampled(b *block.Batch) int {
	if w.samples > 0 {
		return w.samples * b.Sequences()
	}
	return b.Decodes*b.Width + b.Chunks
}

// runStage is the timeline of one stage: the slowest DP rank's own work and
// the routed experts, as its schedule joins them.
func (f *Forward) runStage(step *Step, batches []block.Batch, s *shape, w *stageWork) {
	slowLinks, layers := units.Micros(step.LinkSlowdown), units.Micros(w.times)
	var slowest block.Cost
	var slowestTime, busiestTime, sum units.Micros // the last two as if every GPU were healthy
	for dp := range batches {
		b := &batches[dp]
		var own, c block.Cost
		padding := f.local(w.blocks, s, b, &own)
		c.Add(&own, layers)
		if samples := w.sampled(b); w.head != nil && samples > 0 {
			c.Add(f.headCost(w.head, samples), layers)
		}
		padding, c.Links = padding*layers, c.Links*slowLinks
		f.chargeLocal(w.stage*len(batches)+dp, &c, padding)
		c.Attention += padding
		work := c.Work()
		sum, busiestTime = sum+work+c.Links, max(busiestTime, work+c.Links)
		if f.dpSlowdown != nil {
			work *= f.dpSlowdown[w.stage*len(batches)+dp]
		}
		if work+c.Links > slowestTime {
			slowest, slowestTime = c, work+c.Links
		}
	}
	mean := sum / units.Micros(len(batches))
	scale := mean / (slowest.Work() + slowest.Links)
	path := metrics.Path{
		Compute: scale * slowest.ComputeBound, Links: scale * slowest.Links, HBM: scale * (slowest.Work() - slowest.ComputeBound),
		DPImbalance: busiestTime - mean, SlowRank: slowestTime - busiestTime,
	}
	total := slowestTime
	if f.EvenBatches {
		total, path.DPImbalance = total-path.DPImbalance, 0
	}
	if w.routed > 0 {
		total = f.runExperts(s, w, total, &slowest, slowLinks, &path)
	}
	// Without a graph, the GPU can go no faster than the host launches its kernels.
	f.times[w.stage] += total
	launch := layers * f.launchTime(w.blocks, s)
	exposed := units.Micros(f.terms.LaunchExposed)
	f.addHost(w.stage, max(launch-total, 0)+exposed*min(launch, total))
	counted := units.Micros(1)
	if launch > total { // faster kernels would then shorten only their exposed part
		counted = exposed
		f.Path.Host += (1 - exposed) * total
		f.Path.Covered += (1 - exposed) * total
	}
	f.Path.Add(&path, counted)
}

// runExperts returns the time of a stage with its dispatches, routed experts and combines. own is
// its time without them, and beside the work of the slowest DP rank. path has the causes of own, and takes the rest.
func (f *Forward) runExperts(s *shape, w *stageWork, own units.Micros, beside *block.Cost, slowLinks units.Micros, path *metrics.Path) units.Micros {
	var load stageLoad
	for _, d := range f.draws {
		load.add(&d.stages[w.stage], d.weight*w.routed)
	}
	load.scaleExperts(w.expertScale)
	calls := units.Micros(w.routed * float64(s.parts*f.plan.Stages[w.stage].MoE))
	overhead := calls * w.experts.Overhead(units.CeilDiv(s.tokens, s.parts))
	padding := calls*w.experts.Overhead(units.CeilDiv(s.handed, s.parts)) - overhead
	if s.routed > s.tokens { // skew slows the padding as it does the real tokens
		padding += (load.experts - load.slow) * max(f.evenExperts(s.routed, s.parts)/f.evenExperts(s.tokens, s.parts)-1, 0)
	}

	out, back := f.gather(s.handed)
	common := calls * (out + back) // communication that every rank takes part in alike
	var unequal units.Micros       // the part of common that comes from the busiest sender
	x := &f.exchanges[s.mode]
	if f.allToAll() {
		if uneven := float64(s.most*f.plan.DP) / float64(s.tokens); uneven > 1 && !f.EvenBatches {
			scale := uneven / float64(calls)
			busiest := collective.Traffic{Copies: scale * load.sent.Copies, Remote: scale * load.sent.Remote}
			unequal = calls*(x.Dispatch(busiest)+x.Combine(busiest)) - load.links
			if x.Fused { // its transfers too run beside the experts
				unequal -= load.experts
			}
			unequal = max(unequal, 0)
			common = unequal
		}
	}
	f.parts = stageParts{
		own: own, beside: *beside, experts: load.experts + overhead, padding: padding, links: (load.links + common) * slowLinks,
		exchange: x, calls: calls, layers: w.routed * float64(f.plan.Stages[w.stage].MoE), microBatches: s.microBatches, slowLinks: slowLinks,
		computeBound: beside.ComputeBound + load.computeBound,
	}
	on := f.schedule.expose(&f.parts)
	on.stall += calls * (f.counting*slowLinks + f.solving)
	exposed, charged := slowLinks*on.links, slowLinks*on.charged
	f.chargeExperts(w, overhead, padding, common*charged+on.stall, float64(charged))

	links := (load.links+common)*exposed + on.stall
	healthy := load.experts - load.slow
	behind := load.skew / (healthy + load.links) // the share of the routed time that skew adds
	if on.own < 1 {
		path.Add(path, on.own-1)
	}
	path.SlowRank += on.experts * load.slow
	path.DPImbalance += unequal * exposed
	path.Skew += behind * (on.experts*healthy + load.links*exposed)
	path.Links += links - (unequal+behind*load.links)*exposed
	path.Compute += on.experts * (1 - behind) * load.computeBound
	path.HBM += on.experts * ((1-behind)*(healthy-load.computeBound) + overhead + padding)
	return on.own*own + (on.experts*(load.experts+overhead+padding) + links)
}

// addOverheads adds what surrounds the layers: the hand-over between stages,
// offloaded weights, and the host.
func (f *Forward) addOverheads(step *Step, s *shape) {
	var gpu units.Micros
	for stage := range f.times {
		var links units.Micros
		if stage+1 < len(f.times) { // a slice from each TP rank
			hop := f.plan.GPU.Group(stage*f.plan.Ranks(), 2, f.plan.Ranks())
			vectors := float64(f.plan.Stack.HandOver(f.plan.Stages[stage+1].First))
			links = f.fabric.Send(hop, vectors*f.device.HiddenBytes(s.most)/float64(f.plan.TP)) * units.Micros(step.LinkSlowdown)
		}
		if f.plan.Offload > 0 {
			links += f.plan.GPU.HostBandwidth.Transfer(f.plan.Offload)
		}
		f.times[stage] += links
		f.pending[stage][metrics.Communication] += links
		f.Path.Links += links
		gpu += f.times[stage]
	}
	requests := units.Micros(s.sequences)
	gap, host := f.terms.StepGap+requests*f.terms.RequestGap, f.terms.HostStep+requests*f.terms.HostRequest
	if f.traits.VerifiesOnHost && f.profile.DraftTokens > 0 {
		host += requests * f.terms.Verify
	} else if step.Composed {
		host = max(0, host-gpu-gap)
	}
	f.addHost(0, gap+host)
	for stage, t := range f.times {
		f.Busy[stage] += t
	}
}

func (f *Forward) addHost(stage int, t units.Micros) {
	if t > 0 {
		f.times[stage] += t
		f.pending[stage][metrics.Host] += t
		f.Path.Host += t
	}
}

// Stall charges every rank for a pause in which weights move between them.
func (f *Forward) Stall(t units.Micros) {
	for stage := range f.Busy {
		f.Busy[stage] += t
		f.pending[stage][metrics.Communication] += t
		f.Path.Rebalancing += t
	}
}

// Placement returns where the experts are.
func (f *Forward) Placement() *skew.Placement { return f.view.placement }

// Place moves the experts.
func (f *Forward) Place(placement *skew.Placement) {
	f.Settle()
	f.view = f.experts.view(f.view.epoch, placement, f.gpuSlowdown)
}

// Slow sets how many times longer each of the replica's GPUs takes to
// compute. nil makes them all healthy.
func (f *Forward) Slow(gpuSlowdown []float64) {
	f.Settle()
	f.slow, gpuSlowdown = gpuSlowdown, f.seated(gpuSlowdown)
	f.gpuSlowdown, f.dpSlowdown = gpuSlowdown, nil
	if gpuSlowdown != nil {
		f.dpSlowdown = make([]units.Micros, f.plan.PP*f.plan.DP)
		for gpu, factor := range gpuSlowdown {
			if seat := f.plan.Seat(gpu); seat.DP != layout.None {
				slowest := &f.dpSlowdown[seat.Stage*f.plan.DP+seat.DP]
				*slowest = max(*slowest, units.Micros(factor))
			}
		}
	}
	if f.experts != nil {
		f.view = f.experts.view(f.view.epoch, f.view.placement, gpuSlowdown)
	}
}
