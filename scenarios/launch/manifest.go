package launch

import (
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
	"mvdan.cc/sh/v3/syntax"
)

// manifestKey finds the keys under which Kubernetes and Compose give a container its command.
var manifestKey = regexp.MustCompile(`(?m)^[ \t-]*(?:command|args):`)

// A container is the part of a manifest that starts a program.
type container struct {
	Image                     string
	Entrypoint, Command, Args yaml.Node
	Env                       []struct{ Name, Value string }
}

// fromManifest returns the commands of a YAML manifest's containers as shell text. Other text is returned as it is.
func fromManifest(text string) string {
	if !manifestKey.MatchString(text) {
		return text
	}
	var lines []string
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var doc yaml.Node
		if decoder.Decode(&doc) != nil { // the end, or not YAML at all
			break
		}
		lines = appendContainers(lines, &doc)
	}
	if lines == nil {
		return text
	}
	return strings.Join(lines, "\n")
}

func appendContainers(lines []string, node *yaml.Node) []string {
	var c container
	if node.Kind == yaml.MappingNode && node.Decode(&c) == nil && (!c.Command.IsZero() || !c.Args.IsZero()) {
		return append(lines, c.shellLine())
	}
	for _, child := range node.Content {
		lines = appendContainers(lines, child)
	}
	return lines
}

// shellLine returns the container's command after its variables and its image, which may be what names the engine.
func (c *container) shellLine() string {
	line := []string{"env"}
	add := func(word string) {
		quoted, _ := syntax.Quote(word, syntax.LangBash) // a word with a null byte is left out
		line = append(line, quoted)
	}
	var references []string
	for _, v := range c.Env {
		add(v.Name + "=" + v.Value)
		references = append(references, "$("+v.Name+")", v.Value)
	}
	add(c.Image)
	expand := strings.NewReplacer(references...)
	for _, words := range []*yaml.Node{&c.Entrypoint, &c.Command, &c.Args} {
		if words.Kind == yaml.ScalarNode { // Compose takes a line of shell
			line = append(line, strings.TrimSpace(words.Value))
		}
		for _, word := range words.Content {
			add(expand.Replace(word.Value))
		}
	}
	return strings.Join(line, " ")
}
