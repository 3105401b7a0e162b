package textfile

import (
	"bytes"
	"regexp"
	"sync"
)

// pythonNumber matches what Python writes for numbers that JSON lacks, and strings, so as to pass over them.
var pythonNumber = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`"(?:\\.|[^"\\])*"|-?Infinity|NaN`) })

// StrictJSON returns JSON that Python wrote, with other values in place of its Infinity, of either sign, and its NaN.
func StrictJSON(text []byte, infinity, nan string) []byte {
	if !bytes.Contains(text, []byte("Infinity")) && !bytes.Contains(text, []byte("NaN")) {
		return text
	}
	return pythonNumber().ReplaceAllFunc(text, func(match []byte) []byte {
		switch match[0] {
		case '"':
			return match
		case 'N':
			return []byte(nan)
		}
		return []byte(infinity)
	})
}
