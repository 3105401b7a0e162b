package trace

import (
	"encoding/csv"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"moesim/input"
)

func mustReadSessions(t testing.TB, path string) *Sessions {
	t.Helper()
	s, err := ReadSessions(path)
	if err != nil || s == nil {
		t.Fatalf("got %v, %v", s, err)
	}
	return s
}

// reusable returns the most that a turn has in common with an earlier one.
func reusable(turns []Turn, i int) (tokens int) {
	for _, earlier := range turns[:i] {
		tokens = max(tokens, min(Shared(earlier.Prefix, turns[i].Prefix), turns[i].Input))
	}
	return tokens
}

// sketch writes each turn as agent:input/reusable, what it waits for, its pause and its time.
func sketch(all *Sessions) string {
	var sessions []string
	for _, s := range all.All {
		words := []string{s.Start.String()}
		for i, turn := range s.Turns {
			word := fmt.Sprintf("%d:%d/%d%v+%v@%v", turn.Agent, turn.Input, reusable(s.Turns, i), turn.After, turn.Pause, turn.At)
			words = append(words, strings.NewReplacer("+0s", "", "@0s", "", "[]", "").Replace(word))
		}
		sessions = append(sessions, strings.Join(words, " "))
	}
	return strings.Join(sessions, " | ")
}

func weka(requests ...string) string {
	return `{"block_size": 10, "requests": [` + "\n" + strings.Join(requests, ",\n") + "]}"
}

func request(t float64, in int, ids, more string) string {
	return fmt.Sprintf(`{"t": %v, "in": %d, "out": 5, "api_time": 2, "hash_ids": [%s]%s}`, t, in, ids, more)
}

func subagent(t float64, more string, requests ...string) string {
	return fmt.Sprintf(`{"type": "subagent", "t": %v, "requests": [%s]%s}`, t, strings.Join(requests, ","), more)
}

// script writes a line of the DAG format. Each turn has 6 new tokens and 10 of output.
func script(name string, turns ...string) string {
	for i, more := range turns {
		turns[i] = `{"messages": [{"role": "user", "content": "12345678"}], "max_tokens": 10` + more + "}"
	}
	return fmt.Sprintf(`{"session_id": %q, "turns": [%s]}`+"\n", name, strings.Join(turns, ","))
}

func chat(id, parent int, at float64, tokens int) string {
	return fmt.Sprintf(`{"chat_id": %d, "parent_chat_id": %d, "timestamp": %v, "input_length": %d, "output_length": 5}`+"\n", id, parent, at, tokens)
}

