// Package layout decides what each GPU holds.
//
// A [Layout] names the degrees of parallelism. A [Plan] is a layout checked
// against a model and a GPU; memory, time and bytes are all worked out from
// that one value.
package layout

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"moesim/input"
	"moesim/internal/collective"
	"moesim/units"
)

// MaxGPUs is the largest deployment that can be simulated.
const MaxGPUs = 1 << 17

// MaxReplicaGPUs is the largest single replica that can be simulated.
const MaxReplicaGPUs = 2048

// DeepEP picks DeepEP's mode for each step: high throughput when any rank
// prefills, and low latency otherwise.
const DeepEP collective.Backend = "deepep"

// Layout is how a model is spread over GPUs. As in vLLM, a replica has
// TP x DP x PP GPUs, and FFN more if its experts have their own. Its keys are those of a scenario's [layout] table.
type Layout struct {
	TP       int `toml:"tp" help:"Tensor parallelism: GPUs that share one batch's attention; with no layout, the smallest that fits"`
	DP       int `toml:"dp" help:"Attention data parallelism: batches that step in lockstep and share the experts"`
	EP       int `toml:"ep" help:"Expert groups; 1 slices every expert over all tp x dp GPUs"`
	PP       int `toml:"pp" help:"Pipeline stages"`
	DCP      int `toml:"dcp" help:"Decode context parallelism: TP ranks that divide each request's KV cache"`
	Replicas int `toml:"replicas" help:"Independent copies"`

	AllToAll collective.Backend `toml:"all2all" choices:"allgather,deepep-ht,deepep-ll,deepep,nvl-one-sided,deepep-v2,mori,mega-moe,m2n" help:"How tokens reach experts when dp is above 1; deepep picks its mode for each step"`
	Overlap  bool               `toml:"overlap" help:"Run two micro-batches, one computing while the other communicates"`
	Offload  units.Bytes        `toml:"offload" help:"Weights that each GPU keeps in host memory and reads on every step"`

	SingleBatchOverlap bool `toml:"single_batch_overlap" help:"Send the experts' outputs back while their last GEMM runs, with no second micro-batch"`

	PCP  int `toml:"pcp" help:"Prefill context parallelism: TP ranks that divide each prompt's tokens, in place of its heads"`
	DWDP int `toml:"dwdp" help:"Distributed-weight data parallelism: replicas of one GPU that each keep a part of the experts, and fetch the rest"`

	FFN          int    `toml:"ffn" help:"Attention-FFN disaggregation: further GPUs in each replica, which hold all its routed experts"`
	FFNGPU       string `toml:"ffn_gpu" help:"The preset of those GPUs, if not that of [cluster]"`
	MicroBatches int    `toml:"micro_batches" help:"Parts of a batch that take turns on the attention and FFN GPUs; 2 by default"`
}

var (
	namePattern   = regexp.MustCompile(`^(?:(\d+)x)?((?:x?(?:tp|dp|pp|dcp|pcp|dwdp)\d+)*)(?:(\+?ep(\d*))|\+?ffn(\d+))?$`)
	degreePattern = regexp.MustCompile(`([a-wyz]+)(\d+)`)
	separators    = strings.NewReplacer(" ", "", "*", "x", "×", "x")
)

// Parse reads a layout's name, such as "tp8", "dp8+ep", "tp2xdp4+ep",
// "tp8+ep4", "tp8xpp2", "4xtp2", "tp8xpcp8", "dwdp4" or "dp48+ffn16".
func Parse(name string) (Layout, error) {
	problem := input.Problemf("", "%q is not a layout", name).
		Try("write it like tp8, tp8+ep, dp8+ep, tp2xdp4+ep, tp8+ep4, tp8xpp2, 4xtp2, tp8xpcp8, dwdp4 or dp48+ffn16")
	m := namePattern.FindStringSubmatch(separators.Replace(strings.ToLower(name)))
	if m == nil || m[2] == "" {
		return Layout{}, problem
	}
	var l Layout
	degrees := map[string]*int{
		"tp": &l.TP, "dp": &l.DP, "pp": &l.PP, "dcp": &l.DCP, "ep": &l.EP, "replicas": &l.Replicas,
		"pcp": &l.PCP, "dwdp": &l.DWDP, "ffn": &l.FFN,
	}
	given := degreePattern.FindAllStringSubmatch(m[2], -1)
	given = append(given, []string{"", "replicas", m[1]}, []string{"", "ep", m[4]}, []string{"", "ffn", m[5]})
	for _, g := range given {
		if g[2] == "" {
			continue
		}
		n, err := strconv.Atoi(g[2])
		if err != nil || n < 1 || n > MaxGPUs || *degrees[g[1]] != 0 {
			return Layout{}, problem.Try("give %s once, from 1 to %d", g[1], MaxGPUs)
		}
		*degrees[g[1]] = n
	}
	l.Replicas *= max(l.DWDP, 1)                     // a name counts DWDP groups
	for _, degree := range []*int{&l.PCP, &l.DWDP} { // for these, none is 0
		if *degree == 1 {
			*degree = 0
		}
	}
	l = l.WithDefaults()
	if m[3] != "" && m[4] == "" {
		l.EP = l.Ranks()
	}
	l.AllToAll = ""
	return l, nil
}

