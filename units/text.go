package units

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var (
	quantityPattern = regexp.MustCompile(`^([0-9][0-9_]*\.?[0-9]*(?:[eE][-+]?[0-9]+)?|\.[0-9]+)\s*([^\s0-9.,].*)?$`)
	sizePattern     = regexp.MustCompile(`^(?i:([kmgtp])(i)?)?(B|b|(?i:bytes?|bits?))$`)
	perSecond       = regexp.MustCompile(`(?i)\s*(/\s*s(ec)?|ps)$`)
	flopPattern     = regexp.MustCompile(`(?i)^([kmgtp])?flop(s|/s|s/s)?$`)
)

var timeUnits = map[string]time.Duration{
	"ns": time.Nanosecond, "us": time.Microsecond, "µs": time.Microsecond, "μs": time.Microsecond,
	"ms": time.Millisecond, "msec": time.Millisecond, "millisecond": time.Millisecond, "milliseconds": time.Millisecond,
	"s": time.Second, "sec": time.Second, "secs": time.Second, "second": time.Second, "seconds": time.Second,
	"m": time.Minute, "min": time.Minute, "mins": time.Minute, "minute": time.Minute, "minutes": time.Minute,
	"h": time.Hour, "hr": time.Hour, "hour": time.Hour, "hours": time.Hour,
	"d": 24 * time.Hour, "day": 24 * time.Hour, "days": 24 * time.Hour,
}

// split separates a quantity's number from its unit.
func split(text []byte, example string) (value float64, unit string, err error) {
	m := quantityPattern.FindStringSubmatch(strings.TrimSpace(string(text)))
	if m == nil {
		return 0, "", fmt.Errorf("%q is not a non-negative number with a unit; write it like %q", text, example)
	}
	value, err = strconv.ParseFloat(strings.ReplaceAll(m[1], "_", ""), 64)
	if err != nil || value > 1e24 {
		return 0, "", fmt.Errorf("%q is too large; write it like %q", text, example)
	}
	if m[2] == "" && value != 0 {
		return 0, "", fmt.Errorf("%s has no unit; write it like %q", text, example)
	}
	return value, m[2], nil
}

func prefix(letter string, base float64) float64 {
	if letter == "" {
		return 1
	}
	return math.Pow(base, float64(1+strings.Index("kmgtp", strings.ToLower(letter))))
}

// sizeUnit returns the bytes in a unit such as "GiB" or "Gb", and whether it counts bits.
func sizeUnit(unit string) (bytes float64, bits, ok bool) {
	m := sizePattern.FindStringSubmatch(unit)
	if m == nil {
		return 0, false, false
	}
	bytes = prefix(m[1], 1000)
	if m[2] != "" {
		bytes = prefix(m[1], 1024)
	}
	return bytes, m[3] == "b" || strings.HasPrefix(strings.ToLower(m[3]), "bit"), true
}

// UnmarshalText reads a size such as "80 GiB" or "141GB". Nobody states a
// memory in bits, so "80gb" is 80 GB.
func (b *Bytes) UnmarshalText(text []byte) error {
	const example = "80 GiB"
	value, unit, err := split(text, example)
	if err != nil {
		return err
	}
	scale, _, ok := sizeUnit(unit)
	if unit != "" && (!ok || strings.Contains(strings.ToLower(unit), "bit")) {
		return fmt.Errorf("%q is not a unit of size; use GiB (2^30 bytes) or GB (10^9), like %q", unit, example)
	}
	if value*scale > 1<<60 {
		return fmt.Errorf("%q is too large; write it like %q", text, example)
	}
	*b = Bytes(math.Round(value * scale))
	return nil
}

// UnmarshalText reads a rate such as "3.35 TB/s" or "400 Gb/s".
func (bw *Bandwidth) UnmarshalText(text []byte) error {
	const example = "450 GB/s"
	value, unit, err := split(text, example)
	if err != nil {
		return err
	}
	size := perSecond.ReplaceAllString(unit, "")
	scale, bits, ok := sizeUnit(size)
	switch {
	case unit == "":
	case !ok || size == unit:
		return fmt.Errorf("%q is not a unit of bandwidth; use GB/s (bytes) or Gb/s (bits), like %q", unit, example)
	case bits && unit == strings.ToLower(unit) && !strings.Contains(unit, "bit") && !strings.HasSuffix(unit, "bps"):
		return fmt.Errorf("%q could be bits or bytes; write GB/s for bytes or Gb/s for bits", unit)
	case bits:
		scale /= 8
	}
	*bw = Bandwidth(value * scale)
	return nil
}

// UnmarshalText reads a rate such as "989 TFLOP/s" or "2.5 PFLOPS".
func (r *FLOPRate) UnmarshalText(text []byte) error {
	const example = "989 TFLOP/s"
	value, unit, err := split(text, example)
	if err != nil {
		return err
	}
	if unit != "" {
		m := flopPattern.FindStringSubmatch(unit)
		if m == nil {
			return fmt.Errorf("%q is not a unit of compute; write it like %q", unit, example)
		}
		value *= prefix(m[1], 1000)
	}
	*r = FLOPRate(value)
	return nil
}

// UnmarshalText reads a span such as "50ms", "2 min" or "1h30m".
func (d *Duration) UnmarshalText(text []byte) error {
	const example = "50ms"
	if std, err := time.ParseDuration(string(text)); err == nil && std >= 0 {
		*d = Duration(std)
		return nil
	}
	value, unit, err := split(text, example)
	if err != nil {
		return err
	}
	scale, ok := timeUnits[strings.ToLower(unit)]
	if unit != "" && !ok {
		return fmt.Errorf("%q is not a unit of time; use us, ms, s, min or h, like %q", unit, example)
	}
	if value*float64(scale) > 1<<62 {
		return fmt.Errorf("%q is too long; write it like %q", text, example)
	}
	*d = Duration(math.Round(value * float64(scale)))
	return nil
}

func decimal(v float64) string { return strconv.FormatFloat(v, 'f', -1, 64) }

// String rounds the size for reading.
func (b Bytes) String() string {
	value, names := float64(b), []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for math.Abs(value) >= 1024 && len(names) > 1 {
		value, names = value/1024, names[1:]
	}
	return decimal(math.Round(value*100)/100) + " " + names[0]
}

// MarshalText writes the shortest spelling that reads back as the same size.
func (b Bytes) MarshalText() ([]byte, error) {
	for _, text := range []string{b.String(), decimal(float64(b/MiB)) + " MiB", decimal(float64(b/1e6)/1e3) + " GB"} {
		var back Bytes
		if back.UnmarshalText([]byte(text)) == nil && back == b {
			return []byte(text), nil
		}
	}
	return fmt.Appendf(nil, "%d B", int64(b)), nil
}

func (bw Bandwidth) String() string { return decimal(float64(bw)/1e9) + " GB/s" }

// MarshalText writes the rate in GB/s.
func (bw Bandwidth) MarshalText() ([]byte, error) { return []byte(bw.String()), nil }

func (r FLOPRate) String() string { return decimal(float64(r)/1e12) + " TFLOP/s" }

// MarshalText writes the rate in TFLOP/s.
func (r FLOPRate) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

func (d Duration) String() string { return strings.Replace(d.Std().String(), "µ", "u", 1) }

// MarshalText writes the span with its unit.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }
