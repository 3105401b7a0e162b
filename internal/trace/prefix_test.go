package trace

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// Spans agree just as far as the ids do, also after they have been written and read back.
func TestSpansMatchAsTheirIDsDo(t *testing.T) {
	if spans, ids := spansOf("[0, 1, 2..5, 6, 9, 7*3, 7]", 512); len(spans) != 4 || ids != 12 || spans[0].End != 7*512 {
		t.Errorf("got %v for %d ids", spans, ids)
	}
	list := rapid.SliceOf(rapid.SampledFrom([]string{"0", "1", "2", "3", "a", "18446744073709551615"}))
	rapid.Check(t, func(t *rapid.T) {
		opening := list.Draw(t, "opening")
		a, b := slices.Concat(opening, list.Draw(t, "a")), slices.Concat(opening, list.Draw(t, "b"))
		same := 0
		for same < min(len(a), len(b)) && a[same] == b[same] {
			same++
		}
		first, _ := spansOf(strings.Join(a, ","), 16)
		second, _ := spansOf(strings.Join(b, " "), 16)
		firstAgain, _ := spansOf(FormatIDs(first), 1)
		secondAgain, _ := spansOf(FormatIDs(second), 1)
		if got, again := Shared(first, second), Shared(firstAgain, secondAgain); got != 16*same || again != got {
			t.Errorf("%d tokens are shared, and then %d, of %d", got, again, 16*same)
		}
	})
}

func TestTheSizeOfABlockIsFound(t *testing.T) {
	for _, size := range []int{1, 16, 64, 100, 512, 4096} {
		text := fmt.Sprintf("input,output,hash_ids\n%d,1,1\n%d,1,1..1000\n%d,1,1..3 0\n", size, 1000*size, 4*size)
		if r := mustRead(t, write(t, text)); Shared(r[1].Prefix, r[2].Prefix) != 3*size {
			t.Errorf("blocks of %d: got %v", size, r)
		}
	}
}

func TestPrefixColumns(t *testing.T) {
	for _, c := range []struct {
		text          string
		input, shared int // of the second request
	}{
		{"input,output,block_size,hash_ids\n900,1,64,4..6\n900,1,64,4 5 9\n", 900, 128},
		{"input,output,block_size,hash_ids\n900,1,64,4*3\n900,1,32,4*3\n", 900, 0},
		{"input,output,block_hash_ids\n64,1,5|6|7|8\n64,1,5|6|7|9\n", 64, 48},
		{"input,output,prefix_group,prefix_length\n9,1,g,1024\n200,1,g,1024\n", 1224, 1024},
		{"input,output,prefix_group,prefix_length\n9,1,g,1024\n200,1,h,1024\n", 1224, 0},
	} {
		r, err := Open(write(t, c.text))
		if err != nil {
			t.Fatal(err)
		}
		var first, second Record
		r.Next(&first)
		r.Next(&second)
		shared := Shared(first.Prefix, second.Prefix)
		if second.Input != c.input || shared != c.shared || r.Warnings() != nil {
			t.Errorf("%s: %d of %d tokens are shared, with %q", c.text, shared, second.Input, r.Warnings())
		}
		r.Close()
	}
	for _, cells := range []string{"0,1", "64,1..3", "64,0..18446744073709551615", "64,1*4000000000"} {
		if _, _, err := readAll(write(t, fmt.Sprintf("input,output,block_size,hash_ids\n128,1,%s\n", cells))); err == nil {
			t.Errorf("%s is accepted", cells)
		}
	}
}

func TestIgnoredColumnsAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"arrival_s,User ID,input,output,prefix_length\n0,a,1,1,5\n":      `ignored the columns "User ID", "prefix_length"`,
		"id,input,output\n1,1,1\n":                                       `ignored the column "id"`,
		`{"input":1,"output":1}` + "\n" + `{"input":1,"output":1,"t":2}`: `ignored the key "t"`,
	} {
		if _, warnings, err := readAll(write(t, text)); err != nil || len(warnings) != 1 || !strings.HasSuffix(warnings[0], want) {
			t.Errorf("%s: got %q, %v", text, warnings, err)
		}
	}
}
