// Package launch translates between scenarios and the commands that start
// vLLM, SGLang and TensorRT-LLM.
//
// [Command] and [Benchmark] write the lines that deploy and measure a
// configuration. [Parse] reads a pasted command or script, and runs nothing.
package launch

import (
	"regexp"

	"moesim/internal/collective"
	"moesim/internal/layout"
)

// A dialect is one engine's command line.
type dialect struct {
	engine   string
	launcher *regexp.Regexp // matches the word after which the engine's arguments begin
	port     int            // that it listens on by default
	flags    []flag
	// others are the spellings of the flags that readLayout and readRest take. If it is nil, no flag may be abbreviated.
	others []string
	// readLayout comes before the flags are read, and readRest takes what they cannot express.
	readLayout, readRest func(*server)
	write                func(*writer)
}

var dialects = []*dialect{&vllm, &sglang, &trtllm}

// A flag is an option that stands for one scenario key.
type flag struct {
	names string // its spellings, between spaces
	key   string
	// values translates the engine's words, in lower case, to the key's. A switch is "true"
	// or "false". Other words leave the flag unused. Nil passes any value through.
	values map[string]string
	// like has further words, for things that are not modelled, with the nearest value that is.
	like map[string]string
	// shared marks a limit on all DP ranks together.
	shared bool
	// when, if set, says whether the flag acts on this server.
	when func(*server) bool
}

// The translations of switches.
var (
	same     = map[string]string{"true": "true", "false": "false"}
	opposite = map[string]string{"true": "false", "false": "true"}
	eager    = map[string]string{"true": "off"}
	periodic = map[string]string{"true": "periodic"}
)

var kvFormats = map[string]string{
	"fp8": "fp8", "fp8_e4m3": "fp8", "fp8_e5m2": "fp8", "fp8_ds_mla": "fp8", "bf16": "bf16", "bfloat16": "bf16",
}

// moeKernels has the names that vLLM and SGLang share.
var moeKernels = map[string]string{
	"triton": "triton", "cutlass": "cutlass", "flashinfer_cutlass": "cutlass", "flashinfer_trtllm": "trtllm",
	"flashinfer_trtllm_routed": "trtllm", "deep_gemm": "deepgemm", "marlin": "marlin",
}

func (s *server) spreadsExperts() bool { return s.layout.EP > 1 }
func (s *server) hasExperts() bool     { return s.model == nil || s.model.Experts > 0 }
func (s *server) sharesExperts() bool  { return s.model == nil || s.model.SharedExperts > 0 }
func (s *server) capturesGraphs() bool { return s.value("engine.graphs") != "off" }
func (s *server) hasDP() bool          { return s.layout.DP > 1 }
func (s *server) rebalances() bool     { return s.value("balance.eplb") == "periodic" }
func (s *server) balances() bool       { return s.value("balance.eplb") != "" }
func (s *server) wholeExperts() bool   { return s.layout.WholeExperts() }

func (s *server) backend() collective.Backend { return collective.Backend(s.value("layout.all2all")) }
func (s *server) hasAllToAll() bool           { return s.backend() != "" && s.backend() != collective.AllGather }
func (s *server) lowLatency() bool            { return isLowLatency(s.backend()) }

func isLowLatency(b collective.Backend) bool { return b == collective.DeepEPLL || b == layout.DeepEP }
