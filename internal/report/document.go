// Package report turns each command's result into its answer.
//
// A command has one document, such as [Run] or [Plan], in the files that bear
// its name. The document marshals to the command's JSON, and its methods give
// the sentences and tables that the terminal and the HTML report share. Exports
// for other programs, such as a CSV of requests, stand beside their document.
// [Text] lays a summary out, and [Number] and its kin spell the figures.
package report

import (
	"encoding/json"
	"io"

	"moesim/internal/buildinfo"
	"moesim/scenarios"
	"moesim/sim"
	"moesim/study"
)

// SchemaVersion is the version of every JSON document.
const SchemaVersion = 1

// A Header opens every JSON document.
type Header struct {
	SchemaVersion int            `json:"schema_version"`
	Version       string         `json:"moesim_version"`
	Warnings      []string       `json:"warnings"`
	Scenario      map[string]any `json:"scenario,omitempty"`
}

// NewHeader returns a document's header. The scenario may be nil.
func NewHeader(scenario *scenarios.Resolved, warnings []string) Header {
	h := Header{SchemaVersion: SchemaVersion, Version: buildinfo.Version(), Warnings: append([]string{}, warnings...)}
	if scenario != nil {
		h.Scenario = scenario.Tree()
	}
	return h
}

// Run is the document of one simulation.
type Run struct {
	Header
	*sim.Result
	SkewCost *sim.Effect `json:"skew_cost,omitempty"`
	Capacity *sim.Effect `json:"capacity_effect,omitempty"`
	// FixedFleets are those that an autoscaled run is set beside.
	FixedFleets []sim.Fleet `json:"fixed_fleets,omitempty"`

	Sensitivity []study.Sensitivity `json:"sensitivity,omitempty"`

	Resolved *scenarios.Resolved `json:"-"`
}

// NewRun returns the document of a scenario's result.
func NewRun(scenario *scenarios.Resolved, result *sim.Result) *Run {
	return &Run{Header: NewHeader(scenario, result.Warnings), Result: result, Resolved: scenario}
}

// Place is the document of a placement.
type Place struct {
	Header
	*sim.Placement

	Resolved *scenarios.Resolved `json:"-"`
}

// Layer is the document of one MoE layer.
type Layer struct {
	Header
	*sim.LayerResult

	Resolved *scenarios.Resolved `json:"-"`
}

// WriteJSON writes a document.
func WriteJSON(w io.Writer, document any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(document)
}
