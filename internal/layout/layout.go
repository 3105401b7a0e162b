// Package layout decides what each GPU holds.
//
// A [Layout] names the degrees of parallelism. A [Plan] is a layout checked
// against a model and a GPU; memory, time and bytes are all worked out from
// that one value.
package layout

import (
	"fmt"
	"regexp"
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
// TP x DP x PP GPUs. Its keys are those of a scenario's [layout] table.
type Layout struct {
	TP       int `toml:"tp" help:"Tensor parallelism: GPUs that share one batch's attention; with no layout, the smallest that fits"`
	DP       int `toml:"dp" help:"Attention data parallelism: batches that step in lockstep and share the experts"`
	EP       int `toml:"ep" help:"Expert groups; 1 slices every expert over all tp x dp GPUs"`
	PP       int `toml:"pp" help:"Pipeline stages"`
	DCP      int `toml:"dcp" help:"Decode context parallelism: TP ranks that divide each request's KV cache"`
	Replicas int `toml:"replicas" help:"Independent copies"`

	AllToAll collective.Backend `toml:"all2all" choices:"allgather,deepep-ht,deepep-ll,deepep,nvl-one-sided,deepep-v2,mori,mega-moe" help:"How tokens reach experts when dp is above 1; deepep picks its mode for each step"`
	Overlap  bool               `toml:"overlap" help:"Run two micro-batches, one computing while the other communicates"`
	Offload  units.Bytes        `toml:"offload" help:"Weights that each GPU keeps in host memory and reads on every step"`
}

var (
	namePattern   = regexp.MustCompile(`^(?:(\d+)x)?((?:x?(?:tp|dp|pp|dcp)\d+)*)(\+?ep(\d*))?$`)
	degreePattern = regexp.MustCompile(`([a-wyz]+)(\d+)`)
	separators    = strings.NewReplacer(" ", "", "*", "x", "×", "x")
)

// Parse reads a layout's name, such as "tp8", "dp8+ep", "tp2xdp4+ep",
// "tp8+ep4", "tp8xpp2" or "4xtp2".
func Parse(name string) (Layout, error) {
	problem := input.Problemf("", "%q is not a layout", name).
		Try("write it like tp8, tp8+ep, dp8+ep, tp2xdp4+ep, tp8+ep4, tp8xpp2 or 4xtp2")
	m := namePattern.FindStringSubmatch(separators.Replace(strings.ToLower(name)))
	if m == nil || m[2] == "" {
		return Layout{}, problem
	}
	var l Layout
	degrees := map[string]*int{"tp": &l.TP, "dp": &l.DP, "pp": &l.PP, "dcp": &l.DCP, "ep": &l.EP, "replicas": &l.Replicas}
	given := append(degreePattern.FindAllStringSubmatch(m[2], -1), []string{"", "replicas", m[1]}, []string{"", "ep", m[4]})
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
	l = l.WithDefaults()
	if m[3] != "" && m[4] == "" {
		l.EP = l.Ranks()
	}
	l.AllToAll = ""
	return l, nil
}

// WithDefaults makes each unset degree 1, and the unset backend all-gather.
func (l Layout) WithDefaults() Layout {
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
	if l.Replicas > 1 {
		parts = append(parts, strconv.Itoa(l.Replicas))
	}
	add := func(name string, degree int, show bool) {
		if show {
			parts = append(parts, name+strconv.Itoa(degree))
		}
	}
	add("tp", l.TP, l.TP > 1 || l.DP <= 1)
	add("dp", l.DP, l.DP > 1)
	add("pp", l.PP, l.PP > 1)
	add("dcp", l.DCP, l.DCP > 1)
	name := strings.Join(parts, "x")
	switch {
	case l.EP <= 1:
		return name
	case l.EP == l.Ranks():
		return name + "+ep"
	default:
		return fmt.Sprintf("%s+ep%d", name, l.EP)
	}
}

// Ranks returns the GPUs of one pipeline stage, which together hold its experts.
func (l Layout) Ranks() int { return l.TP * l.DP }

// Slices returns how many GPUs divide each expert.
func (l Layout) Slices() int { return l.Ranks() / l.EP }

// ReplicaGPUs returns the GPUs of one replica.
func (l Layout) ReplicaGPUs() int { return l.Ranks() * l.PP }

// GPUs returns the GPUs of all replicas.
func (l Layout) GPUs() int { return l.ReplicaGPUs() * l.Replicas }

// WholeExperts reports whether DP ranks send tokens to whole experts, which is
// what all-to-all backends and micro-batch overlap need.
func (l Layout) WholeExperts() bool { return l.DP > 1 && l.EP == l.Ranks() }

// SequenceParallel reports whether the TP ranks of a DP rank each route their
// own part of its tokens.
func (l Layout) SequenceParallel() bool { return l.TP > 1 && l.WholeExperts() }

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
	return Seat{DP: rank / l.TP, Stage: gpu / l.Ranks(), EP: rank / l.Slices()}
}

// Groups cuts all GPUs into runs of the given size: TP for the attention
// groups, and Ranks for the expert groups.
func (l Layout) Groups(size int) [][]int {
	groups := make([][]int, l.GPUs()/size)
	for gpu := range l.GPUs() {
		groups[gpu/size] = append(groups[gpu/size], gpu)
	}
	return groups
}
