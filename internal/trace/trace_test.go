package trace

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"moesim/input"
)

func write(t testing.TB, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "trace")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func readAll(path string) (records []Record, warnings []string, err error) {
	r, err := Open(path)
	if err != nil {
		return nil, nil, err
	}
	defer r.Close()
	for rec := (Record{}); r.Next(&rec); {
		records = append(records, rec)
	}
	return records, r.Warnings(), r.Err()
}

func mustRead(t testing.TB, path string) []Record {
	t.Helper()
	records, _, err := readAll(path)
	if err != nil {
		t.Fatal(err)
	}
	return records
}

func published(t testing.TB, name string) string {
	if os.Getenv("MOESIM_DATA") == "" {
		t.Skip("MOESIM_DATA is not set")
	}
	return filepath.Join(os.Getenv("MOESIM_DATA"), name)
}

// timed writes two requests under a name for their times.
func timed(column, first, second string) string {
	return fmt.Sprintf("%s,ContextTokens,GeneratedTokens\n%q,10,1\n%q,20,2\n", column, first, second)
}

// Each of these holds the same two requests, 1.5 s apart.
var formats = []struct{ text, warning string }{
	{timed("TIMESTAMP", "2023-12-31 23:59:59.0000000", "2024-01-01 00:00:00.5000000"), ""},
	{timed("TIMESTAMP", "2024-05-12 00:00:00+00:00", "2024-05-12 00:00:01.500000+00:00"), ""},
	{timed("time", "2024-03-31T01:59:59+01:00", "2024-03-31T03:00:00.5+02:00"), ""},
	{timed("time", "2024-03-01T01:00:00Z", "2024-03-01T01:00:01.4999996Z"), ""},
	{timed("time", "1/2/2024 11:59:59 am", "1/2/2024 12:00:00.5 pm"), ""},
	{timed("time", "31/01/2024 23:59:59", "01/02/2024 00:00:00.5"), ""},
	{timed("time", "01.02.2024 10:00:00", "01.02.2024 10:00:01,5"), ""},
	{timed("time", "2 Jan 2024 10:00:00 UTC", "2 Jan 2024 10:00:01.5 UTC"), ""},
	{timed("timestamp", "1700000000.25", "1700000001.75"), ""},
	{timed("timestamp", "1700000000000", "1700000001500"), ""},
	{timed("timestamp", "1700000000000000000", "1700000001500000000"), ""},
	{timed("Arrival (ms)", "500", "2000"), ""},
	{timed("arrival", "-1", "0.5"), "read as seconds"},
	{"arrived_at,num_prefill_tokens,num_decode_tokens\n0.0,10,1\n1.5,20,2", ""},
	{"Timestamp,Model,Request tokens,Response tokens\n5,a,10,1\n6,a,7,0\n6.5,b,20,2\n", "left out 1 of 3"},
	{"id,arrival_s,input_tokens,output_tokens,failed\n2,1.5,20,2,0\n1,1,5,,1\n0,0,10,1,0\n", "left out 1 of 3"},
	{",arrival_s,input,output\na,0,10,1\nb,1.5,20,2\nTotal,1.5,30,3\n", ":4: left out a row of totals"},
	{"Ankunft\narrival_s;prompt_tokens;completion_tokens\n0;10;1\n1,5;20;2\n", ""},
	{`{"timestamp":0,"input_length":10,"output_length":1,"hash_ids":[]}
	  {"timestamp":1500,"input_length":20,"output_length":2,"hash_ids":[]}`, ""},
	{`{"timestamp":0,"input_length":10,"output_length":1}
	  {"timestamp":1500,"input_length":20,"output_length":2}`, "read as milliseconds"},
	{`{"chat_id":1,"timestamp":0.2,"input_length":10,"output_length":1}
	  {"chat_id":2,"timestamp":1.7,"input_length":20,"output_length":2}`, ""},
	{`// exported
	  {"createdAt":"2024-01-01T00:00:00Z","inputTokens":"10","outputTokens":1.0}

	  {"outputTokens":2,"inputTokens":20,"createdAt":"2024-01-01T00:00:01.5Z"}`, ""},
}

