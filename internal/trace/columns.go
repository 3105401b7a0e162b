package trace

import (
	"slices"
	"strings"
	"time"
)

const columnsHint = "name the columns arrival_s, input_tokens and output_tokens"

// The names of columns, normalised, the most specific first.
var (
	inputNames = []string{
		"inputtokens", "prompttokens", "contexttokens", "requesttokens", "numprefilltokens", "prefilltokens",
		"numinputtokens", "numprompttokens", "inputtoks", "inputlength", "inputlen", "promptlength", "promptlen", "isl", "input",
	}
	outputNames = []string{
		"outputtokens", "completiontokens", "generatedtokens", "responsetokens", "numdecodetokens", "decodetokens",
		"numoutputtokens", "outputtoks", "outputlength", "outputlen", "osl", "output",
	}
	// Any of these may end in a unit.
	timeNames = []string{
		"arrival", "arrivaltime", "arrivedat", "timestamp", "starttime", "start", "sendtime", "requesttime",
		"createdat", "created", "datetime", "time", "ts", "t", "date",
	}
)

var timeUnits = map[string]time.Duration{
	"s": time.Second, "sec": time.Second, "secs": time.Second, "seconds": time.Second,
	"ms": time.Millisecond, "msec": time.Millisecond, "millis": time.Millisecond, "milliseconds": time.Millisecond,
	"us": time.Microsecond, "µs": time.Microsecond, "μs": time.Microsecond, "micros": time.Microsecond, "microseconds": time.Microsecond,
	"ns": time.Nanosecond, "nanos": time.Nanosecond, "nanoseconds": time.Nanosecond,
	"min": time.Minute, "minutes": time.Minute,
	"": 0, "utc": 0,
}

// namesLengths reports whether a row is a trace's header.
func namesLengths(header []string) bool {
	return find(header, inputNames...) >= 0 && find(header, outputNames...) >= 0
}

// find returns the column with the first of the names that is present, or -1.
func find(header []string, names ...string) int {
	for _, name := range names {
		if col := slices.Index(header, name); col >= 0 {
			return col
		}
	}
	return -1
}

// findTime returns the column of times with one of the names, or -1, and the unit that its name states, or 0.
func findTime(header []string, names ...string) (col int, unit time.Duration) {
	for _, name := range names {
		for col, title := range header {
			suffix, named := strings.CutPrefix(title, name)
			if unit, ok := timeUnits[suffix]; named && ok {
				return col, unit
			}
		}
	}
	return -1, 0
}
