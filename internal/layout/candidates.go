package layout

import (
	"strings"

	"moesim/internal/collective"
	"moesim/topology"
)

// Backends lists the backends that are worth trying on a GPU. DeepEP v2 and mega-MoE
// are left out, since no serving run has been compared with them.
func Backends(gpu *topology.GPU) []collective.Backend {
	if strings.HasPrefix(gpu.Generation, "cdna") {
		return []collective.Backend{collective.AllGather, collective.MoRI}
	}
	return []collective.Backend{collective.AllGather, collective.OneSided, collective.DeepEPHT, collective.DeepEPLL, DeepEP}
}

// Candidates lists the ways to lay one replica over n GPUs, legal for a given
// model or not: attention by TP, DP or both, with experts sliced, whole or in
// between, and then the same in pipelines. Simpler layouts come first.
func Candidates(n int) []Layout {
	var all []Layout
	for pp := 1; pp <= n; pp++ {
		if n%pp != 0 {
			continue
		}
		ranks := n / pp
		for tp := ranks; tp >= 1; tp-- {
			if ranks%tp != 0 {
				continue
			}
			l := Layout{TP: tp, DP: ranks / tp, PP: pp}.WithDefaults()
			all = append(all, l)
			for l.EP = ranks; l.EP > 1; l.EP-- {
				if ranks%l.EP == 0 {
					all = append(all, l)
				}
			}
		}
	}
	return all
}
