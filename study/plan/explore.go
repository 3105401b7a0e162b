package plan

import (
	"cmp"
	"context"
	"slices"

	"moesim/internal/layout"
	"moesim/sim"
)

const (
	// tunedLayouts is how many layouts of each size, role and kind try EPLB and overlap
	// before any is run, if they have tunedShare of the highest ceiling for a GPU so far.
	tunedLayouts, tunedShare = 2, 0.5
	// Larger replicas are no longer tried in a role once staleSizes sizes in a row have had
	// less than keepShare of that ceiling, or have followed one that carries ampleLoads times the load.
	staleSizes, keepShare, ampleLoads = 3, 0.85, 4
	// Nor are those of one family, once a size has had less than tunedShare, and has not gained by familyGain on the last.
	familyGain = 1.15
)

// A post is a role on a platform.
type post struct {
	*platform
	role sim.Role
}

// A family is the layouts of a post that differ only in their size: in DP, or without that in TP.
type family struct {
	post
	tp, pp                  int
	ep, dcp, pcp, dwdp, ffn bool
}

func familyOf(at post, l layout.Layout) family {
	if l.DP == 1 {
		l.TP = 0
	}
	return family{at, l.TP, l.PP, l.EP > 1, l.DCP > 1, l.PCP > 1, l.DWDP > 1, l.FFN > 0}
}

// A record is how the replicas of a post or a family have done so far, from the smallest up.
type record struct {
	efficiency float64 // the highest
	floor      float64 // the lowest
	ample      bool    // one of them could carry the load several times over
	stale      int
}

type records struct {
	posts    map[post]record
	families map[family]record
}

// openRoles returns those in which a layout may still gain on the smaller ones.
func (r *records) openRoles(pf *platform, l layout.Layout) []sim.Role {
	return slices.DeleteFunc(slices.Clone(roles), func(role sim.Role) bool {
		at := post{pf, role}
		return r.posts[at].stale >= staleSizes || r.families[familyOf(at, l)].stale > 0
	})
}

// explore bounds the layouts of each size in turn, while larger ones still promise to gain.
func (p *planner) explore(ctx context.Context) error {
	var all []int
	for _, pf := range p.platforms {
		all = append(all, sizes(pf.gpu(), p.MaxGPUs)...)
	}
	slices.Sort(all)
	all = slices.Compact(all)
	known, done := records{map[post]record{}, map[family]record{}}, p.counter(exploring, len(all))
	for _, n := range all {
		var trials []trial
		for _, pf := range p.platforms {
			if !slices.Contains(sizes(pf.gpu(), n), n) {
				continue
			}
			for _, l := range p.layouts(pf, n) {
				if open := known.openRoles(pf, l); len(open) > 0 {
					trials = append(trials, trial{choices: pf.choices(l), roles: open})
				}
			}
		}
		specs, err := p.boundAndTune(ctx, trials, known.posts)
		if err != nil {
			return err
		}
		p.recordPosts(known.posts, specs)
		p.recordFamilies(&known, specs)
		done()
	}
	return nil
}

// boundAndTune bounds some trials, and then changes one thing at a time in the best of them:
// the backend, EPLB and overlap, the number of drafts, and the batch limits.
func (p *planner) boundAndTune(ctx context.Context, trials []trial, posts map[post]record) ([]*replicaSpec, error) {
	specs, err := p.boundAll(ctx, trials)
	for _, next := range []func() []trial{
		func() []trial { return p.promising(specs, posts, 1, backendTunings) },
		func() []trial { return p.promising(specs, posts, tunedLayouts, p.expertTunings) },
		func() []trial { return p.promising(specs, posts, 1, draftTunings) },
		func() []trial { return p.furtherLimits(specs) },
	} {
		if err != nil {
			break
		}
		var tuned []*replicaSpec
		tuned, err = p.boundAll(ctx, next())
		specs = append(specs, tuned...)
	}
	return specs, err
}

