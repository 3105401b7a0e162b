package workload

import (
	"strings"
	"testing"
)

func TestStepsAfterTheLastArrivalAreNamed(t *testing.T) {
	c := poisson(100, 10)
	c.Schedule = []RateStep{{seconds(5), 50}, {seconds(20), 1}, {seconds(30), 2}}
	if _, warnings, err := drain(t, c, 1); err != nil || !strings.Contains(warnings, "last arrival, at 20s, 30s;") {
		t.Errorf("got %q, %v", warnings, err)
	}
	c.Requests = 900
	if _, warnings, err := drain(t, c, 1); err != nil || warnings != "" {
		t.Errorf("with every step reached, got %q, %v", warnings, err)
	}
}
