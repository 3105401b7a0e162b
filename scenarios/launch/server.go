package launch

import (
	"fmt"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"moesim/engine"
	"moesim/input"
	"moesim/internal/layout"
	"moesim/model"
	"moesim/scenarios"
	"moesim/sim"
	"moesim/units"
)

// A server is one launch command, being read into settings.
type server struct {
	options
	dialect *dialect
	disk    disk
	model   *model.Model   // nil if it is not known yet
	release engine.Profile // with a version if the script gives one

	role     sim.Role // empty unless the command says that it is one side of two
	layout   layout.Layout
	peers    int // the replicas that it needs, itself included, if it says
	settings []setting
	notes    []string
	problems []error

	sized bool     // it has a flag for some degree of parallelism
	joins bool     // see [server.readNodes]
	ports []string // of the replicas that it stands for
}

// A setting is a scenario's, with the flags that gave it.
type setting struct {
	key, value string
	from       *option
}

// eitherSide is the role of a server that is disaggregated, and does not say on which side.
const eitherSide sim.Role = "either"

func (s *server) read() {
	s.dialect.readLayout(s)
	s.layout.TP, s.layout.DP, s.layout.PP = max(s.layout.TP, 1), max(s.layout.DP, 1), max(s.layout.PP, 1)
	if !s.hasExperts() { // the DP ranks of a dense model are independent
		s.layout.Replicas, s.layout.DP, s.layout.EP = max(s.layout.Replicas, 1)*s.layout.DP, 1, 1
	}
	s.readQuantization()
	for _, f := range s.dialect.flags {
		s.readFlag(f)
	}
	s.dialect.readRest(s)
	s.readNodes()
	s.take("trust-remote-code") // the model's sizes come from its preset
	if !s.sized {
		s.notes = append(s.notes, s.whyOneGPU())
	}
}

// whyOneGPU says that a command has no parallelism, and names what it may have been hidden in.
func (s *server) whyOneGPU() string {
	const note = "the command has no flag for parallelism, so its layout is tp1"
	for _, o := range s.options {
		if o.name == "" && isUnknown(o.value) {
			return fmt.Sprintf("%s; if one is in %.40s, set that on a line above", note, o.value)
		}
	}
	return note
}

func (s *server) readFlag(f flag) {
	o := s.find(f.names)
	if o == nil || f.when != nil && !f.when(s) {
		return
	}
	value := o.value
	switch k := scenarios.Schema().Lookup(f.key); {
	case f.like[strings.ToLower(value)] != "":
		value = f.like[strings.ToLower(value)]
		s.notes = append(s.notes, o.spelled+" "+o.value+" is not modelled, and is simulated as its nearest kind, "+value)
	case f.values != nil:
		value = f.values[strings.ToLower(value)]
	case value == "auto" || value == "-1" || value == "null": // the engine chooses
		return
	case k.Type == reflect.TypeFor[units.Bytes]():
		value = byteCount.ReplaceAllStringFunc(value, func(suffix string) string { return byteUnits[suffix] })
	case k.Type.Kind() == reflect.Int:
		n := s.count(f.names)
		if f.shared {
			n = max(n/max(s.layout.DP, s.layout.DWDP), 1)
		}
		value = strconv.Itoa(n)
	}
	if value != "" {
		s.set(f.key, value, f.names)
	}
}

// set records a setting that the named flags gave.
func (s *server) set(key, value, names string) {
	s.take(names)
	s.unset(key)
	s.settings = append(s.settings, setting{key, value, s.find(names)})
}

func (s *server) unset(key string) {
	s.settings = slices.DeleteFunc(s.settings, func(old setting) bool { return old.key == key })
}

// value returns what a key has been set to, or "".
func (s *server) value(key string) string {
	for _, one := range s.settings {
		if one.key == key {
			return one.value
		}
	}
	return ""
}

var humanCount = regexp.MustCompile(`^(\d+(?:\.\d+)?)([kKmM]?)$`)

// As in vLLM, a size is in bytes, or 8g is 8 GB and 8G is 8 GiB.
var (
	byteCount = regexp.MustCompile(`[kKmMgG]?$`)
	byteUnits = map[string]string{"": " B", "k": " kB", "K": " KiB", "m": " MB", "M": " MiB", "g": " GB", "G": " GiB"}
)

// count takes a whole number, or 0 if there is no such flag. As in vLLM, 8k is 8,000 and 8K is 8,192.
func (s *server) count(names string) int {
	if !s.has(names) {
		return 0
	}
	text := s.take(names)
	if m := humanCount.FindStringSubmatch(text); m != nil {
		n, _ := strconv.ParseFloat(m[1], 64) // the pattern admits only numbers
		n *= map[string]float64{"": 1, "k": 1e3, "K": 1 << 10, "m": 1e6, "M": 1 << 20}[m[2]]
		if n == math.Trunc(n) && n <= math.MaxInt32 {
			return int(n)
		}
	}
	if isUnknown(text) {
		s.refuse(names, "%.40q is not a whole number that is known here; set its variable on a line above, or write its value out", text)
		return 0
	}
	s.refuse(names, "%.40q is not a whole number below 2^31; write its value out", text)
	return 0
}

// degree takes a degree of parallelism, which is 1 by default.
func (s *server) degree(names string) int {
	before := len(s.problems)
	s.sized = s.sized || s.has(names)
	n := s.count(names)
	if s.has(names) && len(s.problems) == before && (n < 1 || n > layout.MaxReplicaGPUs) {
		s.refuse(names, "%d is outside 1 to %d", n, layout.MaxReplicaGPUs)
	}
	return min(max(n, 1), layout.MaxReplicaGPUs)
}

func (s *server) refuse(names, format string, args ...any) {
	s.problems = append(s.problems, input.Problemf("", format, args...).At(s.find(names).origin(), 0))
}

var weightFormats = map[string]units.Precision{
	"fp8": units.FP8, "w8a8_fp8": units.FP8Tensor, "modelopt_fp8": units.FP8Tensor,
	"modelopt_fp4": units.NVFP4, "nvfp4": units.NVFP4, "mxfp4": units.MXFP4,
	"awq": units.INT4, "awq_marlin": units.INT4, "gptq": units.INT4, "gptq_marlin": units.INT4, "moe_wna16": units.INT4,
}

// readQuantization changes the weights, unless the flag only names what the checkpoint has.
func (s *server) readQuantization() {
	const names = "quantization q"
	if o := s.find(names); o != nil {
		switch format, known := weightFormats[strings.ToLower(o.value)]; {
		case !known:
		case s.model != nil && s.model.Weights.Bits() == format.Bits():
			s.take(names)
		default:
			s.set("model.weights", string(format), names)
		}
	}
}

// readOffload takes the flag that vLLM and SGLang share. Both count in GiB.
func (s *server) readOffload() {
	const name = "cpu-offload-gb"
	if size := s.take(name); size != "" {
		s.set("layout.offload", size+" GiB", name)
	}
}

// readGraphRequests takes a limit on captured batches that counts requests, not tokens.
func (s *server) readGraphRequests(names string) {
	if s.has(names) && s.capturesGraphs() {
		drafts, _ := strconv.Atoi(s.value("engine.draft_tokens")) // unset is 0
		s.set("engine.max_graph_tokens", strconv.Itoa(s.count(names)*(1+drafts)), names)
	}
}

// canRegroup reports whether an elastic group would have DP ranks to lose, and a balancer to place their experts.
func (s *server) canRegroup() bool {
	return s.wholeExperts() && (s.balances() || s.has("init-expert-location")) && s.layout.PP <= 1
}