func TestSessionFormats(t *testing.T) {
	first, last := request(0, 25, "1, 2", ""), request(30, 45, "1, 2, 3, 4", `, "think_time": 28`)
	for name, c := range map[string]struct{ text, want string }{
		"think time, or else the gap": {weka(first, request(9, 31, "1, 2, 3", `, "think_time": 6.5`), request(20, 31, "1, 7, 8", "")),
			"0s 0:25/0 0:31/20[0]+6.5s 0:31/10[1]+9s"},
		"a sub-agent at absolute times": {weka(first, subagent(5, "", request(5, 10, "9", ""), request(20, 20, "9, 10", "")), last),
			"0s 0:25/0 1:10/0[0]+3s 1:20/10[1]+13s 0:45/20[0 2]+8s"},
		"a sub-agent at relative times": {weka(first, subagent(5, "", request(0, 10, "9", ""), request(15, 20, "9, 10", "")), last),
			"0s 0:25/0 1:10/0[0]+3s 1:20/10[1]+13s 0:45/20[0 2]+8s"},
		"a sub-agent stamped with its end": {weka(first, subagent(22, `, "duration_ms": 17000`, request(0, 10, "9", ""), request(15, 20, "9, 10", "")), last),
			"0s 0:25/0 1:10/0[0]+3s 1:20/10[1]+13s 0:45/20[0 2]+8s"},
		"nothing waits for a background sub-agent": {weka(first, subagent(5, `, "status": "async_launched"`, request(0, 10, "9", "")), last),
			"0s 0:25/0 1:10/0[0]+3s 0:45/20[0]+28s"},
		"overlapping requests are parallel agents": {weka(first, request(0.5, 10, "9", ""), request(8, 20, "9, 10", ""), last),
			"0s 0:25/0 1:10/0+500ms 1:20/10[1]+5.5s 0:45/20[0]+28s"},
		"spawns join": {script("w", "", "") + script("p", `, "spawns": [{"children": ["w"], "join_at": 2}]`, `, "delay": 40`, ""),
			"0s 0:6/0 1:6/0[0] 1:22/16[1] 0:22/16[0]+40ms 0:38/32[3 2]"},
		"forks inherit": {script("p", `, "forks": ["a", "b"]`) + script("a", "") + script("b", ""), "0s 0:6/0 1:22/16[0] 2:22/16[0]"},
		"tool time follows its request": {`{"arrival_time_ns": 0, "input_toks": 9, "output_toks": 1}
			{"arrival_time_ns": 2e9, "sub_requests": [{"input_toks": 100, "output_toks": 10, "tool_duration_ns": 3e9},
			{"input_toks": 105, "output_toks": 10}, {"input_toks": 200, "output_toks": 1}, {"input_toks": 50, "output_toks": 1}]}`,
			"0s 0:9/0 | 2s 0:100/0 0:105/100[0]+3s 0:200/115[1] 0:50/0[2]"},
		"new input adds to the history": {`{"session_id": "a", "input_length": 300, "output_length": 40}
			{"session_id": "b", "input_length": 7, "output_length": 1}
			{"session_id": "a", "delay": 2, "input_length": 150, "output_length": 20}`, "0s 0:300/0 0:490/340[0]+2ms | 0s 0:7/0"},
		"ids show a whole prompt": {`{"session_id": 1, "timestamp": 0, "input_length": 600, "output_length": 1, "hash_ids": [1, 2]}
			{"session_id": 1, "timestamp": 4000, "input_length": 1100, "output_length": 1, "hash_ids": [1, 3, 4]}`, "0s 0:600/0 0:1100/512[0]@4s"},
		"a table":                {"session,input_tokens,output_tokens,delay_s\na,10,5,\na,20,5,1.5\n", "0s 0:10/0 0:20/15[0]+1.5s"},
		"a table of think times": {"session,turn,input_tokens,output_tokens,think_time\na,1,10,5,\na,2,20,5,1.5\n", "0s 0:10/0 0:20/15[0]+1.5s"},
		"parents in any order, and two replies to one": {chat(3, 1, 19, 30) + chat(1, -1, 10, 10) + chat(4, 1, 18, 40) + chat(2, -1, 11, 9),
			"0s 0:10/0 0:30/15[0]@9s 1:40/15[0]@8s | 1s 0:9/0"},
		"a failed turn is passed over": {chat(1, -1, 0, 10) + chat(2, 1, 1, 0) + chat(3, 2, 2, 30), "0s 0:10/0 0:30/15[0]@2s"},
	} {
		if got := sketch(mustReadSessions(t, write(t, c.text))); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}

func TestFaultsInSessionsHaveTheirPlaceAndCause(t *testing.T) {
	ok := request(5, 25, "1, 2", "")
	for text, want := range map[string]string{
		chat(1, -1, 0, 9) + chat(2, 7, 1, 9):                                    ":2: the parent of chat 2, 7, is missing",
		chat(1, -1, 0, 9) + chat(2, 3, 1, 9) + chat(3, 2, 1, 9):                 ":2: chat 2 is part of a cycle of parents: 2 -> 3 -> 2",
		chat(1, -1, 5, 9) + chat(2, 1, 3, 9):                                    ":2: time runs backwards: this turn comes 2s before",
		chat(1, -1, 5, 9) + chat(1, -1, 6, 9):                                   `:2: key "chat_id": "1" is also on line 1`,
		"session,isl,osl,delay\na,1,1,\na,2,1,-4\n":                             `:3: column "delay": "-4" is negative`,
		"session,turn,isl,osl\na,2,9,1\na,1,2,1\n":                              ":3: turn 1 comes after turn 2 of its session, on line 2",
		script("z", "") + script("p", `, "spawns": ["w"]`):                      `:2: turn 1 of session "p": it starts the session "w", which is missing`,
		script("a", `, "forks": ["b"]`) + script("b", `, "spawns": ["a"]`):      ":1: the session: it is part of a cycle: a -> b -> a",
		script("a", `, "spawns": [{"children": [], "join_at": 0}]`):             "join_at is 0, which is not a later turn",
		weka(ok, request(3, 25, "1, 2", "")):                                    ":3: request 2: its time runs backwards: it starts 2s before",
		weka(ok, subagent(9, "", request(4, 1, "", ""), request(1, 1, "", ""))): ":3: request 2 of the sub-agent in request 2: its time runs backwards",
		weka(ok) + "\n\n" + weka(ok, `{"t": 9, "out": 1}`):                      `:6: request 2: "in" is missing`,
		weka(request(0, 25, "1, 2, 3, 4", "")):                                  ":2: request 1: it has 4 hash_ids for 25 input tokens",
		weka(request(0, 25, "", `, "think_time": -1`)):                          `"think_time" is -1, which is negative`,
		weka(ok) + "\n\n" + weka(ok, "7 7"):                                     ":6: this is not valid JSON",
		weka(ok, ok)[:100]:                                                      ":3: this is not valid JSON",
		weka(ok, "7"):                                                           "it is not a JSON object",
		weka():                                                                  "has no request",
	} {
		path := write(t, text)
		if _, err := ReadSessions(path); !input.IsProblem(err) || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), path) {
			t.Errorf("%s\n got %v\nwant %s", text, err, want)
		}
	}
}

