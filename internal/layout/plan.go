package layout

import (
	"moesim/input"
	"moesim/model"
	"moesim/topology"
	"moesim/units"
)

// A Plan is a legal layout of one model on one kind of GPU.
type Plan struct {
	Layout
	Model  model.Model
	GPU    topology.GPU
	Slots  int // copies of experts in each MoE layer, spares included
	Stages []Stage

	// The links that a replica's groups span. Replicas never straddle a domain
	// that they fit in, so the first stands for all.
	AttentionGroup, ExpertGroup topology.Group
}

// A Stage is a run of layers, and what each of its GPUs holds for them.
type Stage struct {
	First, Layers int                       // the model's layers
	FirstMoE, MoE int                       // the same, counting MoE layers only
	Attention     [model.AttentionKinds]int // layers of each kind

	Weights      units.Bytes // on the fullest GPU, with scales and unquantised parts
	IdealWeights units.Bytes // the same parameters, all at the headline precision
}

// Extras are the weights that a deployment holds beside the model's own.
type Extras struct {
	SpareSlots int  // redundant experts in each MoE layer
	Draft      bool // a layer that drafts tokens
}

// New checks a layout and works out what it puts on each GPU. The error names
// the rule that an illegal layout breaks.
func New(l Layout, m model.Model, gpu topology.GPU, extras Extras) (*Plan, error) {
	p := &Plan{Layout: l.WithDefaults(), Model: m, GPU: gpu, Slots: m.Experts + extras.SpareSlots}
	if problem := p.checkSize(); problem != nil {
		return nil, problem
	}
	p.AttentionGroup, p.ExpertGroup = p.widest(p.TP), p.widest(p.Ranks())
	if problem := p.check(); problem != nil {
		return nil, problem
	}
	if m.CountsOnly() {
		p.Stages = []Stage{p.countedStage()}
	} else {
		p.Stages = p.splitLayers(extras.Draft)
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

// ExpertsPerRank returns the experts of a layer, whole or sliced, on the fullest GPU.
func (p *Plan) ExpertsPerRank() int { return units.CeilDiv(p.Slots, p.EP) }

// SharedTP returns how many ways shared experts are sliced.
func (p *Plan) SharedTP() int {
	if p.SequenceParallel() {
		return 1
	}
	return p.TP
}

// ExpertBytes returns the size of one GPU's slice of one expert in one layer.
func (p *Plan) ExpertBytes() units.Bytes {
	var h holding
	h.add(1, p.Model.Expert(p.Slices())...)
	return h.bytes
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

// KVBytes returns what one token takes on one of a stage's GPUs, over its
// layers of one kind. TP divides it only as far as the KV heads go.
func (p *Plan) KVBytes(s *Stage, kind model.Attention) units.Bytes {
	if s.Attention[kind] == 0 {
		return 0
	}
	return units.Bytes(s.Attention[kind]) * p.Model.KVBytesPerToken(kind, p.TP) / units.Bytes(p.DCP)
}

// StateBytes returns what one request takes on one of a stage's GPUs, whatever its length.
func (p *Plan) StateBytes(s *Stage) units.Bytes {
	if s.Attention[model.Linear] == 0 {
		return 0
	}
	return units.Bytes(s.Attention[model.Linear]) * p.Model.StateBytes(p.TP)
}

type holding struct {
	params int64
	bytes  units.Bytes
}

func (h *holding) add(copies int, matrices ...model.Matrix) {
	for _, m := range matrices {
		h.params += int64(copies) * m.Params()
		h.bytes += units.Bytes(copies) * m.Bytes()
	}
}

func (p *Plan) addLayers(h *holding, s *Stage) {
	for kind, layers := range s.Attention {
		if layers > 0 {
			h.add(layers, p.Model.Projections(model.Attention(kind), p.TP)...)
		}
	}
	if dense := s.Layers - s.MoE; dense > 0 {
		h.add(dense, p.Model.DenseMLP(p.TP)...)
	}
	if s.MoE > 0 {
		h.add(s.MoE, p.Model.Router())
		h.add(s.MoE, p.Model.SharedMLP(p.SharedTP())...)
		h.add(s.MoE*p.ExpertsPerRank(), p.Model.Expert(p.Slices())...)
	}
}

// StageOf returns the layer counts of a stage that has one layer.
func StageOf(layer model.Layer) Stage {
	s := Stage{Layers: 1}
	if s.Attention[layer.Attention] = 1; layer.MoE {
		s.MoE = 1
	}
	return s
}

// splitLayers deals layers to stages as vLLM does: leftovers go to the middle
// stages, since the first and last also hold an embedding matrix.
func (p *Plan) splitLayers(draft bool) []Stage {
	m := &p.Model
	stages := make([]Stage, p.PP)
	first, firstMoE := 0, 0
	for i := range stages {
		s := Stage{First: first, FirstMoE: firstMoE, Layers: m.Layers / p.PP}
		if fromEnd := p.PP - 1 - i; fromEnd >= 1 && fromEnd <= m.Layers%p.PP {
			s.Layers++
		}
		for l := range s.Layers {
			layer := m.Layer(first + l)
			s.Attention[layer.Attention]++
			if layer.MoE {
				s.MoE++
			}
		}
		var h holding
		p.addLayers(&h, &s)
		last := i == p.PP-1
		if i == 0 && (!last || !m.TiedEmbeddings) {
			h.add(1, m.Head(p.TP))
		}
		if last {
			h.add(1, m.Head(p.TP))
		}
		if last && draft {
			p.addLayers(&h, new(StageOf(m.Layer(m.Layers-1))))
		}
		s.Weights, s.IdealWeights = h.bytes, units.Bytes(h.params*int64(m.Weights.Bits())/8)
		stages[i] = s
		first, firstMoE = first+s.Layers, firstMoE+s.MoE
	}
	return stages
}

// countedStage sizes a model that is given by parameter counts alone.
func (p *Plan) countedStage() Stage {
	m := &p.Model
	params := (m.SharedParams/float64(p.TP) + m.ExpertParams*float64(p.ExpertsPerRank())/float64(p.Slices())) / float64(p.PP)
	return Stage{
		Weights:      units.Bytes(params * m.Weights.WeightBytes()),
		IdealWeights: units.Bytes(params * float64(m.Weights.Bits()) / 8),
	}
}
