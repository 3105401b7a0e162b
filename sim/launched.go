package sim

import (
	"fmt"
	"slices"

	"moesim/engine"
	"moesim/internal/collective"
	"moesim/model"
	"moesim/units"
)

const (
	// roomyFraction leaves SGLang a fifth of HBM for its activations and graphs, where its own formula would leave it most.
	roomyFraction = 0.8
	// leastRoomyTokens is the smallest token budget that is tried in place of a default.
	leastRoomyTokens = 256
	// capStep rounds a cap on low-latency tokens, since DeepEP needs a multiple of 4 over all ranks.
	capStep = 16
)

// highFractions are what recipes raise an engine's share of memory to where the weights nearly fill a GPU.
// SGLang's share leaves out its activations and graphs.
var highFractions = map[engine.Accounting]float64{engine.TotalMemory: 0.95, engine.StaticMemory: 0.88}

// FitLaunched is [Side.Fit] as an operator would have to launch the side. Where the engine would fail
// with a setting that was left open, the fitting has another value for it, and [Fitting.Changes] says so.
// Runs, placements and written commands all use it.
func (s *Side) FitLaunched(m *model.Model, role Role) (*Fitting, error) {
	f, err := s.fitAs(m, role)
	if err != nil {
		return nil, err
	}
	l := launching{Side: *s, model: m, role: role, fit: f}
	if s.lowLatency(role) && s.Engine.Traits().FailsAboveCap {
		l.keepWithinCap()
	}
	if !l.fit.Budget.Fits(1) && f.Plan.DP > 1 {
		l.makeRoom()
	}
	if !l.fit.Budget.Fits(1) {
		l.raiseFraction()
	}
	return l.fit, nil
}

// FitSide is [Side.FitLaunched] for c.Prefill or &c.Serve, so it has the limits and the memory of a run.
func (c *Config) FitSide(s *Side) (*Fitting, error) {
	if s == c.Prefill {
		return s.FitLaunched(&c.Model, Prefill)
	}
	return s.FitLaunched(&c.Model, c.servingRole())
}

// A launching is a side whose open settings are being chosen.
type launching struct {
	Side
	model *model.Model
	role  Role
	fit   *Fitting
}

// try adopts a changed profile if its fitting is good enough, and reports whether it did.
func (l *launching) try(changed engine.Profile, good func(*Fitting) bool, why, key string, value any) bool {
	trial := l.Side
	trial.Engine = changed
	f, err := trial.fitAs(l.model, l.role)
	if err != nil || good != nil && !good(f) {
		return false
	}
	f.Changes = append(slices.Clip(l.fit.Changes), fmt.Sprintf("%s, so it is run with engine.%s = %v", why, key, value))
	l.Side, l.fit = trial, f
	return true
}

// keepWithinCap lowers the batch limits that are open to what one call of low-latency DeepEP sends.
// Where they are given, it raises the cap.
func (l *launching) keepWithinCap() {
	const why = "the engine's low-latency DeepEP fails on a batch above its cap"
	room, width := l.Engine.LowLatencyTokens*l.fit.callsPerStep(), 1+l.Engine.DraftTokens
	if e := l.Engine; e.MaxRunningRequests == 0 && l.fit.Profile.MaxRunningRequests*width > room {
		e.MaxRunningRequests = max(room/width, 1)
		l.try(e, nil, why, "max_running_requests", e.MaxRunningRequests)
	}
	promptsExceed := l.fit.sendsPromptsLowLatency(l.role) && l.fit.Profile.MaxBatchedTokens > room
	if e := l.Engine; e.MaxBatchedTokens == 0 && e.ChunkedPrefill && promptsExceed {
		e.MaxBatchedTokens = max(room, e.DecodeTokens())
		l.try(e, nil, why, "max_batched_tokens", e.MaxBatchedTokens)
	}
	needed := units.CeilDiv(l.fit.lowLatencyTokens(l.role), capStep) * capStep
	raisable := needed > l.Engine.LowLatencyTokens && needed <= engine.MaxLowLatencyTokens
	if e := l.Engine; e.LowLatencyTokens == e.Defaults().LowLatencyTokens && raisable {
		e.LowLatencyTokens = needed
		l.try(e, nil, why, "low_latency_tokens", needed)
	}
}

// makeRoom finds a KV cache for a wide layout, where engines' defaults set aside all memory for every DP rank's full step.
func (l *launching) makeRoom() {
	e, keys := l.Engine, "max_batched_tokens"
	if e.MemoryAccounting == engine.StaticMemory && e.MemoryFraction == 0 {
		e.MemoryFraction = roomyFraction
		mended := l.try(e, hasCache, noCache, "memory_fraction", roomyFraction)
		if mended {
			return
		}
		keys = fmt.Sprintf("memory_fraction = %v and engine.%s", roomyFraction, keys)
	}
	roomy := func(f *Fitting) bool { return f.Budget.KV >= f.Budget.Runtime }
	least := max(leastRoomyTokens, e.DecodeTokens())
	for tokens := l.fit.Profile.MaxBatchedTokens / 2; l.Engine.MaxBatchedTokens == 0 && tokens >= least; tokens /= 2 {
		e.MaxBatchedTokens = tokens
		l.try(e, roomy, noCache, keys, tokens)
	}
}

// raiseFraction finds a KV cache where the weights only just fill the engine's usual share of memory.
func (l *launching) raiseFraction() {
	e := l.Engine
	if high, ok := highFractions[e.MemoryAccounting]; ok && e.MemoryFraction == e.Defaults().MemoryFraction {
		e.MemoryFraction = high
		l.try(e, hasCache, noCache, "memory_fraction", high)
	}
}

const noCache = "the engine would not start with its defaults, which leave no KV cache"

func hasCache(f *Fitting) bool { return f.Budget.Fits(1) }

// callsPerStep returns over how many calls of an all-to-all a DP rank's step is divided: by its GPUs, and by micro-batches.
func (f *Fitting) callsPerStep() int {
	if f.Plan.Overlap {
		return 2 * f.Plan.TP
	}
	return f.Plan.TP
}

func (f *Fitting) sendsPromptsLowLatency(role Role) bool {
	return f.Plan.AllToAll == collective.DeepEPLL && role != Decode
}

// lowLatencyTokens returns the most that the batch limits let one call of low-latency DeepEP send.
func (f *Fitting) lowLatencyTokens(role Role) int {
	batch := f.Profile.MaxRunningRequests * (1 + f.Profile.DraftTokens)
	if f.sendsPromptsLowLatency(role) {
		batch = max(batch, f.Profile.MaxBatchedTokens)
	}
	return units.CeilDiv(batch, f.callsPerStep())
}
