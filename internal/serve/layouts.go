package serve

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"moesim/sim"
)

// A candidate is a layout's name, with a few words on its kind.
type candidate struct{ name, kind string }

// candidates returns a layout of each kind that suits a phase, for some number of GPUs.
func candidates(gpus int, phase sim.Phase) []candidate {
	all := []candidate{{fmt.Sprintf("tp%d", gpus), "Tensor parallelism"}}
	if gpus == 1 {
		return all
	}
	ffn := max(gpus/2, 1)
	all = append(all,
		candidate{fmt.Sprintf("tp%d+ep", gpus), "TP attention, whole experts"},
		candidate{fmt.Sprintf("dp%d+ep", gpus), "DP attention, whole experts"},
	)
	if phase != sim.DecodeOnly {
		all = append(all,
			candidate{fmt.Sprintf("tp%dxpcp%[1]d", gpus), "Prefill context parallelism"},
			candidate{fmt.Sprintf("dwdp%d", gpus), "DWDP, for prefill"})
	}
	if phase != sim.PrefillOnly {
		all = append(all,
			candidate{fmt.Sprintf("tp%dxdcp%[1]d", gpus), "Decode context parallelism"},
			candidate{fmt.Sprintf("dp%d+ffn%d", gpus-ffn, ffn), "Attention and experts apart"})
	}
	return all
}

// fitting returns the layouts with which the form runs and the engine starts,
// on the first three counts of GPUs that have any, doubling from the least.
func (f *form) fitting(ctx context.Context, pools *sim.Pools, least int) (byCount [][]candidate) {
	const counts = 3
	phase := f.phase()
	for gpus := least; gpus <= maxGPUs && len(byCount) < counts && ctx.Err() == nil; gpus *= 2 {
		fit := slices.DeleteFunc(candidates(gpus, phase), func(c candidate) bool { return !f.with("layouts", c.name).starts(pools) })
		if len(fit) > 0 {
			byCount = append(byCount, fit)
		}
	}
	return byCount
}

// starts reports whether a form of one layout fits in memory, starts in its engine, and can be simulated.
func (f *form) starts(pools *sim.Pools) bool {
	q, err := f.question()
	if err != nil {
		return false
	}
	q.Config.Pools = pools
	placement, err := sim.Place(q.Config, sim.DefaultTokens)
	return err == nil && placement.Fits && q.Config.StartWarnings() == nil && q.check(pools) == nil
}

// layoutActions offers each layout that fits beside those that are kept.
func (f *form) layoutActions(ctx context.Context, pools *sim.Pools, least int, kept []string) (rows [][]action) {
	for _, fit := range f.fitting(ctx, pools, least) {
		var row []action
		for _, c := range fit {
			if !slices.Contains(kept, c.name) {
				names := strings.Join(append(slices.Clip(kept), c.name), ", ")
				row = append(row, action{c.name, c.kind, f.with("layouts", names).Query()})
			}
		}
		rows = append(rows, row)
	}
	return rows
}

// otherLayouts offers layouts to compare with the form's, on half, as many and twice its GPUs. A full list gives up its last.
func (p *Page) otherLayouts(r *http.Request, f *form) (any, error) {
	q, err := f.question()
	if err != nil {
		return nil, err
	}
	least := 0
	for _, side := range q.Config.Sides() {
		least += side.Layout.GPUs()
	}
	if least%2 == 0 {
		least /= 2
	}
	kept := f.list("layouts")
	return f.layoutActions(r.Context(), &p.pools, least, kept[:min(len(kept), maxLayouts-1)]), nil
}
