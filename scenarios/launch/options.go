package launch

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"moesim/input"
	"moesim/internal/textfile"
)

// An option is a flag, an environment variable, or one leaf of a JSON or YAML configuration.
type option struct {
	name    string // in lower case with hyphens, and dots between levels
	spelled string // as the user wrote it
	value   string // "true" for a switch
	used    bool
}

type options []*option

var (
	flagStart   = regexp.MustCompile(`^--?[A-Za-z]`)
	switchName  = regexp.MustCompile(`^(?:(?:enable|disable|no|enforce|trust)-[^.]*|async-scheduling|headless|ep)$`)
	engineEnv   = regexp.MustCompile(`^((?:VLLM|SGL|SGLANG|TRTLLM|TLLM|LMCACHE|MOONCAKE)_\w+)=(.*)$`)
	sizesName   = regexp.MustCompile(`^cuda-?graph-(?:bs|bs-decode|sizes|capture-sizes)$`) // flags that take several numbers
	configFlags = []string{"config", "extra-llm-api-options"}
)

// envFiles are the variables that name a KV store's own file, with the prefix that its keys have as variables.
var envFiles = map[string]string{
	"LMCACHE_CONFIG_FILE": "lmcache-", "MOONCAKE_CONFIG_PATH": "mooncake-", "SGLANG_HICACHE_MOONCAKE_CONFIG_PATH": "mooncake-",
}

func normalName(spelled string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimLeft(spelled, "-")), "_", "-")
}

// options returns a call's options, with those that take precedence last.
// A leading word that is no flag's value is the model.
func (s *sandbox) options(d *dialect, args, env []string) (all options, err error) {
	all, err = s.variables(env)
	if err != nil {
		return nil, err
	}
	var files options
	for i, words := 0, 0; i < len(args); i++ {
		spelled, value, hasValue := strings.Cut(args[i], "=")
		name := s.inFull(d, spelled)
		switch {
		case !flagStart.MatchString(spelled):
			name, spelled, value = "", args[i], args[i]
			if words == 0 && d != &router && !all.has("model model-path") && (i == 0 || !all.takesList()) {
				name = "model"
			}
			words++
		case hasValue:
		case i+1 < len(args) && !flagStart.MatchString(args[i+1]) && (!switchName.MatchString(name) || isSwitchValue(name, args[i+1])):
			i++
			value = args[i]
		default:
			value = "true"
		}
		for sizesName.MatchString(name) && i+1 < len(args) && humanCount.MatchString(args[i+1]) {
			i++
			value = larger(value, args[i])
		}
		if path, leaf, found := strings.Cut(value, "="); found && name == "set" { // TensorRT-LLM's override of its YAML
			name, spelled, value = normalName(path), path, leaf
		}
		switch {
		case slices.Contains(configFlags, name) || d == &router && (name == "c" || name == "config-file"):
			err = s.addFile(&files, spelled, value)
		case strings.HasPrefix(value, "{"):
			first := len(all)
			err = all.addYAML(spelled, spelled, []byte(value))
			for _, leaf := range all[first:] { // the flag may have been abbreviated
				leaf.name = name + strings.TrimPrefix(leaf.name, normalName(spelled))
			}
		default:
			all = append(all, &option{name: name, spelled: spelled, value: value})
		}
		if err != nil {
			return nil, err
		}
	}
	return append(files, all...), nil
}

// variables returns the options of a call's environment, after those of the files that it names.
func (s *sandbox) variables(env []string) (all options, err error) {
	var files options
	for _, word := range env {
		m := engineEnv.FindStringSubmatch(word)
		if m == nil {
			continue
		}
		prefix, isFile := envFiles[m[1]]
		if !isFile {
			all = append(all, &option{name: normalName(m[1]), spelled: m[1], value: m[2]})
			continue
		}
		first := len(files)
		if err := s.addFile(&files, m[1], m[2]); err != nil {
			return nil, err
		}
		for _, leaf := range files[first:] {
			leaf.name = prefix + leaf.name
		}
	}
	return append(files, all...), nil
}

