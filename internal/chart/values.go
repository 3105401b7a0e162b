package chart

import (
	"cmp"
	"math"
	"slices"
)

// column returns one value of each item.
func column[T, V any](items []T, value func(T) V) []V {
	values := make([]V, len(items))
	for i, item := range items {
		values[i] = value(item)
	}
	return values
}

// orGap turns a statistic without samples into a value that is not drawn.
func orGap(v *float64) float64 {
	if v == nil {
		return math.NaN()
	}
	return *v
}

func anyShowable(values []float64) bool { return slices.ContainsFunc(values, showable) }

// inOrder returns the values by rising x, so that a line does not double back.
func inOrder(xs, values []float64) []float64 {
	order := make([]int, min(len(xs), len(values)))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(xs[a], xs[b]) })
	return column(order, func(i int) float64 { return values[i] })
}

// distinct keeps the first of each name.
func distinct(names []string) []string {
	seen := map[string]bool{}
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		repeated := seen[name]
		seen[name] = true
		return repeated
	})
}