func TestFormatsReadAlike(t *testing.T) {
	want := []Record{{Input: 10, Output: 1}, {At: 1500 * time.Millisecond, Input: 20, Output: 2}}
	for _, f := range formats {
		got, warnings, err := readAll(write(t, f.text))
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s\ngave %v, %v", f.text, got, err)
		}
		if all := strings.Join(warnings, "\n"); !strings.Contains(all, f.warning) || f.warning == "" && all != "" {
			t.Errorf("%s\nwarned %q, want %q", f.text, all, f.warning)
		}
	}
}

func TestFaultsAreNamed(t *testing.T) {
	for _, c := range []struct{ text, want string }{
		{"when,size\n1,2\n", "name the columns"},
		{"t,input,output\n", "no request"},
		{"t,input,output,input\n1,2,3,4\n", "two columns"},
		{"t,input,output\n1,-2,3\n", `:2: column "input": "-2" is negative`},
		{"t,input,output\n1,2,99999999\n", "over the limit"},
		{timed("t", "", "1"), "the first request has none"},
		{timed("t", "1", ""), "is empty"},
		{timed("t", "1", "1e300"), "too large"},
		{timed("t", "1", "1700000000"), "ten years"},
		{timed("t", "45246.7", "45246.8"), "count of days"},
		{timed("t", "15:46.7", "15:50.9"), "not a date"},
		{timed("t", "11/16/2023 18:15", "11/16/2023 18:15"), "to the second"},
		{timed("t", "01/02/2024 23:59:59", "02/02/2024 00:00:01"), "day or the month first"},
		{`[{"input":1,"output":1}]`, "JSON array"},
		{"\n{\"input\":1,", ":2: the line is not a JSON object"},
		{`{"prompt":"hello"}`, "name the columns"},
		{"{\"input\":1,\"output\":1}\n{\"input\":1}", `:2: key "output" is missing`},
		{`{"input":1.5,"output":1}`, "not a whole number"},
		{"input,output,hash_ids\n2048,1,1..4\n64,1,1..4", ":3: column \"hash_ids\": \"1..4\" has 4 ids for 64 input tokens"},
	} {
		if _, _, err := readAll(write(t, c.text)); !input.IsProblem(err) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got %v, want a Problem with %q", c.text, err, c.want)
		}
	}
}

func TestOnlyLeadingBlocksMatch(t *testing.T) {
	var text strings.Builder
	for _, ids := range []string{"[7, 8, 7]", "[7,8,9]", "[6, 8, 7]"} {
		fmt.Fprintf(&text, `{"chat_id":1,"input_length":40,"output_length":1,"hash_ids":%s}`+"\n", ids)
	}
	r := mustRead(t, write(t, text.String()))
	if Shared(r[0].Prefix, r[1].Prefix) != 32 || Shared(r[0].Prefix, r[2].Prefix) != 0 {
		t.Errorf("got %v", r)
	}
}

// table writes one request for each index, two to a millisecond.
func table(order []int) string {
	text := []byte("id,arrival_ms,input,output\n")
	for _, i := range order {
		text = fmt.Appendf(text, "%d,%d,%d,1\n", i, i/2, i+1)
	}
	return string(text)
}

func TestRowsOutOfOrder(t *testing.T) {
	order := make([]int, ReorderRows+5000)
	for i := range order {
		order[i] = i
	}
	rng := rand.New(rand.NewPCG(1, 2))
	for chunk := range slices.Chunk(order, 3000) {
		rng.Shuffle(len(chunk), func(i, j int) { chunk[i], chunk[j] = chunk[j], chunk[i] })
	}
	records := mustRead(t, write(t, table(order)))
	if len(records) != len(order) {
		t.Fatalf("got %d requests of %d", len(records), len(order))
	}
	for i, r := range records {
		if r.Input != i+1 || r.At != time.Duration(i/2)*time.Millisecond {
			t.Fatalf("request %d is %v", i, r)
		}
	}
	slices.Reverse(order)
	if _, _, err := readAll(write(t, table(order))); !input.IsProblem(err) || !strings.Contains(err.Error(), "sort the file") {
		t.Errorf("beyond the window: got %v", err)
	}
}

