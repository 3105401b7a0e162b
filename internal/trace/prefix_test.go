package trace

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestIDsAreWrittenCompactlyAndReadBack(t *testing.T) {
	hashes, _ := chainIDs("[0, 1, 2, 3, 9, 7, 7, 7, 8]", 512, 100)
	if got := FormatIDs(hashes, 512); got != "0..3 9 7*3 8" {
		t.Errorf("got %q", got)
	}
	rapid.Check(t, func(t *rapid.T) {
		ids := rapid.SliceOf(rapid.SampledFrom([]string{"0", "1", "2", "3", "a", "18446744073709551615"})).Draw(t, "ids")
		want, _ := chainIDs(strings.Join(ids, ","), 16, len(ids))
		if got, n := chainIDs(FormatIDs(want, 16), 16, len(ids)); !slices.Equal(got, want) || n != len(ids) {
			t.Errorf("%q reads back as %d other ids", FormatIDs(want, 16), n)
		}
	})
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
		shared := 0
		for _, hash := range second.Hashes {
			if slices.Contains(first.Hashes, hash) {
				shared += r.BlockTokens()
			}
		}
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
		"arrival_s,Session ID,input,output,prefix_length\n0,a,1,1,5\n":   `ignored the columns "Session ID", "prefix_length"`,
		"id,input,output\n1,1,1\n":                                       `ignored the column "id"`,
		`{"input":1,"output":1}` + "\n" + `{"input":1,"output":1,"t":2}`: `ignored the key "t"`,
	} {
		if _, warnings, err := readAll(write(t, text)); err != nil || len(warnings) != 1 || !strings.HasSuffix(warnings[0], want) {
			t.Errorf("%s: got %q, %v", text, warnings, err)
		}
	}
}
