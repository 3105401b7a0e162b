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
			"one in ten has a cache hit rate of %s or less, and one in ten waits %s s or more for some first token",
			Number(s.MeanLive), Number(s.MeanInFlight), Percent(s.HitRate.P10), Number(s.WorstTTFTMS.P90/1000)),
		fmt.Sprintf("Interactivity: nine turns in ten reach %s output tokens/s, or %s counting their TTFT",
			Optional(s.Interactivity.DecodeP90), Optional(s.Interactivity.EndToEndP90)),
		"Counting prompts, cached or not, a GPU serves " + Optional(s.TotalTokensPerSPerGPU) + " tokens/s",
	}
}