func TestPublishedTraces(t *testing.T) {
	for name, want := range map[string]struct {
		requests int
		span     time.Duration
	}{
		"inputs/traces/azure2023_conv.csv":                 {3000, 629 * time.Second},
		"inputs/traces/azure2023_code.csv":                 {3000, 1089 * time.Second},
		"inputs/traces/azure2024_conv_5rows.csv":           {5, 0},
		"inputs/traces/mooncake_conversation.jsonl":        {3000, 987 * time.Second},
		"inputs/traces/vidur_arxiv_lengths.csv":            {3000, 0},
		"serving/runs/gptoss_120b_h100_tp8_c4.csv":         {40, 0},
		"serving/runs/qwen3_30b_a3b_rtxpro6000_dp2ep2.csv": {300, 29 * time.Second},
	} {
		r := mustRead(t, published(t, name))
		if span := r[len(r)-1].At.Round(time.Second); len(r) != want.requests || span != want.span {
			t.Errorf("%s: %d requests in %v, want %v", name, len(r), span, want)
		}
	}
	for name, want := range map[string]int{"burstgpt_30rows.csv": 29, "bailian_traceA_24rows.jsonl": 24} {
		if got := len(mustRead(t, published(t, "inputs/traces/"+name))); got != want {
			t.Errorf("%s: %d requests, want %d", name, got, want)
		}
	}
}

func TestAzureMatchesVidur(t *testing.T) {
	azure := mustRead(t, published(t, "inputs/traces/azure2023_conv.csv"))
	vidur := mustRead(t, published(t, "inputs/traces/vidur_splitwise_conv.csv"))
	if !reflect.DeepEqual(azure, vidur) {
		t.Error("the two spellings of one trace differ")
	}
}

func FuzzReader(f *testing.F) {
	for _, format := range formats {
		f.Add(format.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		records, _, err := readAll(write(t, text))
		if err != nil && !input.IsProblem(err) {
			t.Fatalf("not a Problem: %v", err)
		}
		var last time.Duration
		for _, r := range records {
			if r.At < last || r.Input < 1 || r.Output < 1 {
				t.Fatalf("read %v", records)
			}
			last = r.At
		}
	})
}

func benchmarkFile(b *testing.B, path string) {
	b.ReportAllocs()
	rows := 0
	for b.Loop() {
		r, err := Open(path)
		if err != nil {
			b.Fatal(err)
		}
		for rec := new(Record); r.Next(rec); {
			rows++
		}
		if r.Close(); r.Err() != nil {
			b.Fatal(r.Err())
		}
	}
	b.ReportMetric(float64(rows)/b.Elapsed().Seconds(), "rows/s")
}

func BenchmarkAzure(b *testing.B) {
	text := []byte("TIMESTAMP,ContextTokens,GeneratedTokens\n")
	at := time.Date(2024, 5, 12, 0, 0, 0, 0, time.UTC)
	for i := range 2_000_000 {
		at = at.Add(22153 * time.Microsecond)
		text = fmt.Appendf(at.AppendFormat(text, "2006-01-02 15:04:05.000000-07:00"), ",%d,%d\n", 1+i%4001, 1+i%307)
	}
	benchmarkFile(b, write(b, string(text)))
}

func BenchmarkMooncake(b *testing.B) {
	benchmarkFile(b, published(b, "inputs/traces/mooncake_conversation.jsonl"))
}

func TestASourceGivesEachReadingEveryRequest(t *testing.T) {
	path := write(t, table([]int{4, 0, 2, 9, 1, 7}))
	want, source := mustRead(t, path), File(path)
	for range 3 {
		r, err := source.Open()
		if err != nil {
			t.Fatal(err)
		}
		var got []Record
		for rec := (Record{}); r.Next(&rec); {
			got = append(got, rec)
		}
		if !reflect.DeepEqual(got, want) || r.Progress() != 1 || r.Close() != nil {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}