// inFull returns a flag's name. vLLM and SGLang take any beginning of one that no other has.
func (s *script) inFull(d *dialect, spelled string) string {
	name := normalName(spelled)
	if d.others == nil || !strings.HasPrefix(spelled, "--") || name == "" || slices.Contains(configFlags, name) {
		return name
	}
	known := slices.Clone(d.others)
	for _, f := range d.flags {
		known = append(known, f.names)
	}
	var meant []string
	for _, names := range slices.Compact(slices.Sorted(slices.Values(known))) {
		spellings := strings.Fields(names)
		if slices.Contains(spellings, name) {
			return name
		}
		i := slices.IndexFunc(spellings, func(full string) bool { return strings.HasPrefix(full, name) && !strings.Contains(full, ".") })
		if i >= 0 {
			meant = append(meant, spellings[i])
		}
	}
	if len(meant) != 1 {
		return name
	}
	s.note(spelled + " is read as --" + meant[0])
	return meant[0]
}

// larger returns the greater of two whole numbers.
func larger(a, b string) string {
	if len(a) > len(b) || len(a) == len(b) && a > b {
		return a
	}
	return b
}

// isSwitchValue tells `--enable-x false` and SGLang's `--ep 8` from a switch before the model.
func isSwitchValue(name, next string) bool {
	return same[strings.ToLower(next)] != "" || name == "ep" && strings.Trim(next, "0123456789") == "" || name == "ep" && isUnknown(next)
}

// takesList reports whether the last flag may go on taking values, as --served-model-name does.
func (all options) takesList() bool {
	return len(all) > 0 && all[len(all)-1].name == "served-model-name"
}

// addFile reads a YAML file that the script writes, or that is on disk.
func (s *sandbox) addFile(to *options, spelled, path string) error {
	if text := s.content(path); !strings.HasPrefix(text, unknownOutput) {
		return cmp.Or(s.spend(len(text)), to.addYAML(path, "", []byte(text)))
	}
	if !s.disk.has(path) {
		s.note(spelled + " " + path + " was not read, since there is no such file here; its settings are missing")
		return nil // it is often on another machine, and the user is told
	}
	saved, err := textfile.ReadFile(path, maxCommandBytes)
	if err != nil {
		return err
	}
	return to.addYAML(path, "", saved)
}

// addYAML adds the leaves of a document under a prefix. JSON is YAML too.
func (all *options) addYAML(source, prefix string, text []byte) error {
	var doc yaml.Node
	if err := yaml.Unmarshal(text, &doc); err != nil {
		return input.Problemf("", "%s is not valid JSON or YAML: %s", source, strings.TrimPrefix(err.Error(), "yaml: "))
	}
	for _, root := range doc.Content {
		if root.Kind != yaml.MappingNode {
			return input.Problemf("", "%s is not a table of options", source)
		}
		all.addLeaves(prefix, root)
	}
	return nil
}

func (all *options) addLeaves(spelled string, node *yaml.Node) {
	const maxDepth = 4
	if node.Kind == yaml.SequenceNode && strings.HasSuffix(spelled, ".connectors") { // each of a MultiConnector's acts
		for _, connector := range node.Content {
			all.addLeaves(spelled, connector)
		}
		return
	}
	if node.Kind != yaml.MappingNode || strings.Count(spelled, ".") >= maxDepth {
		value := node.Value
		if node.Kind == yaml.SequenceNode && len(node.Content) > 0 { // lists of sizes end with the largest
			value = node.Content[len(node.Content)-1].Value
		}
		*all = append(*all, &option{name: normalName(spelled), spelled: spelled, value: value})
		return
	}
	for pair := range slices.Chunk(node.Content, 2) {
		all.addLeaves(strings.TrimPrefix(spelled+"."+pair[0].Value, "."), pair[1])
	}
}

// find returns the option in force among some spellings, or nil.
func (all options) find(names string) *option {
	spellings := strings.Fields(names)
	for _, o := range slices.Backward(all) {
		if slices.Contains(spellings, o.name) {
			return o
		}
	}
	return nil
}

func (all options) has(names string) bool { return all.find(names) != nil }

// take returns an option's value, or "", and counts it and any repeats as used.
func (all options) take(names string) string {
	last := all.find(names)
	if last == nil {
		return ""
	}
	for _, o := range all {
		o.used = o.used || o.value == last.value && options{o}.has(names)
	}
	return last.value
}

// on takes a switch.
func (all options) on(names string) bool { return strings.EqualFold(all.take(names), "true") }
