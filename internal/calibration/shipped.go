package calibration

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"sync"

	"moesim/internal/collective"
	"moesim/internal/kernel"
)

// Every command reads this file, and as TOML it would take a third of a short run's time.
//
//go:embed shipped.json
var shippedText []byte

// Shipped returns the built-in calibration, which callers must not change.
var Shipped = sync.OnceValue(func() *Calibration {
	var c Calibration
	decoder := json.NewDecoder(bytes.NewReader(shippedText))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&c); err != nil {
		panic(err)
	}
	c.FormatVersion, c.Kernels, c.Collectives = FormatVersion, kernel.Shipped(), collective.Shipped()
	return &c
})

// ShippedText returns the file from which [Shipped] would read a calibration's terms and evidence.
func (c *Calibration) ShippedText() ([]byte, error) {
	file := *c
	file.Kernels, file.Collectives = nil, nil
	text, err := json.Marshal(file)
	for _, entry := range []string{`{"Engine"`, `"Evidence"`, `"Extrapolations"`, `"Margins"`, `"UnvalidatedMargins"`} {
		text = bytes.ReplaceAll(text, []byte(entry), []byte("\n"+entry)) // a line for each, so that a refit can be reviewed
	}
	return append(text, '\n'), err
}