// tuneFully is [planner.boundAndTune] for one layout. It also tries the other batch limits with each number
// of drafts, since those decide which steps still fit a CUDA graph.
func (p *planner) tuneFully(ctx context.Context, c choice, role sim.Role) error {
	specs, err := p.boundAndTune(ctx, addRole(nil, c, role, false), nil)
	if err != nil || role != sim.Aggregated || len(specs) == 0 {
		return err
	}
	var trials []trial
	for _, other := range draftTunings(p.newSearch(specs, p.slo).brackets[0].choice) {
		trials = addRole(trials, other, role, true)
	}
	_, err = p.boundAll(ctx, trials)
	return err
}

// furtherLimits returns trials of the other batch limits, for the best choice of each layout and role.
// A prefill side takes the largest budget that fits.
func (p *planner) furtherLimits(specs []*replicaSpec) (trials []trial) {
	for _, e := range p.newSearch(specs, p.slo).brackets {
		if e.role != sim.Prefill {
			trials = addRole(trials, e.choice, e.role, true)
		}
	}
	return trials
}

// recordPosts takes in the specs of one size.
func (p *planner) recordPosts(posts map[post]record, specs []*replicaSpec) {
	best := map[post]*replicaSpec{}
	for _, s := range specs {
		if at := (post{s.platform, s.role}); best[at] == nil || s.ceiling(p.slo) > best[at].ceiling(p.slo) {
			best[at] = s
		}
	}
	for at, s := range best {
		r := posts[at]
		r.stale++
		if !r.ample && s.efficiency(p.slo) >= keepShare*r.efficiency {
			r.stale = 0
		}
		r.efficiency = max(r.efficiency, s.efficiency(p.slo))
		r.ample = r.ample || p.traffic.rate > 0 && s.ceiling(p.slo) > ampleLoads*p.traffic.rate
		posts[at] = r
	}
}

// recordFamilies takes in the specs of one size, after their posts have. A family that is too slow for any load gains by being faster.
func (p *planner) recordFamilies(known *records, specs []*replicaSpec) {
	now := map[family]record{}
	for _, s := range specs {
		of := familyOf(post{s.platform, s.role}, s.layout)
		now[of] = record{efficiency: max(now[of].efficiency, s.efficiency(p.slo)), floor: min(cmp.Or(now[of].floor, s.floor), s.floor)}
	}
	for of, r := range now {
		last, seen := known.families[of]
		gains := !seen || r.efficiency > familyGain*last.efficiency || r.efficiency == 0 && familyGain*r.floor < last.floor
		if !gains && r.efficiency < tunedShare*known.posts[of.post].efficiency {
			r.stale++
		}
		known.families[of] = r
	}
}

// promising returns the tunings of the choices that have the highest ceilings for their role and kind.
func (p *planner) promising(specs []*replicaSpec, posts map[post]record, each int, tunings func(choice) []choice) (trials []trial) {
	type class struct {
		post
		gpus      int
		kind      Kind
		pipelined bool
	}
	ranked := slices.Clone(specs)
	slices.SortStableFunc(ranked, func(a, b *replicaSpec) int {
		return cmp.Or(cmp.Compare(b.efficiency(p.slo), a.efficiency(p.slo)), cmp.Compare(a.floor, b.floor))
	})
	taken, best := map[class][]layout.Layout{}, map[post]float64{}
	for _, s := range ranked {
		at := post{s.platform, s.role}
		best[at] = max(best[at], s.efficiency(p.slo), posts[at].efficiency)
		in := class{at, s.gpus, kindOf(s.layout), s.layout.PP > 1}
		if len(taken[in]) == each || slices.Contains(taken[in], s.layout) || s.efficiency(p.slo) < tunedShare*best[at] {
			continue
		}
		tuned := tunings(s.choice)
		if len(tuned) > 0 {
			taken[in] = append(taken[in], s.layout)
		}
		for _, c := range tuned {
			trials = addRole(trials, c, s.role, false)
		}
	}
	return trials
}
