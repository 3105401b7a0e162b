package recording

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
)

func TestAValuePastTheLimitIsRefused(t *testing.T) {
	_, _, err := Read(write(t, "counts.json", "[2,1,1,0]\n["+strings.Repeat(" ", MaxValueBytes+1<<20)+"]"), model)
	if err == nil || !strings.Contains(err.Error(), "one JSON value is larger") {
		t.Errorf("got %v", err)
	}
}

// The shortcuts for arrays of numbers read what encoding/json reads.
func FuzzPlainArrays(f *testing.F) {
	for _, seed := range []string{"[]", "[ ]", "[1, 2.5e3 ,\n-0]", "[[1,2],[],[[3]], {}]", "[1,null]", `["1"]`, "[1e999]", "[true]", "7", "{}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var value json.RawMessage
		if json.Unmarshal([]byte(text), &value) != nil {
			return
		}
		want := []float64{}
		ok := json.Unmarshal(value, &want) == nil && !strings.Contains(text, "null")
		if got, err := numbers(value); ok != (err == nil) || ok && !reflect.DeepEqual(got, want) {
			t.Errorf("the numbers are %v (%v), want %v", got, err, want)
		}
		if value[0] != '[' || strings.Contains(text, `"`) {
			return
		}
		var items []json.RawMessage
		if err := json.Unmarshal(value, &items); err != nil {
			t.Fatal(err)
		}
		if got := splitPlain(value); len(got)+len(items) > 0 && !reflect.DeepEqual(got, items) {
			t.Errorf("the items are %q, want %q", got, items)
		}
	})
}
