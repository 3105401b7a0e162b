package sim

import (
	"slices"

	"moesim/engine"
	"moesim/internal/collective"
	"moesim/model"
)

// UsualAllToAll returns the backend that a side's engine picks when it is given none:
// the first that it tries and can use, or else all-gather.
func (s Side) UsualAllToAll(m *model.Model) collective.Backend {
	s.Layout.AllToAll = collective.AllGather
	anyway := s.Engine.Refusals(s.features(m, Aggregated))
	bars := func(r engine.Refusal) bool { return !r.Starts && !slices.Contains(anyway, r) }
	for _, s.Layout.AllToAll = range s.Engine.AllToAlls() {
		_, err := s.Fit(m)
		if err == nil && !slices.ContainsFunc(s.Engine.Refusals(s.features(m, Aggregated)), bars) {
			return s.Layout.AllToAll
		}
	}
	return collective.AllGather
}
