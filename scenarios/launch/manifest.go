package launch

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"mvdan.cc/sh/v3/syntax"

	"moesim/input"
)

// manifestKey finds the keys under which Kubernetes and Compose give a container its command.
var manifestKey = regexp.MustCompile(`(?m)(?:^[ \t-]*|[{,]\s*)"?(?:command|args|entrypoint)"?:`)

// A container is the part of a manifest that starts a program.
type container struct {
	Image                     string
	Entrypoint, Command, Args yaml.Node
	Env                       []struct {
		Name  string
		Value *string // nil if it comes from the cluster
	}
	Environment yaml.Node // Compose's, as a table or as a list of NAME=value
}

// A manifest is Kubernetes or Compose YAML, being turned into shell text.
type manifest struct {
	lines   []string
	size    int
	compose bool
}

// fromManifest returns the commands of a YAML manifest's containers as shell text. Other text is returned as it is,
// with the reason if it looks like a manifest and is not YAML.
func fromManifest(text string) (shell string, notYAML error) {
	if !manifestKey.MatchString(text) {
		return text, nil
	}
	var m manifest
	decoder := yaml.NewDecoder(strings.NewReader(namePlaceholders(pasteDamage.Replace(text))))
	for {
		var doc yaml.Node
		err := decoder.Decode(&doc)
		if err != nil && !errors.Is(err, io.EOF) {
			return text, input.Problemf("", "it is not valid YAML: %s", strings.TrimPrefix(err.Error(), "yaml: "))
		} else if err != nil {
			break
		}
		m.add(&doc, "")
	}
	if m.lines == nil {
		return text, nil
	}
	return strings.Join(m.lines, "\n"), nil
}

// add finds the containers under a node. The nearest number of replicas above a container is its own.
func (m *manifest) add(node *yaml.Node, replicas string) {
	var around struct {
		Replicas, Services yaml.Node
		Deploy             struct{ Replicas yaml.Node }
	}
	if node.Kind == yaml.MappingNode && node.Decode(&around) == nil {
		replicas = cmp.Or(around.Replicas.Value, around.Deploy.Replicas.Value, replicas)
		m.compose = m.compose || !around.Services.IsZero()
	}
	var c container
	if node.Kind != yaml.MappingNode || node.Decode(&c) != nil || c.Entrypoint.IsZero() && c.Command.IsZero() && c.Args.IsZero() {
		for _, child := range node.Content {
			m.add(child, replicas)
		}
		return
	}
	heading := fmt.Sprintf("# %s replicas of this container.\n", replicas)
	if !headingComment.MatchString(heading[1:]) || replicas == "0" {
		heading = "# 0 replicas of this container: the scenario's number stands.\n"
	}
	m.lines = append(m.lines, heading+m.shellLine(&c))
}

// shellLine returns a container's command after its variables and its image, which may be what names the engine.
func (m *manifest) shellLine(c *container) string {
	line := []string{"env"}
	add := func(word string) {
		m.size += len(word)
		if m.size <= 2*maxCommandBytes { // aliases can repeat a word without end, and that much is refused
			line = append(line, word)
		}
	}
	var references []string // Kubernetes replaces $(NAME) in a word
	for _, v := range c.Env {
		if v.Value != nil {
			add(m.quote(v.Name + "=" + *v.Value))
			references = append(references, "$("+v.Name+")", (*v.Value)[:min(len(*v.Value), maxReferenceBytes)])
		}
	}
	if variables := resolved(&c.Environment); variables.Kind == yaml.MappingNode {
		for pair := range slices.Chunk(variables.Content, 2) {
			add(m.quote(pair[0].Value + "=" + resolved(pair[1]).Value))
		}
	} else {
		for _, pair := range variables.Content {
			add(m.quote(pair.Value))
		}
	}
	add(m.quote(c.Image))
	expand := strings.NewReplacer(references...)
	for _, words := range []*yaml.Node{resolved(&c.Entrypoint), resolved(&c.Command), resolved(&c.Args)} {
		if words.Kind == yaml.ScalarNode { // Compose splits it as a shell would, and a line break is a space
			add(strings.ReplaceAll(oneLine(words.Value), "$$", `\$`))
		}
		for _, word := range words.Content {
			add(m.quote(expand.Replace(resolved(word).Value)))
		}
	}
	return strings.Join(line, " ")
}

// maxReferenceBytes is more than any variable needs that stands in a flag.
const maxReferenceBytes = 1024

// oneLine joins a command's lines, unless it has quotes, which may hold a script.
func oneLine(text string) string {
	text = strings.TrimSpace(text)
	if strings.ContainsAny(text, `"'#\`) {
		return text
	}
	return strings.ReplaceAll(text, "\n", " ")
}

func resolved(node *yaml.Node) *yaml.Node { return cmp.Or(node.Alias, node) }

var composeQuoting = strings.NewReplacer("$$", `\$`, `\`, `\\`, `"`, `\"`, "`", "\\`")

// quote makes one word of a text. Compose itself replaces ${NAME:-default}, as a shell does between double quotes.
func (m *manifest) quote(word string) string {
	if m.compose {
		return `"` + composeQuoting.Replace(word) + `"`
	}
	quoted, _ := syntax.Quote(word, syntax.LangBash) // a word with a null byte is left out
	return quoted
}
