package sim

import (
	"context"
	"math"
	"slices"

	"moesim/input"
	"moesim/sim/policy"
)

// Scaling is how one role's replicas came and went.
type Scaling struct {
	Role Role `json:"role"`
	// Metric and Target are unset under a schedule, or a scaler of the caller's own.
	Metric policy.Metric `json:"metric,omitempty"`
	Target float64       `json:"target,omitempty"`
	// MeanReplicas were paid for within the window, and PeakReplicas at any one time.
	MeanReplicas float64       `json:"mean_replicas"`
	PeakReplicas int           `json:"peak_replicas"`
	Changes      []FleetChange `json:"changes"`
}

// A FleetChange is a role's replicas from a time on. All of them are paid for.
type FleetChange struct {
	Seconds  float64 `json:"t_s"`
	Serving  int     `json:"serving"`
	Starting int     `json:"starting"`
	Draining int     `json:"draining"`
}

// Paid returns the replicas that cost money.
func (c FleetChange) Paid() int { return c.Serving + c.Starting + c.Draining }

// scaling describes each role's fleet, if a scaler decided it.
func (s *simulation) scaling() (all []Scaling) {
	if !s.scales() {
		return nil
	}
	for i, book := range s.books.sides {
		one := Scaling{Role: book.role, MeanReplicas: book.replicas}
		if s.goals != nil {
			one.Metric, one.Target = s.Autoscale.metric(), s.goals[i].Target
		}
		for _, census := range book.run.History {
			change := FleetChange{census.At.Seconds(), census.Serving, census.Starting, census.Draining}
			one.Changes, one.PeakReplicas = append(one.Changes, change), max(one.PeakReplicas, change.Paid())
		}
		all = append(all, one)
	}
	return all
}

// scalingWarnings say where the run's length or the bounds, and not the load, decided the fleet.
func (s *simulation) scalingWarnings(r *Result) (warnings []string) {
	for i, role := range r.Scaling {
		last := role.Changes[len(role.Changes)-1]
		if last.Starting > 0 && !slices.ContainsFunc(role.Changes, func(c FleetChange) bool { return c.Serving > role.Changes[0].Serving }) {
			warnings = append(warnings, "the run ended before any new "+string(role.Role)+" replica had started; send more requests, or shorten the start-up")
		}
		if s.goals != nil && r.Overloaded && last.Serving == s.goals[i].Max {
			warnings = append(warnings, "the "+string(role.Role)+" replicas ended at autoscale.max_replicas; raise it")
		}
	}
	return warnings
}

// A Fleet is what one number of replicas costs and achieves.
type Fleet struct {
	Replicas []int   `json:"replicas"` // for each of [Result.Sides]
	GPUHours float64 `json:"gpu_hours"`
	Headline
	SLO *Attainment `json:"slo,omitempty"`
}

// FixedFleets repeats an autoscaled run's requests on as many replicas as it had
// at its peak and, if that is fewer, on average. It returns nil for a fixed fleet.
func FixedFleets(ctx context.Context, c Config, r *Result) (fleets []Fleet, _ error) {
	var peak, mean []int
	for _, role := range r.Scaling {
		peak, mean = append(peak, role.PeakReplicas), append(mean, max(int(math.Round(role.MeanReplicas)), 1))
	}
	for _, replicas := range slices.CompactFunc([][]int{peak, mean}, slices.Equal) {
		if replicas == nil {
			break
		}
		fixed, err := Run(ctx, c.Repeating(r).withReplicas(replicas))
		if input.IsProblem(err) { // a fault strikes a GPU that this fleet lacks
			continue
		} else if err != nil {
			return nil, err
		}
		fleets = append(fleets, Fleet{replicas, fixed.GPUHours, fixed.Headline(), fixed.SLO})
	}
	return fleets, nil
}

// withReplicas returns the deployment with a fixed fleet. Faults stay on their side.
func (c Config) withReplicas(replicas []int) Config {
	c.Autoscale, c.Policies.Scaler, c.Policies.Startup = nil, nil, 0
	before := c.Serve.Layout.WithDefaults().GPUs()
	c.changeSides(func(s *Side) { s.Layout.Replicas, replicas = replicas[0], replicas[1:] })
	c.Faults = slices.Clone(c.Faults)
	for i := range c.Faults {
		if f, after := &c.Faults[i], c.Serve.Layout.WithDefaults().GPUs(); f.Rank >= before {
			f.Rank += after - before
		} else if f.Rank >= after {
			f.Rank = c.GPUs()
		}
	}
	return c
}
