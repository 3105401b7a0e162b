package layout

import (
	"moesim/input"
	"moesim/internal/block"
	"moesim/internal/collective"
	"moesim/model"
	"moesim/topology"
	"moesim/units"
)

// A Plan is a legal layout of one model on some GPUs.
type Plan struct {
	Layout
	Model   model.Model
	Stack   block.Stack // the model's layers
	GPU     topology.GPU
	Slots   int  // copies of experts in each MoE layer, spares included
	EPLB    bool // a balancer places the experts
	Stages  []Stage
	Drafter *block.Drafter // on the last stage; nil without speculation
	Routed  block.Routed   // the block that has the routed experts; nil if there is none

	// ExpertsGPU is the kind of GPU that runs the routed experts: GPU, unless FFN GPUs are of another.
	ExpertsGPU topology.GPU

	gathered int // see [block.Split]

	// The links that a replica's groups span. Replicas never straddle a domain
	// that they fit in, so the first stands for all. ExpertGroup has all the GPUs that exchange tokens.
	AttentionGroup, ExpertGroup topology.Group
}

// A Stage is a run of layers, and what each of its GPUs holds for them.
type Stage struct {
	First, Layers int // the model's layers
	FirstMoE, MoE int // the same, counting MoE layers only
	Blocks        []block.Group
	DraftBlocks   []block.Group // the drafter's, which have weights and caches too

	Weights      units.Bytes // on the fullest GPU, with scales and unquantised parts
	Loaded       units.Bytes // Weights, with the copies and the padding that the engine adds
	IdealWeights units.Bytes // the same parameters, all at the headline precision
	FFNWeights   units.Bytes // loaded on the fullest FFN GPU, if there are any; the three above are then an attention GPU's
}

// Extras are the weights that a deployment holds beside the model's own.
type Extras struct {
	SpareSlots int            // redundant experts in each MoE layer
	Drafter    *block.Drafter // nil without speculation
	EPLB       bool           // with the tables that a balancer keeps
	// GatheredMLPs divides dense MLPs, shared experts and the head over all DP ranks, where those gather their tokens anyway.
	GatheredMLPs bool
}

// New checks a layout and works out what it puts on each GPU. The error names
// the rule that an illegal layout breaks.
func New(l Layout, m model.Model, gpu topology.GPU, extras Extras) (*Plan, error) {
	p := &Plan{Layout: l.WithDefaults(), Model: m, Stack: m.Stack(), GPU: gpu, Slots: m.Experts + extras.SpareSlots}
	p.Drafter, p.EPLB = extras.Drafter, extras.EPLB
	if extras.GatheredMLPs && p.AllToAll == collective.AllGather {
		p.gathered = p.DP
	}
	if problem := p.checkSize(); problem != nil {
		return nil, problem
	}
	p.AttentionGroup, p.ExpertGroup = p.widest(p.TP), p.widest(p.Ranks())
	if problem := p.chooseExpertsGPU(); problem != nil {
		return nil, problem
	}
	if problem := p.divideContext(); problem != nil {
		return nil, problem
	}
	if problem := p.check(); problem != nil {
		return nil, problem
	}
	if m.CountsOnly() {
		p.Stages = []Stage{p.countedStage()}
	} else {
		p.Stages = p.splitLayers()
	}
	if p.Offload > p.Fullest().Weights {
		return nil, input.Problemf("layout.offload", "%v is more than the %v of weights on a GPU", p.Offload, p.Fullest().Weights)
	}
	return p, nil
}

// widest returns the most widely spread of a replica's runs of n GPUs.
func (p *Plan) widest(n int) topology.Group {
	widest := p.GPU.Group(0, n, 1)
	for first := n; first < p.ReplicaGPUs(); first += n {
		if g := p.GPU.Group(first, n, 1); g.Domains > widest.Domains || g.Racks > widest.Racks {
			widest = g
		}
	}
	return widest
}

// ExpertsPerRank returns the experts of a layer, whole or sliced, that the fullest GPU runs.
func (p *Plan) ExpertsPerRank() int { return units.CeilDiv(p.Slots, p.EP) }

// Split returns how the layout divides each block.
func (p *Plan) Split() block.Split {
	return block.Split{TP: p.TP, DCP: p.DCP, Slices: p.Slices(), Gathered: p.gathered, SequenceParallel: p.SequenceParallel()}
}

// Expert returns one GPU's slice of one routed expert, or nil if the model lists none.
func (p *Plan) Expert() []block.Matrix {
	if p.Routed == nil {
		return nil
	}
	return p.Routed.Expert(p.Slices())
}

