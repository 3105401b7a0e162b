package fitted_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/BurntSushi/toml"

	"moesim/input"
	"moesim/internal/fitted"
)

var line = &fitted.Formula{Name: "line", Variants: []string{"fp8", "bf16"}, Terms: []fitted.Term{
	fitted.Cost("floor", 9), fitted.Efficiency("rate", 0.5),
}}

type catalog struct{}

func (catalog) Formulas() []*fitted.Formula { return []*fitted.Formula{line} }

type table = fitted.Table[catalog]

func ExampleTable() {
	var t table
	t.Put(fitted.Key{Formula: line, Generation: "hopper", Engine: "vllm", Variant: "fp8"}, fitted.Values{3.14159, 0.9})
	text, _ := toml.Marshal(t)
	fmt.Print(string(text))
	fmt.Println(fitted.MustParse[catalog](string(text)).Find(line, "cdna3", "sglang", "fp8")[0])
	// Output:
	// [sets]
	//   "line hopper vllm fp8" = "floor=3.14 rate=0.9"
	// 3.14
}

func TestFindGivesUpEngineThenVariantThenGeneration(t *testing.T) {
	bestFirst := []string{"blackwell trtllm fp8", "blackwell sglang fp8", "blackwell trtllm bf16", "hopper trtllm fp8", "ada vllm bf16"}
	sets := map[string]string{}
	for i, key := range bestFirst {
		sets["line "+key] = fmt.Sprintf("rate=1 floor=%d", i)
	}
	find := func() float64 { return (&table{Sets: sets}).Find(line, "blackwell", "trtllm", "fp8", "bf16")[0] }
	for i, key := range bestFirst {
		if got := find(); got != float64(i) {
			t.Errorf("found set %v, want %q", got, key)
		}
		delete(sets, "line "+key)
	}
	if got := find(); got != 9 {
		t.Errorf("an empty table gave %v, want the typical value", got)
	}
}

func TestWithLeavesTheBaseAlone(t *testing.T) {
	base := &table{Sets: map[string]string{"line hopper vllm fp8": "floor=1 rate=1", "line hopper vllm bf16": "floor=2 rate=1"}}
	merged := base.With(&table{Sets: map[string]string{"line hopper vllm fp8": "floor=3 rate=1"}}).With(nil)
	floor := func(t *table, variant string) float64 { return t.Find(line, "hopper", "vllm", variant)[0] }
	if got := [3]float64{floor(base, "fp8"), floor(merged, "bf16"), floor(merged, "fp8")}; got != [3]float64{1, 2, 3} {
		t.Errorf("floors are %v", got)
	}
}

var faults = []struct{ key, set, want string }{
	{"line hopper", "floor=1 rate=1", "misnamed"},
	{"line  hopper vllm fp8", "floor=1 rate=1", "misnamed"},
	{"lin hopper vllm fp8", "floor=1 rate=1", `did you mean "line"`},
	{"line hoper vllm fp8", "floor=1 rate=1", `did you mean "hopper"`},
	{"line hopper tgi fp8", "floor=1 rate=1", "unknown engine"},
	{"line hopper vllm", "floor=1 rate=1", "unknown variant"},
	{"line hopper vllm fp8", "floor=1", "rate is missing"},
	{"line hopper vllm fp8", "floor=1 floor=2 rate=1", "repeated"},
	{"line hopper vllm fp8", "floor=1 rate=0", "from 0.01 to 1"},
	{"line hopper vllm fp8", "floor=NaN rate=1", "must be a number"},
}

func TestValidateSaysWhatIsWrong(t *testing.T) {
	for _, c := range faults {
		err := (&table{Sets: map[string]string{c.key: c.set}}).Validate()
		if !input.IsProblem(err) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q = %q: got %v, want %q", c.key, c.set, err, c.want)
		}
	}
}

func FuzzValidSetsAreFound(f *testing.F) {
	f.Add("line ada nccl bf16", "floor=0 rate=1e-2")
	for _, c := range faults {
		f.Add(c.key, c.set)
	}
	f.Fuzz(func(t *testing.T, key, set string) {
		tab := &table{Sets: map[string]string{key: set}}
		if tab.Validate() != nil {
			return
		}
		if v := tab.Find(line, "cdna4", "vllm", "fp8", "bf16"); !(v[0] >= 0 && v[1] > 0 && v[1] <= 1) {
			t.Errorf("accepted %v", v)
		}
	})
}
