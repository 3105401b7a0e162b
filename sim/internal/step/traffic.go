package step

import (
	"moesim/internal/block"
	"moesim/internal/collective"
	"moesim/internal/layout"
	"moesim/units"
)

// A mode picks between the two all-to-alls of a backend that has two.
type mode int

const (
	decodeMode mode = iota
	prefillMode
	modes
)

// An exchange is one all-to-all: its cost, and which copies of a token it sends.
type exchange struct {
	collective.Exchange
	backend collective.Backend
	remote  float64 // the share of the copies that reach a rank from other domains
}

func newExchanges(plan *layout.Plan, fabric *collective.Fabric) (all [modes]exchange) {
	if plan.AllToAll == collective.AllGather {
		return all
	}
	backends := [modes]collective.Backend{plan.AllToAll, plan.AllToAll}
	if plan.AllToAll == layout.DeepEP {
		backends = [modes]collective.Backend{decodeMode: collective.DeepEPLL, prefillMode: collective.DeepEPHT}
	}
	// Tokens travel in the format that the experts multiply in.
	format := plan.Model.Weights
	if format == units.INT4 || format == units.MXFP4 || plan.ExpertsGPU.Peak(format) == plan.ExpertsGPU.BF16 {
		format = units.BF16
	}
	if plan.AllToAll == collective.MegaMoE { // it multiplies FP8 tokens by any weights that it takes
		format = units.FP8
	}
	for m, backend := range backends {
		all[m] = exchange{fabric.Exchange(backend, plan.ExpertGroup, plan.DispatchWidth(), format), backend, plan.RemoteShare()}
	}
	return all
}

// directions divides some time in flight between dispatch and combine, by their bytes.
func (x *exchange) directions(inFlight units.Micros) (dispatch, combine units.Micros) {
	out, back := x.CopyBytes()
	dispatch = inFlight * units.Micros(out/(out+back))
	return dispatch, inFlight - dispatch
}

// perExpert reports whether a token is sent once for each expert, and not once for each rank.
func (x *exchange) perExpert() bool { return x.PerExpert }

// A reach counts the distinct tokens of a layer that go to each EP rank, and
// to each scale-up domain.
type reach struct {
	ranks, domains []float64
}

func newReach(plan *layout.Plan) reach {
	return reach{make([]float64, plan.EP), make([]float64, plan.ExpertGroup.Domains)}
}

// domainOf returns the domain of an EP rank.
func (r *reach) domainOf(rank int) int { return rank * len(r.domains) / len(r.ranks) }

// missChance returns the chance that a token has none of some slots' experts.
// It has exactly k of all slots, so missing one makes each of the others more
// likely. Under uniform routing this is the hypergeometric formula.
func missChance(rows []int64, tokens int64, slots int) float64 {
	miss, scale := 1.0, float64(slots)/float64(tokens)
	for i, n := range rows {
		left := 1 - float64(n)*scale/float64(slots-i)
		if left <= 0 {
			return 0
		}
		miss *= left
	}
	return miss
}

// expect fills in the reach that rows of each slot imply. Rank r has the slots from first[r].
func (r *reach) expect(rows []int64, first []int, tokens int64) {
	from := 0
	for rank := range r.ranks {
		end := first[rank+1]
		r.ranks[rank] = float64(tokens) * (1 - missChance(rows[first[rank]:end], tokens, len(rows)))
		if d := r.domainOf(rank); len(r.domains) > 1 && (rank+1 == len(r.ranks) || r.domainOf(rank+1) != d) {
			r.domains[d] = float64(tokens) * (1 - missChance(rows[from:end], tokens, len(rows)))
			from = end
		}
	}
}

// limitToGroups caps destinations at what a group-limited gate allows: a
// token's few groups span only so many ranks and domains.
func (r *reach) limitToGroups(groups, groupsPerToken int, tokens int64) {
	for _, destinations := range [][]float64{r.ranks, r.domains} {
		var total float64
		for _, n := range destinations {
			total += n
		}
		most := float64(tokens) * float64(groupsPerToken*units.CeilDiv(len(destinations), groups))
		for i := 0; i < len(destinations) && total > most; i++ {
			destinations[i] *= most / total
		}
	}
}

// inbound returns what one rank receives of the batch last loaded.
func (e *expertLayer) inbound(x *exchange, rank int) collective.Traffic {
	r, shared := &e.reach, e.ranks[rank].received
	rows := float64(e.ranks[rank].rows) + shared
	domains := float64(len(r.domains))
	if x.perExpert() {
		in := collective.Traffic{Copies: rows, Remote: rows * x.remote}
		if e.keptLocal != nil {
			in.Remote -= e.keptLocal[rank]
		}
		return in
	}
	// A token crosses the network once for a domain, and the domain's NICs share that.
	in := collective.Traffic{Copies: r.ranks[rank], Remote: r.domains[r.domainOf(rank)] * (domains - 1) / float64(len(r.ranks))}
	if shared > 0 { // such a token costs a copy only if none of its routed experts is there
		in.Copies += shared * (1 - r.ranks[rank]/e.tokens)
		in.Remote += shared * x.remote * (1 - r.domains[r.domainOf(rank)]/e.tokens)
	}
	return in
}

// WireBytes returns what one rank sends to others to dispatch its part of a
// uniformly routed batch. It leaves out copies that stay on the rank, and
// counts merged copies once.
func WireBytes(plan *layout.Plan, fabric *collective.Fabric, tokens int) units.Bytes {
	m := &plan.Model
	if plan.DP == 1 && plan.FFN == 0 {
		return 0
	}
	if plan.AllToAll == collective.AllGather {
		ranks := plan.DP
		if plan.WholeExperts() {
			ranks = plan.Ranks()
		}
		return units.Bytes(float64(tokens) * float64(block.ActivationBytes*plan.DispatchWidth()) * (1 - 1/float64(ranks)))
	}
	x, ranks := newExchanges(plan, fabric)[decodeMode], float64(plan.EP)
	copies := float64(m.TopK)
	if !x.perExpert() {
		rows := make([]int64, plan.ExpertsPerRank())
		for i := range rows {
			rows[i] = int64(m.TopK)
		}
		copies = ranks * (1 - missChance(rows, int64(plan.Slots), plan.Slots))
	}
	copyBytes, _ := x.CopyBytes()
	leaving := 1 - 1/ranks
	if plan.FFN > 0 {
		leaving = 1
	}
	return units.Bytes(float64(tokens) / float64(plan.AttentionRanks()) * copies * leaving * copyBytes)
}
