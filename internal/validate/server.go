package validate

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"moesim/engine"
	"moesim/internal/textfile"
	"moesim/scenarios"
	"moesim/scenarios/launch"
)

var (
	// versionInTag finds a version in an image's tag, as in "vllm-v0.19.0-nightly". Dynamo's tags hold Dynamo's own.
	versionInTag = regexp.MustCompile(`^(?:(?:vllm|sglang|trtllm)-)?v?(\d+\.\d+(?:\.\d+)?)`)
	// timeOfDay matches what follows a date.
	timeOfDay = regexp.MustCompile(`[T ]\d+:.*$`)
	// remark matches words in brackets after a command.
	remark = regexp.MustCompile(`\s\([^()]*\)\s*$`)
	// forcedAcceptance matches the flag of a run whose mean accepted length was fixed.
	forcedAcceptance = regexp.MustCompile(`acceptance_length_(\d+(?:\.\d+)?)`)
)

// launchers complete a command of which only the flags were published.
var launchers = map[string]string{"vllm": "vllm serve ", "sglang": "sglang serve ", "trtllm": "trtllm-serve "}

// version returns the engine's version from the row's tag, or else from its date. "" is the newest.
// Where a table has dates, a row with no date, tag or command predates its records, and is the oldest.
func (r *row) version(name string) string {
	profile, _ := engine.Preset(name) // the scenario reports a bad name
	tag, date := versionInTag.FindStringSubmatch(r.word("engine_version")), r.text("date")
	if tag != nil {
		profile.Version = tag[1]
		if _, err := profile.CheckVersion(); err == nil {
			return tag[1]
		}
		profile.Version = ""
		return profile.VersionOn(time.Time{}) // older than any that is known
	}
	if r.column("date") >= 0 && date+r.text("engine_version")+r.text("launch_command") == "" {
		return profile.VersionOn(time.Time{})
	}
	if date == "" {
		return ""
	}
	date = timeOfDay.ReplaceAllString(date, "")
	for _, layout := range textfile.PlainDates() {
		day, err := time.Parse(layout, date)
		if err == nil {
			return profile.VersionOn(day)
		}
	}
	r.err = cmp.Or[error](r.err, r.table.BadCell(r.column("date"), "is not a date with a clear order of day and month").Try("write it like 2026-01-31, or give engine_version"))
	return ""
}

// command returns the row's launch command, or "".
func (r *row) command(engineName string) string {
	text := remark.ReplaceAllString(r.text("launch_command"), "")
	text = strings.TrimPrefix(text, "export ") // a cell has lost the line break after it
	if strings.HasPrefix(text, "-") {
		return launchers[engineName] + text
	}
	return text
}

// acceptedTokens returns the tokens that a request gained in each step, if the run forced that.
func (r *row) acceptedTokens() float64 {
	match := forcedAcceptance.FindStringSubmatch(r.word("flags"))
	if match == nil {
		return 0
	}
	tokens, _ := strconv.ParseFloat(match[1], 64) // the pattern admits only numbers
	return tokens
}

// acceptance returns chances under which some drafts give a mean number of tokens in each step.
func acceptance(tokens float64, drafts int) []float64 {
	kept, fraction := math.Modf(min(max(tokens-1, 0), float64(drafts)))
	chances := append(slices.Repeat([]float64{1}, int(kept)), fraction, 0)
	return chances[:min(len(chances), drafts)]
}

// launched lays the row's command over a scenario, as --command does. The row names the checkpoint, and its replicas.
func (s *setup) launched(scenario scenarios.Scenario) (scenarios.Scenario, error) {
	pasted, err := launch.Parse(s.command)
	if err != nil {
		return scenario, err
	}
	pasted.Model = ""
	return pasted.Apply(scenario)
}
