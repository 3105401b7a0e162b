package spelling

import "testing"

func TestSuggest(t *testing.T) {
	for name, want := range map[string]string{
		"H2OO":     `did you mean "h200"?`,
		"deepseek": `did you mean "deepseek-v3"?`,
		"banana":   "use one of h200, deepseek-v3",
	} {
		if got := Suggest(name, []string{"h200", "deepseek-v3"}); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}
