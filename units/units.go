// Package units gives sizes, rates, times and number formats their own types.
//
// Quantities are parsed once, at input, from the spellings that data sheets
// use ("140.4 GiB", "400 Gb/s", "989 TFLOP/s", "50ms"). Bits and bytes, and
// decimal and binary prefixes, stay distinct, and a bare number is refused.
package units

import (
	"math"
	"time"
)

// Bytes is a size.
type Bytes int64

// Binary sizes.
const (
	MiB Bytes = 1 << 20
	GiB Bytes = 1 << 30
)

// GiB returns the size in units of 2^30 bytes.
func (b Bytes) GiB() float64 { return float64(b) / float64(GiB) }

// Bandwidth is a rate in bytes a second, in one direction.
type Bandwidth float64

// Transfer returns the time to move n bytes, without latency or contention.
func (bw Bandwidth) Transfer(n Bytes) Micros { return Micros(1e6 * float64(n) / float64(bw)) }

// FLOPRate is a rate in floating-point operations a second.
type FLOPRate float64

// Micros is a cost in microseconds. Cost formulas add and scale these; the
// event loop rounds a whole step to integer time once.
type Micros float64

// Duration rounds to whole nanoseconds.
func (t Micros) Duration() time.Duration { return time.Duration(math.Round(1e3 * float64(t))) }

// ToMicros converts integer time to a cost.
func ToMicros(d time.Duration) Micros { return Micros(d) / 1e3 }

// Duration is a span of time in a setting. Unlike [time.Duration], it is read
// and written with its unit.
type Duration time.Duration

// Std returns the span as the standard library's type.
func (d Duration) Std() time.Duration { return time.Duration(d) }

// CeilDiv returns how many blocks, tiles or shares of the given size hold n.
func CeilDiv[T ~int | ~int64](n, size T) T { return (n + size - 1) / size }