// ExpertBytes returns the size of one GPU's slice of one expert in one layer.
func (p *Plan) ExpertBytes() units.Bytes { return block.Bytes(p.Expert()...) }

// DispatchWidth returns how many values a token sends to an expert, and gets back.
func (p *Plan) DispatchWidth() int {
	if expert := p.Expert(); expert != nil {
		return expert[0].In
	}
	return p.Model.Hidden
}

// Fullest returns the stage with the most weights.
func (p *Plan) Fullest() *Stage {
	fullest := &p.Stages[0]
	for i := range p.Stages {
		if p.Stages[i].Weights > fullest.Weights {
			fullest = &p.Stages[i]
		}
	}
	return fullest
}

// weights is a running total of matrices.
type weights struct {
	params int64
	bytes  units.Bytes
	added  units.Bytes // on loading
	ffn    units.Bytes // on an FFN GPU, which the others leave out
}

func (w *weights) add(copies int, matrices ...block.Matrix) {
	w.params += int64(copies) * block.Params(matrices...)
	w.bytes += units.Bytes(copies) * block.Bytes(matrices...)
}

func (p *Plan) addBlocks(w *weights, groups []block.Group) {
	for _, g := range groups {
		f := g.Footprint(p.Split())
		w.add(g.Count, f.Matrices...)
		w.added += units.Bytes(g.Count) * f.Derived
		routed, ok := g.Block.(block.Routed)
		if !ok {
			continue
		}
		experts, expert := g.Count*p.ExpertsKept(), routed.Expert(p.Slices())
		if p.FFN > 0 {
			w.ffn += units.Bytes(experts) * (block.Bytes(expert...) + padding(expert))
			continue
		}
		w.add(experts, expert...)
		w.added += units.Bytes(experts) * padding(expert)
	}
}

// padding returns what an expert grows by when it is loaded. MXFP4 kernels take whole
// tiles of its hidden size and its width (vLLM's quantization/mxfp4.py).
func padding(expert []block.Matrix) units.Bytes {
	const hiddenTile, widthTile = 256, 128
	down := expert[len(expert)-1]
	if down.Precision != units.MXFP4 {
		return 0
	}
	padded := units.CeilDiv(down.In, widthTile) * widthTile * units.CeilDiv(down.Out, hiddenTile) * hiddenTile
	return units.Bytes(float64(block.Bytes(expert...)) * (float64(padded)/float64(down.In*down.Out) - 1))
}

// splitLayers deals layers to stages as vLLM does: leftovers go to the middle
// stages, since the first and last also hold an embedding matrix.
func (p *Plan) splitLayers() []Stage {
	m := &p.Model
	stages := make([]Stage, p.PP)
	first, firstMoE := 0, 0
	for i := range stages {
		s := Stage{First: first, FirstMoE: firstMoE, Layers: m.Layers / p.PP}
		if fromEnd := p.PP - 1 - i; fromEnd >= 1 && fromEnd <= m.Layers%p.PP {
			s.Layers++
		}
		layers := p.Stack.Layers[first:][:s.Layers]
		s.Blocks = block.Groups(layers...)
		for _, layer := range layers {
			if routed := layer.Routed(); routed != nil {
				p.Routed = routed
				s.MoE++
			}
		}
		var w weights
		p.addBlocks(&w, s.Blocks)
		last := i == p.PP-1
		if i == 0 && (!last || !p.Stack.TiedEmbeddings) {
			w.add(1, p.Stack.Embedding(p.TP))
		}
		if last {
			w.add(1, p.Stack.Head(p.Split().MLPRanks()))
		}
		if last && p.Drafter != nil {
			s.DraftBlocks = block.Groups(p.Drafter.Layers...)
			p.addBlocks(&w, s.DraftBlocks)
		}
		s.Weights, s.IdealWeights = w.bytes, units.Bytes(w.params*int64(m.Weights.Bits())/8)
		s.Loaded, s.FFNWeights = w.bytes+w.added+fetchBuffers*p.FetchBytes(), w.ffn
		stages[i] = s
		first, firstMoE = first+s.Layers, firstMoE+s.MoE
	}
	return stages
}

// countedStage sizes a model that is given by parameter counts alone.
func (p *Plan) countedStage() Stage {
	m := &p.Model
	params := (m.SharedParams/float64(p.TP) + m.ExpertParams*float64(p.ExpertsPerRank())/float64(p.Slices())) / float64(p.PP)
	bytes := units.Bytes(params * m.Weights.WeightBytes())
	return Stage{
		Weights: bytes, Loaded: bytes,
		IdealWeights: units.Bytes(params * float64(m.Weights.Bits()) / 8),
	}
}