// WithDefaults makes each unset degree 1, and the unset backend all-gather. A DWDP layout
// has one group, and FFN GPUs hold whole experts, which M2N reaches.
func (l Layout) WithDefaults() Layout {
	l.Replicas = cmp.Or(l.Replicas, l.DWDP)
	if l.FFN > 0 {
		l.EP, l.AllToAll = cmp.Or(l.EP, l.FFN), cmp.Or(l.AllToAll, collective.M2N)
	}
	for _, degree := range []*int{&l.TP, &l.DP, &l.EP, &l.PP, &l.DCP, &l.Replicas} {
		*degree = max(*degree, 1)
	}
	if l.AllToAll == "" {
		l.AllToAll = collective.AllGather
	}
	return l
}

// String returns the name that [Parse] reads.
func (l Layout) String() string {
	var parts []string
	if groups := l.Replicas / max(l.DWDP, 1); groups > 1 {
		parts = append(parts, strconv.Itoa(groups))
	}
	add := func(name string, degree int, show bool) {
		if show {
			parts = append(parts, name+strconv.Itoa(degree))
		}
	}
	add("tp", l.TP, l.TP > 1 || l.DP <= 1 && l.DWDP <= 1)
	add("dp", l.DP, l.DP > 1)
	add("pp", l.PP, l.PP > 1)
	add("dcp", l.DCP, l.DCP > 1)
	add("pcp", l.PCP, l.PCP > 1)
	add("dwdp", l.DWDP, l.DWDP > 1)
	name := strings.Join(parts, "x")
	switch {
	case l.FFN > 0:
		return fmt.Sprintf("%s+ffn%d", name, l.FFN)
	case l.EP <= 1:
		return name
	case l.EP == l.Ranks():
		return name + "+ep"
	default:
		return fmt.Sprintf("%s+ep%d", name, l.EP)
	}
}

// Ranks returns the GPUs of one pipeline stage.
func (l Layout) Ranks() int { return l.AttentionRanks() + l.FFN }

// AttentionRanks returns the GPUs of a stage that run attention, which are its first.
func (l Layout) AttentionRanks() int { return l.TP * l.DP }

// ExpertRanks returns the GPUs of a stage that together hold its experts, which are its last.
func (l Layout) ExpertRanks() int { return cmp.Or(l.FFN, l.AttentionRanks()) }

// ExpertGPU returns a replica's first GPU that holds an EP rank's experts in a stage.
func (l Layout) ExpertGPU(stage, ep int) int {
	return (stage+1)*l.Ranks() - l.ExpertRanks() + ep*l.Slices()
}

// Slices returns how many GPUs divide each expert.
func (l Layout) Slices() int { return l.ExpertRanks() / l.EP }

// ReplicaGPUs returns the GPUs of one replica.
func (l Layout) ReplicaGPUs() int { return l.Ranks() * l.PP }

// GPUs returns the GPUs of all replicas.
func (l Layout) GPUs() int { return l.ReplicaGPUs() * l.Replicas }

// WholeExperts reports whether DP ranks send tokens to each other's whole experts, which is
// what all-to-all backends and micro-batch overlap need.
func (l Layout) WholeExperts() bool { return l.DP > 1 && l.EP == l.Ranks() }

// SequenceParallel reports whether the TP ranks of a DP rank each route their
// own part of its tokens.
func (l Layout) SequenceParallel() bool { return l.TP > 1 && (l.WholeExperts() || l.FFN > 0) }

// None is the DP rank of a GPU that runs no attention, and the EP rank of one that holds no experts.
const None = -1

// Seat is a GPU's place in its replica.
type Seat struct {
	DP    int // its attention group
	Stage int
	EP    int // the part of its stage's experts that it holds, whole or sliced
}

// Seat locates a replica's GPU. A stage's GPUs are adjacent, so that its
// collectives use the fastest links.
func (l Layout) Seat(gpu int) Seat {
	rank := gpu % l.Ranks()
	seat := Seat{DP: None, Stage: gpu / l.Ranks(), EP: None}
	if rank < l.AttentionRanks() {
		seat.DP = rank / l.TP
	}
	if first := l.ExpertGPU(0, 0); rank >= first {
		seat.EP = (rank - first) / l.Slices()
	}
	return seat
}

// AttentionGroups lists the GPUs, of all replicas, that share each batch's attention.
func (l Layout) AttentionGroups() [][]int {
	return l.groups(l.TP, func(s Seat) bool { return s.DP != None })
}

// ExpertGroups lists the GPUs that together hold each copy of a stage's experts.
func (l Layout) ExpertGroups() [][]int {
	return l.groups(l.ExpertRanks()*max(l.DWDP, 1), func(s Seat) bool { return s.EP != None })
}

// groups cuts the GPUs that have some kind of seat into runs of the given size.
func (l Layout) groups(size int, has func(Seat) bool) [][]int {
	var gpus []int
	for gpu := range l.GPUs() {
		if has(l.Seat(gpu)) {
			gpus = append(gpus, gpu)
		}
	}
	return slices.Collect(slices.Chunk(gpus, size))
}
