package report

import (
	"fmt"
	"strings"

	"moesim/workload"
)

// sessionNoun names a workload's kind of session, such as "chat session".
func sessionNoun(w *workload.Config) string {
	if w.Recorded != nil {
		return "recorded session"
	}
	return strings.TrimSpace(w.Sessions.Preset + " session")
}

// sessionLines says how many sessions were served, and how they fared.
func (r *Run) sessionLines() []string {
	s := r.Sessions
	if s == nil || s.HitRate == nil {
		return nil
	}
	return []string{
		fmt.Sprintf("Sessions: %s live on average, with %s turns in flight; "+
			"in the worst tenth, hits are at most %s and a turn waits %s s or more for its first token",
			Number(s.MeanLive), Number(s.MeanInFlight), Percent(s.HitRate.P10), Number(s.WorstTTFTMS.P90/1000)),
		fmt.Sprintf("Interactivity at p90: %s tokens/s a user, or %s with TTFT; %s tokens/s a GPU with prompts, cached or not",
			Optional(s.Interactivity.DecodeP90), Optional(s.Interactivity.EndToEndP90), Optional(s.TotalTokensPerSPerGPU)),
	}
}
