package report

import (
	"fmt"
	"math"
	"strings"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// Count writes a whole number with its thousands grouped.
func Count[T ~int | ~int64](n T) string {
	return message.NewPrinter(language.English).Sprintf("%d", int64(n))
}

// Number writes a figure to three significant digits, or whole if it is larger.
func Number(v float64) string {
	switch size := math.Abs(v); {
	case size >= 99.95 || v == 0:
		return Count(int64(math.Round(v)))
	case size >= 9.995:
		return fmt.Sprintf("%.1f", v)
	case size >= 0.1:
		return fmt.Sprintf("%.2f", v)
	default:
		return fmt.Sprintf("%#.2g", v)
	}
}

// brief is [Number] without the zeros at its end, for a figure that was given and not measured.
func brief(v float64) string {
	text := Number(v)
	if strings.Contains(text, ".") && !strings.Contains(text, "e") {
		return strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
	}
	return text
}

// Share writes a percentage with a decimal, since a hit rate of 99% leaves half the prefill that 98% does.
func Share(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }

// Dollars writes an amount with its cents, or a dash if it is unknown. Amounts
// under ten cents keep two significant digits.
func Dollars(usd *float64) string {
	switch {
	case usd == nil:
		return "-"
	case *usd < 0.1:
		return "$" + Number(*usd)
	}
	return message.NewPrinter(language.English).Sprintf("$%.2f", *usd)
}

// Optional writes a statistic, or a dash if it had no samples.
func Optional(v *float64) string {
	if v == nil {
		return "-"
	}
	return Number(*v)
}

// Percent writes a fraction as a whole percentage, with a decimal if it is small.
func Percent(fraction float64) string {
	if size := math.Abs(fraction); size >= 0.0005 && size < 0.0095 {
		return fmt.Sprintf("%.1f%%", 100*fraction)
	}
	return fmt.Sprintf("%.0f%%", math.Round(100*fraction)+0)
}

// Change writes a ratio as a signed percentage, or a dash.
func Change(ratio *float64) string {
	if ratio == nil {
		return "-"
	}
	return fmt.Sprintf("%+.1f%%", math.Round(1000*(*ratio-1))/10+0) // adding 0 turns -0 into 0
}

// Params writes a parameter count in billions, or in millions below a tenth of one.
func Params(n int64) string {
	if n < 1e8 {
		return Number(float64(n)/1e6) + "M"
	}
	return Number(float64(n)/1e9) + "B"
}
