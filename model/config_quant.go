package model

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"moesim/units"
)

var (
	// selectiveKey matches quantisation keys that suggest a choice of modules.
	selectiveKey = regexp.MustCompile(`expert|moe|layer|module|skip|ignore|exclu|spars|kv|extra|head|embed`)
	// inertQuantKey matches those that only record how the checkpoint was made.
	inertQuantKey = regexp.MustCompile(`fuse|cache_block_outputs|preceding_first_block|kv_cache_(group|post_rope)`)
)

// A scheme says which precision each module of a checkpoint has.
type scheme struct {
	naming
	excluded   moduleSet       // left in BF16
	targeted   []target        // otherwise the first that matches decides
	general    units.Precision // of the linear modules that remain
	fp4Experts bool            // the routed experts that remain are MXFP4
	ordered    bool            // the file's order, which JSON loses, decides between an exclusion and a target
	fp8KV      bool
}

type target struct {
	modules   moduleSet
	precision units.Precision
}

// precisionOf returns a module's precision, which is otherwise unless a list names it, or "" if the lists leave it open.
func (s *scheme) precisionOf(spellings []string, otherwise units.Precision) units.Precision {
	excluded := slices.ContainsFunc(spellings, s.excluded.contains)
	if excluded && !s.ordered {
		return units.BF16
	}
	i := slices.IndexFunc(s.targeted, func(t target) bool { return slices.ContainsFunc(spellings, t.modules.contains) })
	switch {
	case excluded && i >= 0:
		return ""
	case excluded:
		return units.BF16
	case i >= 0:
		return s.targeted[i].precision
	}
	return cmp.Or(otherwise, units.BF16)
}

// withQuantization applies a config's quantization_config and the quantisation
// file beside it, either of which may be absent. blank has what the rest of the config says.
func withQuantization(plain Model, blank scheme, embedded, file object) (Model, error) {
	m, first := plain, blank
	if embedded.present() {
		first.read(embedded)
		m.applyScheme(embedded, &first)
		if err := embedded.problems.err(); err != nil {
			return Model{}, err
		}
	}
	if !file.present() {
		return m, nil
	}
	stated, second := m.Weights, blank
	if nested := file.object("quantization"); nested.present() {
		file = nested
	}
	if file.has("quantized_layers") && embedded.word("quant_method") == "fp8" { // some modules of an FP8 checkpoint were quantised again
		second.general, second.excluded = first.general, first.excluded
	}
	m = plain
	second.read(file)
	m.applyScheme(file, &second)
	if embedded.present() && m.Weights != stated && file.problems.err() == nil {
		file.refuse("gives %s weights, but quantization_config in %s gives %s", m.Weights, embedded.problems.file, stated)
	}
	if !embedded.present() && second.general != "" && len(second.excluded.entries) == 0 {
		m.assume("The quantisation lists no modules, so all are taken to be quantised.")
	}
	return m, file.problems.err()
}

func (s *scheme) read(q object) {
	exclusions := []string{"modules_to_not_convert", "ignored_layers", "exclude", "ignore", "exclude_modules"}
	mixed := q.word("quant_algo") == "mixed_precision"
	if mixed { // ModelOpt's own exclusions then only name what it left as it was
		exclusions = exclusions[:3]
		q.skip("ignore", "exclude_modules", "moe_quant_algo")
		s.readMixed(q)
	}
	for _, key := range exclusions {
		s.excluded.add(q, key, q.texts(key)...)
	}
	switch method := q.word("quant_method"); {
	case method == "mxfp8", method == "fp8" && show(q.values["weight_block_size"]) == "[1,32]":
		s.general = units.MXFP8
	case method == "fp8" && q.has("weight_block_size"):
		s.general = units.FP8
	case method == "fp8", method == "fbgemm_fp8":
		s.general = units.FP8Tensor
	case method == "mxfp4":
		s.general = units.MXFP4
	case method == "awq", method == "gptq":
		s.readIntegers(q)
	case method == "compressed-tensors", method == "compressed_tensors":
		s.readCompressedTensors(q)
	case method == "quark":
		s.readQuark(q)
	case mixed && (method == "" || strings.HasPrefix(method, "modelopt")):
	case strings.HasPrefix(method, "modelopt"), method == "" && (q.has("quant_algo") || q.has("kv_cache_quant_algo")):
		if q.has("quant_algo") || !q.has("kv_cache_quant_algo") && !q.has("kv_cache_scheme") {
			s.general = modelOptFormat(q)
		}
	case method == "":
		q.refuse("the quantisation has neither quant_method nor quant_algo")
	default:
		q.refuse("quant_method %s is not understood", show(method))
	}
	s.readKV(q)
	q.refuseUnread(selectiveKey, inertQuantKey)
}

func (s *scheme) readKV(q object) {
	for _, key := range []string{"kv_cache_quant_algo", "kv_cache_scheme"} {
		_, value := q.get(key)
		name, _ := value.(string)
		details, _ := value.(map[string]any)
		name = strings.ToLower(name)
		switch {
		case !switchedOn(value), name == "none":
		case name == "fp8", name == "static", details["num_bits"] == 8.0:
			s.fp8KV = true
		default:
			q.refuse("%s %s is not understood: a KV cache is BF16 or FP8", key, show(value))
		}
	}
}

