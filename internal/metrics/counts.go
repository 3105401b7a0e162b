package metrics

// Grid returns rows of zeros that share one allocation, such as counts by layer and expert.
func Grid[T any](rows, columns int) [][]T {
	cells, grid := make([]T, rows*columns), make([][]T, rows)
	for i := range grid {
		grid[i] = cells[i*columns:][:columns:columns]
	}
	return grid
}

// CloneGrid returns a copy of a grid.
func CloneGrid[T any](grid [][]T) [][]T {
	clone := Grid[T](len(grid), len(grid[0]))
	for i, row := range grid {
		copy(clone[i], row)
	}
	return clone
}

// AddCounts adds counts to sums, element by element.
func AddCounts(sums, counts []int64) {
	for i, n := range counts {
		sums[i] += n
	}
}
