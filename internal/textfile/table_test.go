package textfile

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"moesim/input"
)

func write(t testing.TB, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "t.csv")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func gzipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	fmt.Fprint(w, text)
	w.Close()
	return b.String()
}

func hasTime(cells []string) bool { return slices.Contains(cells, "times") }

// readAll returns each row's time and count.
func readAll(path string) (values []float64, err error) {
	table, err := OpenTable(path, hasTime)
	if err != nil {
		return nil, err
	}
	defer table.Close()
	for table.Next() {
		x, timeErr := table.Float(table.Column("time_s"))
		n, countErr := table.Int(table.Column("n", "count"))
		if err := errors.Join(timeErr, countErr); err != nil {
			return nil, err
		}
		values = append(values, x, float64(n))
	}
	return values, table.Err()
}

const clean = "time_s,count\n0.5,7\n1.125,1024\n"

var spellings = map[string]string{
	"clean":         clean,
	"gzip":          gzipped(clean),
	"bom":           "\ufeff" + clean,
	"crlf":          strings.ReplaceAll(clean, "\n", "\r\n"),
	"cr":            strings.ReplaceAll(clean, "\n", "\r"),
	"no last end":   strings.TrimSpace(clean),
	"semicolons":    "Time (s);Count\n0,5;7\n1,125;1.024\n",
	"with points":   "time_s;count\n0.5;7\n1.125;1024\n",
	"tabs":          "time_s\tcount\n0,5\t7\n1,125\t1\u00a0024\n",
	"spaces":        "time_s  count\n   0.5      7\n 1.125   1024\n",
	"declared":      "sep=:\ntime_s:count\n0.5:7\n1.125:1024\n",
	"quoted":        "\"time_s\", \"count\"\n\"0,5\" ,\"7.0\"\n\"1,125\",\"1,024\"\n",
	"report":        "Loads; by \"day\n,,\n,TIME-S,COUNT,,\n,,,,\n,5e-1,+7,,\n# checked\n,1.125,1.024e3,,\n\n",
	"summed":        clean + "Total,1031\n",
	"pasted":        "```csv\n" + clean + "```\n",
	"padded counts": "time_s,count\n0.500,7.000\n1.125,1024.000\n",
	"joined":        "time_s,count\n0.5,7\n\ufefftime_s,count\n1.125,1024\n",
	"broken cells":  "time_s,note,count\n0.5,\"a\n\"\"b\"\",\nc\",7\n1.125,5\" disk,1024\n",
}

func TestSpellingsReadAlike(t *testing.T) {
	check := func(name, text string) {
		got, err := readAll(write(t, text))
		if want := []float64{0.5, 7, 1.125, 1024}; err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %v, %v; want %v", name, got, err, want)
		}
	}
	for name, text := range spellings {
		check(name, text)
	}
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	check("utf-16", wide)
}

func TestFaultsAreNamed(t *testing.T) {
	for _, c := range []struct{ text, want string }{
		{"", "the file is empty"},
		{"a,b\n1,2\n", `the file starts "a,b"`},
		{"PK\x03\x04\x00", "not a text file"},
		{"a\x00,\x00b\x00", "UTF-16 without a byte order mark"},
		{"time_s,count\n\"1\"x,2\n", ":2: a quote is out of place"},
		{gzipped(clean)[:30], "cut short"},
		{"time_s,count\n1,2\n\nNaN,2\n", `:4: column "time_s": "NaN" is not a number`},
		{"time_s,count\n#N/A,2\n", "is not a number"},
		{"time_s,count\n1e999,2\n", "is not a number"},
		{"time_s,count\n1.2.3,2\n", "is not a number"},
		{"time_s,count\n1,2.5\n", "not a whole number"},
		{"time_s,count\n1,99999999999999999999\n", "too large"},
		{"time_s,count\n1\n", `column "count" is empty`},
		{"time_s,count\n1,1,024\n", "3 cells but the header has 2"},
		{"time_s,count\n1,\"2\n3,4\n", ":2: a quote is never closed"},
		{"time_s\tcount\n1,250\t2\n", "ambiguous; write 1250 or 1.2500"},
		{"time_s;count\n1.250;2\n", "ambiguous"},
		{"time_s;count\n1;44.000\n", "ambiguous"},
		{"time_s,count\n1,44\n2,1.000\n", "ambiguous"},
		{"time_s,count\n" + strings.Repeat(",", 2*maxColumns), "columns"},
		{"time_s,count\n" + strings.Repeat("1", MaxLineBytes+1), ":2: the line is longer"},
	} {
		if _, err := readAll(write(t, c.text)); !input.IsProblem(err) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.40q: got %v, want a Problem with %q", c.text, err, c.want)
		}
	}
}

func TestNoHeader(t *testing.T) {
	for _, text := range []string{"1.5,2\n3,4\n", "# a, b\n1,5;2\n3;4\n", "1.5  2\n3 4", "1.5\n2\n3\n4\n"} {
		table, err := OpenTable(write(t, text), nil)
		if err != nil {
			t.Fatal(err)
		}
		var got []float64
		for table.Next() {
			for col := range table.Len() {
				x, _ := table.Float(col)
				got = append(got, x)
			}
		}
		table.Close()
		if !slices.Equal(got, []float64{1.5, 2, 3, 4}) {
			t.Errorf("%q: got %v", text, got)
		}
	}
}

func TestReadFile(t *testing.T) {
	path := write(t, gzipped("\ufeff"+strings.Repeat("abc", 100)))
	if text, err := ReadFile(path, 300); err != nil || string(text) != strings.Repeat("abc", 100) {
		t.Errorf("got %q, %v", text, err)
	}
	for path, want := range map[string]string{path: "larger than", path + "x": "no such file", t.TempDir(): "folder"} {
		if _, err := ReadFile(path, 299); !input.IsProblem(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a Problem with %q", err, want)
		}
	}
}

func FuzzTable(f *testing.F) {
	for _, text := range spellings {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		values, err := readAll(write(t, text))
		if err != nil && !input.IsProblem(err) {
			t.Fatalf("not a Problem: %v", err)
		}
		if slices.ContainsFunc(values, func(x float64) bool { return math.IsNaN(x) || math.IsInf(x, 0) }) {
			t.Fatalf("read %v", values)
		}
	})
}
