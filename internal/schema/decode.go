package schema

import (
	"errors"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/BurntSushi/toml"

	"moesim/input"
)

// maxNesting limits the depth of brackets and dotted keys.
const maxNesting = 32

// Decode parses TOML. A problem has its line, and no file.
func Decode(text string) (tree map[string]any, meta toml.MetaData, problem *input.Problem) {
	if line := tooDeep(text); line > 0 {
		return nil, meta, input.Problemf("", "it nests more than %d deep", maxNesting).Try("a scenario needs three levels at most").At("", line)
	}
	meta, err := toml.Decode(text, &tree)
	if err == nil {
		return tree, meta, nil
	}
	problem = input.Problemf("", "%v", err)
	if syntax, ok := errors.AsType[toml.ParseError](err); ok {
		problem = input.Problemf("", "%s", syntax.Message).At("", syntax.Position.Line)
	}
	return nil, meta, problem.Try("%s", syntaxHint(text, problem.Msg))
}

// syntaxHint names the likely cause of the parser's complaint.
func syntaxHint(text, complaint string) string {
	switch start := strings.TrimSpace(text); {
	case strings.HasPrefix(start, "{"):
		return "a scenario is TOML, and this is JSON; give a config.json with --model"
	case strings.HasPrefix(start, "```"):
		return "remove the ``` lines around the scenario"
	case !utf8.ValidString(text) || strings.Contains(text, "\x00") || strings.Contains(complaint, "0x0d"):
		return "save the file as UTF-8, with LF or CRLF line ends"
	case strings.Contains(complaint, `\u00a0`):
		return "that is a no-break space, as web pages have; type a plain one"
	case strings.Contains(complaint, "escape") || strings.Contains(complaint, "hexadecimal"):
		return "write a path with forward slashes, or in 'single quotes'"
	case strings.Contains(complaint, "already"):
		return "keep one of them"
	}
	return `a scenario is TOML: key = value, with text and units in straight quotes, like hbm = "80 GiB"`
}

var stringOrComment = regexp.MustCompile(`"(?:\\.|[^"\\])*"|'[^']*'|#.*`)

// tooDeep returns the line on which brackets or dotted keys pass the limit, or 0.
// The TOML parser's memory grows with the square of the depth.
func tooDeep(text string) int {
	depth, number := 0, 0
	for line := range strings.Lines(text) {
		number++
		dots := 0
		for _, r := range stringOrComment.ReplaceAllString(line, "") {
			switch r {
			case '[', '{':
				depth++
			case ']', '}':
				depth = max(depth-1, 0)
			case '.':
				dots++
			case ',', '=':
				dots = 0
			}
			if depth+dots > maxNesting {
				return number
			}
		}
	}
	return 0
}