// readIntegers reads AWQ and GPTQ.
func (s *scheme) readIntegers(q object) {
	if bits := q.size("bits", "w_bit"); bits != 4 {
		q.refuse("bits is %d, but only 4-bit integer weights are modelled", bits)
	}
	s.general = integerFormat(q)
	rules := q.object("dynamic")
	for _, rule := range rules.keys() {
		if pattern, excludes := strings.CutPrefix(rule, "-:"); excludes {
			s.excluded.add(q, "dynamic", "re:"+pattern)
			continue
		}
		own, p := rules.object(rule), s.general
		if own.has("bits") && own.size("bits") != 4 {
			q.refuse("dynamic has the rule %s, but only 4-bit integer weights are modelled", show(rule))
		}
		if own.has("group_size") {
			p = integerFormat(own)
		}
		if !strings.Contains(rule, "lm_head") { // which only its own switch quantises
			s.ordered = true
			s.addTarget(q, "dynamic", p, "re:"+strings.TrimPrefix(rule, "+:"))
		}
	}
}

// integerFormat returns the 4-bit format whose groups are nearest in size. A size of -1 is a whole row.
func integerFormat(w object) units.Precision {
	if size := typed[float64](w, "a number", []string{"group_size", "q_group_size"}); size >= 128 || size < 0 {
		return units.INT4G128
	}
	return units.INT4
}

func modelOptFormat(q object) units.Precision {
	switch algo := q.word("quant_algo"); algo {
	case "fp8", "fp8_per_channel_per_token":
		return units.FP8Tensor
	case "fp8_block_scales", "fp8_pb_wo":
		return units.FP8
	case "mxfp8":
		return units.MXFP8
	case "nvfp4", "nvfp4_awq":
		return units.NVFP4
	case "w4a16_nvfp4":
		return units.NVFP4A16
	case "mxfp4", "w4a16_mxfp4", "w4a8_mxfp4_fp8", "w4a8_mxfp4_mxfp8":
		return units.MXFP4
	case "w4a16", "w4a16_awq", "w4a16_gptq", "int4_awq":
		return integerFormat(q)
	case "":
		q.refuse("quant_algo is missing")
	default:
		q.refuse("quant_algo %s is not understood", show(algo))
	}
	return units.BF16
}

// readMixed reads ModelOpt's format for each module.
func (s *scheme) readMixed(q object) {
	const key = "quantized_layers"
	layers, modules := q.object(key), map[units.Precision][]string{}
	if len(layers.values) == 0 {
		q.refuse("quant_algo is MIXED_PRECISION, but %s is missing", key)
	}
	for _, name := range layers.keys() {
		p := modelOptFormat(layers.object(name))
		modules[p] = append(modules[p], name)
	}
	for _, p := range slices.Sorted(maps.Keys(modules)) {
		s.addTarget(q, key, p, modules[p]...)
	}
}

func (s *scheme) readCompressedTensors(q object) {
	if format := q.object("sparsity_config").word("format"); format != "" && format != "dense" {
		q.refuse("sparsity_config has the format %s, but sparse weights are not modelled", show(format))
	}
	groups := q.object("config_groups")
	if len(groups.values) == 0 && !q.has("kv_cache_scheme") {
		q.refuse("config_groups is missing")
	}
	for _, name := range groups.keys() {
		group := groups.object(name)
		w := group.object("weights")
		p := weightFormat(w, "config_groups", w.word("type"), w.size("num_bits"), w.word("strategy") == "block")
		if targets := group.texts("targets"); slices.Contains(targets, "Linear") {
			s.general = p
		} else {
			s.addTarget(q, "targets", p, targets...)
		}
	}
}

func (s *scheme) readQuark(q object) {
	format := func(key string, config object) units.Precision {
		w := config.object("weight")
		switch dtype := w.word("dtype"); dtype {
		case "fp8_e4m3", "fp8_e5m2":
			return weightFormat(w, key, "float", 8, w.word("qscheme") == "per_block")
		case "fp4":
			return weightFormat(w, key, "float", 4, false)
		case "int4", "uint4":
			return integerFormat(w)
		default:
			q.refuse("%s has weights of dtype %s, which is not understood", key, show(dtype))
			return units.BF16
		}
	}
	s.general = format("global_quant_config", q.object("global_quant_config"))
	layers := q.object("layer_quant_config")
	for _, pattern := range layers.keys() {
		config := layers.object(pattern)
		s.addTarget(q, "layer_quant_config", format("layer_quant_config", config), pattern)
		// Older exports mark an FP8 cache only by quantising the keys' output.
		s.fp8KV = s.fp8KV || strings.HasSuffix(pattern, "k_proj") && config.has("output_tensors")
	}
	s.fp8KV = len(q.object("kv_cache_quant_config").values) > 0 || s.fp8KV
}

// addTarget gives some modules a precision. Neighbouring rules with the same
// precision share a set, which keeps long lists of names quick to search.
func (s *scheme) addTarget(q object, key string, p units.Precision, patterns ...string) {
	const maxTargets = 16
	if n := len(s.targeted); n == 0 || s.targeted[n-1].precision != p {
		if n == maxTargets {
			q.refuse("%s changes precision more than %d times", key, maxTargets)
			return
		}
		s.targeted = append(s.targeted, target{precision: p})
	}
	s.targeted[len(s.targeted)-1].modules.add(q, key, patterns...)
}

// weightFormat names the format of weights that key describes by their parts.
func weightFormat(w object, key, kind string, bits int, blockScales bool) units.Precision {
	switch {
	case kind == "float" && bits == 8 && w.values["group_size"] == 32.0:
		return units.MXFP8
	case kind == "float" && bits == 8 && blockScales:
		return units.FP8
	case kind == "float" && bits == 8:
		return units.FP8Tensor
	case kind == "float" && bits == 4 && w.size("group_size") == 16:
		return units.NVFP4
	case kind == "float" && bits == 4 && w.size("group_size") == 32:
		return units.MXFP4
	case kind == "int" && bits == 4:
		return integerFormat(w)
	}
	w.refuse("%s has %d-bit weights of type %s in a format that is not understood", key, bits, show(kind))
	return units.BF16
}
