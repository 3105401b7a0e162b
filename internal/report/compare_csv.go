package report

import (
	"encoding/csv"
	"io"
	"strconv"

	"moesim/study/compare"
)

// WriteCSV writes a row for each point, with each metric's mean and interval.
func (c *Compare) WriteCSV(w io.Writer) error {
	header := []string{"layout"}
	for _, axis := range c.Axes {
		header = append(header, Cell(axis.Label()))
	}
	for _, m := range compare.Metrics() {
		header = append(header, string(m), string(m)+"_low", string(m)+"_high", string(m)+"_best")
	}
	rows := [][]string{append(header, "gpus", "usd_per_million_output_tokens", "limit", "overloaded", "error", "price_source", "lost_fraction", "steady")}
	for _, m := range c.sessionMetrics() {
		rows[0] = append(rows[0], string(m))
	}
	for _, cell := range c.Cells {
		for _, p := range cell.Points {
			row := []string{p.Layout}
			for _, value := range p.Values {
				row = append(row, Cell(value))
			}
			for _, m := range compare.Metrics() {
				if e := p.Estimates[m]; e != nil {
					best := map[string]string{"*": "wins", "=": "ties"}[mark(cell.Verdicts[m], p)]
					row = append(row, numberCell(e.Mean), numberCell(e.Low), numberCell(e.High), best)
				} else {
					row = append(row, "", "", "", "")
				}
			}
			facts := []string{"", "", "", "", Cell(p.Error), "", "", ""}
			if r := p.Result; r != nil {
				facts = []string{strconv.Itoa(r.GPUs), "", string(r.Limit.Resource), strconv.FormatBool(r.Overloaded), "", string(r.PriceSource)}
				facts = append(facts, numberCell(p.Requests.Lost()), strconv.FormatBool(r.Window.Steady))
				if r.USDPerMillionOutputTokens != nil {
					facts[1] = numberCell(*r.USDPerMillionOutputTokens)
				}
			}
			for _, m := range c.sessionMetrics() {
				facts = append(facts, "")
				if e := p.Estimates[m]; e != nil {
					facts[len(facts)-1] = numberCell(e.Mean)
				}
			}
			rows = append(rows, append(row, facts...))
		}
	}
	return csv.NewWriter(w).WriteAll(rows)
}
