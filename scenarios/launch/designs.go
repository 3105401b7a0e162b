package launch

import (
	"cmp"

	"moesim/internal/layout"
	"moesim/sim"
)

// asServers returns a configuration whose replicas are what one command starts.
func asServers(c *sim.Config) *sim.Config {
	servers := *c
	if c.Prefill != nil {
		servers.Prefill = new(*c.Prefill)
	}
	for _, side := range servers.Sides() {
		switch l := side.Layout.WithDefaults(); {
		case l.FFN > 0: // the attention GPUs
			side.Layout = layout.Layout{TP: l.TP, DP: l.DP, EP: l.AttentionRanks(), DCP: l.DCP, PCP: l.PCP, Replicas: l.Replicas}.WithDefaults()
		case l.DWDP > 1 && side.Engine.Name == sglang.engine: // a group is one server's DP ranks
			side.Layout.DP, side.Layout.Replicas = l.DWDP, l.Replicas/l.DWDP
		}
	}
	return &servers
}

// describeFFN says what a command leaves out of a layout with FFN GPUs.
func (w *writer) describeFFN(l layout.Layout) {
	if l.FFN > 0 {
		w.comment("These are the attention GPUs. Each replica also needs %d x %s for its experts, and %d micro-batches.",
			l.FFN, cmp.Or(l.FFNGPU, w.side.GPU.Name), l.FFNMicroBatches())
	}
}

// readVLLMPCP takes prefill context parallelism, whose ranks vLLM counts beside those of TP.
func readVLLMPCP(s *server) {
	if pcp := s.degree(vllmPCP); pcp > 1 {
		s.layout.PCP, s.layout.TP = pcp, s.layout.TP*pcp
	}
}

// readSGLangDesigns takes DWDP, and prefill context parallelism, which by default has all of a DP rank's GPUs.
func readSGLangDesigns(s *server) {
	if s.on(sglangPCP) {
		s.layout.PCP = s.layout.TP
		if s.has(sglangPCPSize) {
			s.layout.PCP = s.degree(sglangPCPSize)
		}
		s.take("cp-strategy") // each gives the ranks equal shares
	}
	dwdp := s.degree("dwdp-size")
	if dwdp == 1 {
		return
	}
	if group := s.layout.AttentionRanks(); group != dwdp {
		s.refuse("dwdp-size", "it must equal tp (%d)", group)
	}
	s.layout = layout.Layout{PP: s.layout.PP, DWDP: dwdp, Replicas: max(s.layout.Replicas, 1) * dwdp}
}

func writeSGLangDesigns(w *writer) {
	w.lineIf(w.DWDP > 1, "--dwdp-size", w.DWDP)
	w.lineIf(w.PCP > 1, "--enable-prefill-cp", "--cp-strategy", "zigzag")
	w.lineIf(w.PCP > 1 && w.PCP < w.TP, "--attn-cp-size", w.PCP)
	w.lineIf(w.SingleBatchOverlap, "--enable-single-batch-overlap")
}

// readTRTLLMDWDP takes DWDP, in which each rank is a server that knows how many there are.
func readTRTLLMDWDP(s *server) {
	if dwdp := s.degree("dwdp-config.dwdp-size"); dwdp > 1 {
		s.layout.DWDP, s.peers = dwdp, dwdp*s.degree("dwdp-config.num-groups")
		s.take("dwdp-config.num-experts-per-worker") // the experts are simulated as evenly divided
		s.take("dwdp-config.num-prefetch-experts")
	}
}

// trtllmDWDP returns the settings of a DWDP rank, or nil.
func trtllmDWDP(w *writer) map[string]int {
	if w.DWDP <= 1 || w.fit == nil {
		return nil
	}
	w.comment("Start the %d ranks of DWDP in one MPI job, each with this command.", w.Replicas)
	kept := w.fit.Plan.ExpertsKept()
	return map[string]int{
		"dwdp_size": w.DWDP, "num_groups": w.Replicas / w.DWDP,
		"num_experts_per_worker": kept, "num_prefetch_experts": (w.model.Experts - kept) / (w.DWDP - 1),
	}
}
