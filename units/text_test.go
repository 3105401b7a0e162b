package units

import (
	"encoding"
	"strings"
	"testing"
	"time"
)

func parse[T any, P interface {
	*T
	encoding.TextUnmarshaler
}](text string) (T, error) {
	var v T
	err := P(&v).UnmarshalText([]byte(text))
	return v, err
}

func check[T interface {
	comparable
	encoding.TextMarshaler
}, P interface {
	*T
	encoding.TextUnmarshaler
}](t *testing.T, good map[string]T, bad map[string]string) {
	t.Helper()
	for text, want := range good {
		if got, err := parse[T, P](text); err != nil || got != want {
			t.Errorf("%q = %v, %v; want %v", text, got, err, want)
		}
		written, _ := want.MarshalText()
		if back, err := parse[T, P](string(written)); err != nil || back != want {
			t.Errorf("%q reads back as %v, %v; want %v", written, back, err, want)
		}
	}
	for text, want := range bad {
		if got, err := parse[T, P](text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q = %v, %v; want an error with %q", text, got, err, want)
		}
	}
}

func TestBytes(t *testing.T) {
	check(t,
		map[string]Bytes{"80 GiB": 80 << 30, "80GB": 80e9, "80gb": 80e9, "81559 MiB": 81559 << 20, "1.5 gib": 3 << 29, "0": 0, "1234567 bytes": 1234567},
		map[string]string{"80": "no unit", "80 G": "not a unit", "-1 GB": "non-negative", "1,5 GB": "number", "9e9 TB": "too large", "8 Gbit": "not a unit"})
}

func TestBandwidth(t *testing.T) {
	check(t,
		map[string]Bandwidth{"400 Gb/s": 50e9, "400 GB/s": 400e9, "400Gbps": 50e9, "400 gbps": 50e9, "400 Gbit/s": 50e9, "3.35 TB/s": 3.35e12, "1 GiB/s": 1 << 30},
		map[string]string{"400": "no unit", "400 gb/s": "bits or bytes", "400 GB": "not a unit", "nan GB/s": "number"})
}

func TestFLOPRate(t *testing.T) {
	check(t,
		map[string]FLOPRate{"989 TFLOP/s": 989e12, "2.5 PFLOPS": 2.5e15, "148tflops": 148e12},
		map[string]string{"989": "no unit", "989 TB/s": "not a unit"})
}

func TestDuration(t *testing.T) {
	check(t,
		map[string]Duration{"50ms": 50e6, "50 ms": 50e6, "2 min": Duration(2 * time.Minute), "1h30m": Duration(90 * time.Minute), "7us": 7000},
		map[string]string{"30": "no unit", "-1s": "non-negative", "3 weeks": "not a unit", "1e9 h": "too long"})
}

func FuzzQuantities(f *testing.F) {
	f.Add("140.4 GiB")
	f.Add("400 Gb/s")
	f.Fuzz(func(t *testing.T, text string) {
		size, _ := parse[Bytes](text)
		rate, _ := parse[Bandwidth](text)
		span, _ := parse[Duration](text)
		if size < 0 || span < 0 || !(rate >= 0 && rate < 1e60) {
			t.Errorf("%q = %v, %v, %v", text, size, rate, span)
		}
	})
}