func TestAFolderKeepsLocalIDsApart(t *testing.T) {
	for scope, want := range map[string]int{"local": 0, "global": 20} {
		folder := t.TempDir()
		text := strings.Replace(weka(request(0, 25, "1, 2", "")), "{", `{"hash_id_scope": "`+scope+`", "colour": 1,`, 1)
		for _, name := range []string{"a.json", "b.JSON", "README.md", "._a.json"} {
			if err := os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		s := mustReadSessions(t, folder)
		notes := strings.Join(s.Notes, "\n")
		if len(s.All) != 2 || Shared(s.All[0].Turns[0].Prefix, s.All[1].Turns[0].Prefix) != want || !strings.Contains(notes, "README.md") || !strings.Contains(notes, "colour") {
			t.Errorf("%s: got %+v", scope, s)
		}
	}
}

func TestAPriorityThatIsNoWholeNumberNamesAClass(t *testing.T) {
	s := mustReadSessions(t, write(t, "session,isl,osl,priority\na,1,1,high\nb,1,1,0.5\nc,1,1,7\n"))
	for i, want := range []Label{{Class: "high"}, {Class: "0.5"}, {Priority: 7, HasPriority: true}} {
		if got := s.All[i].Turns[0].Label; got != want || !strings.Contains(fmt.Sprint(s.Notes), `"high" is no whole number`) {
			t.Errorf("got %+v with the notes %q, want %+v", got, s.Notes, want)
		}
	}
}

func TestIndependentRequestsAreNoSessions(t *testing.T) {
	for _, text := range []string{"input,output\n1,1\n", "arrival_s,session_id,input,output\n0,a,1,1\n", `{"isl": 1, "osl": 1, "turns": ["Hello"]}`} {
		if s, err := ReadSessions(write(t, text)); s != nil || err != nil {
			t.Errorf("%s: got %v, %v", text, s, err)
		}
	}
}

func recordings(t testing.TB) string {
	return published(t, "agentic")
}

func TestRecordedSessionsHaveThePublishedCounts(t *testing.T) {
	f, err := os.Open(filepath.Join(recordings(t), "weka-stats.csv"))
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	rows, err := csv.NewReader(f).ReadAll()
	sessions := mustReadSessions(t, filepath.Join(recordings(t), "weka")).All
	if err != nil || len(rows) != len(sessions)+1 {
		t.Fatalf("%d rows for %d sessions: %v", len(rows), len(sessions), err)
	}
	for i, s := range sessions {
		var nested, inputs, outputs, longest, reused, hashed int
		for j, turn := range s.Turns {
			nested, inputs, outputs = nested+min(turn.Agent, 1), inputs+turn.Input, outputs+turn.Output
			longest, reused, hashed = max(longest, turn.Input), reused+reusable(s.Turns, j), hashed+turn.Prefix[len(turn.Prefix)-1].End
		}
		got := fmt.Sprint(len(s.Turns), nested, inputs, outputs, longest, reused, (hashed-reused)/wekaBlockTokens)
		if want := strings.Join(rows[i+1][1:], " "); got != want {
			t.Errorf("%s: got %s, want %s", rows[i+1][0], got, want)
		}
	}
}

func BenchmarkRecordedSessions(b *testing.B) {
	for b.Loop() {
		var turns, spans float64
		for _, s := range mustReadSessions(b, filepath.Join(recordings(b), "weka")).All {
			for _, turn := range s.Turns {
				turns, spans = turns+1, spans+float64(len(turn.Prefix))
			}
		}
		b.ReportMetric(spans/turns, "spans/turn")
	}
}
