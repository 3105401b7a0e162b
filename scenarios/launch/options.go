package launch

import (
	"os"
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
	engineEnv   = regexp.MustCompile(`^(?:--env=)?((?:VLLM|SGL|SGLANG|TRTLLM|TLLM)_\w+)=(.*)$`)
	configFlags = []string{"config", "extra-llm-api-options"}
)

func normalName(spelled string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimLeft(spelled, "-")), "_", "-")
}

// options returns a call's options, with those that take precedence last.
// A leading word that is no flag's value is the model.
func (s *script) options(c call) (all options, err error) {
	for _, word := range c.env {
		if m := engineEnv.FindStringSubmatch(word); m != nil {
			all = append(all, &option{name: normalName(m[1]), spelled: m[1], value: m[2]})
		}
	}
	var files options
	for i, words := 0, 0; i < len(c.args); i++ {
		spelled, value, hasValue := strings.Cut(c.args[i], "=")
		name := normalName(spelled)
		switch {
		case !flagStart.MatchString(spelled):
			name, spelled, value = "", c.args[i], c.args[i]
			if words == 0 && !all.has("model model-path") && (i == 0 || !all.takesList()) {
				name = "model"
			}
			words++
		case hasValue:
		case i+1 < len(c.args) && !flagStart.MatchString(c.args[i+1]) && (!switchName.MatchString(name) || isSwitchValue(name, c.args[i+1])):
			i++
			value = c.args[i]
		default:
			value = "true"
		}
		switch {
		case slices.Contains(configFlags, name):
			err = s.addFile(&files, spelled, value)
		case strings.HasPrefix(value, "{"):
			err = all.addYAML(spelled, spelled, []byte(value))
		default:
			all = append(all, &option{name: name, spelled: spelled, value: value})
		}
		if err != nil {
			return nil, err
		}
	}
	return append(files, all...), nil
}

// isSwitchValue tells `--enable-x false` and SGLang's `--ep 8` from a switch before the model.
func isSwitchValue(name, next string) bool {
	return same[strings.ToLower(next)] != "" || name == "ep" && strings.Trim(next, "0123456789") == "" || strings.HasPrefix(next, "$")
}

// takesList reports whether the last flag may go on taking values, as --served-model-name does.
func (all options) takesList() bool {
	return len(all) > 0 && all[len(all)-1].name == "served-model-name"
}

// addFile reads a YAML file that the script writes, or that is on disk.
func (s *script) addFile(to *options, spelled, path string) error {
	text, written := s.files[path]
	if !written && !exists(path) {
		s.unread = append(s.unread, spelled+" "+path)
		return nil // it is often on another machine, and the user is told
	}
	if written {
		return to.addYAML(path, "", []byte(text))
	}
	saved, err := textfile.ReadFile(path, maxCommandBytes)
	if err != nil {
		return err
	}
	return to.addYAML(path, "", saved)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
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
	const maxDepth = 3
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
