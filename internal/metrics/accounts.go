// Package metrics collects what a run measures, in memory that does not grow
// with the run: latency distributions, time by account, and series over time.
package metrics

import "moesim/units"

// An Account is something that a rank's time goes to. Every moment goes to exactly one.
type Account int

// The accounts.
const (
	Attention     Account = iota // with projections, norms, the gate and the output head
	Experts                      // routed and shared experts, and dense MLPs
	Communication                // collectives, and weights on the move
	Wait                         // for a slower rank
	Padding                      // padded tokens and dummy steps
	Host                         // scheduling and kernel launches that the GPU waits for
	NoWork                       // between steps
	Down                         // in an outage
	accounts
)

// Accounts holds a time for each [Account].
type Accounts [accounts]units.Micros

// Shares are a rank's accounts as fractions of the run, which sum to 1.
type Shares struct {
	Attention     float64 `json:"attention"`
	Experts       float64 `json:"experts"`
	Communication float64 `json:"communication"`
	Wait          float64 `json:"wait"`
	Padding       float64 `json:"padding"`
	Host          float64 `json:"host"`
	NoWork        float64 `json:"no_work"`
	Down          float64 `json:"down"`
}

// Shares closes the accounts of a rank that was inside steps for busy out of
// total, and in an outage for down. Whatever part of its steps it did not spend, it waited.
func (a Accounts) Shares(busy, down, total units.Micros) Shares {
	down = min(down, total)
	up := max(total-down, busy) // a step or a stall counts whole, even if it outlasts the window
	var outage float64
	if down > 0 {
		outage = float64(down / total)
	}
	if up == 0 {
		return Shares{NoWork: 1 - outage, Down: outage}
	}
	wait := busy
	for _, t := range a {
		wait -= t
	}
	a[Wait], a[NoWork] = max(wait, 0), up-busy
	share := func(account Account) float64 { return float64(a[account]/up) * (1 - outage) }
	return Shares{share(Attention), share(Experts), share(Communication), share(Wait), share(Padding), share(Host), share(NoWork), outage}
}

// List returns the shares in the order of the [Account] constants.
func (s Shares) List() []float64 {
	return []float64{s.Attention, s.Experts, s.Communication, s.Wait, s.Padding, s.Host, s.NoWork, s.Down}
}
