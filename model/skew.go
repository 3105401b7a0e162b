package model

import "math"

// Skew returns the model's realistic expert popularity: the sigma of a
// log-normal, and how strongly hot experts gather at low ids. Where
// [Model.SkewSigma] is unset, sigma is estimated from the architecture, and is
// 0 only for a dense model.
//
// The estimate follows fits to public recordings. Gates trained with an
// auxiliary loss grow more uneven with their number of experts: 0.10 at 8
// (Mixtral), 0.9 at 32 (gpt-oss-20b), 0.5 to 1.2 at 64 (OLMoE, DeepSeek-V2-Lite)
// and 1.3 in the last layers at 128 (Qwen3). A balancing bias holds
// DeepSeek-V3's 256 to 0.68.
func (m Model) Skew() (sigma, cluster float64) {
	const fewExperts, fewSigma, sigmaPerDoubling, manySigma, biasedSigma = 8, 0.1, 0.4, 1.0, 0.68
	if m.SkewSigma > 0 || m.Experts == 0 {
		return m.SkewSigma, m.SkewCluster
	}
	ceiling := manySigma
	if m.Gate == SigmoidBias {
		ceiling = biasedSigma
	}
	doublings := max(0, math.Log2(float64(m.Experts)/fewExperts))
	sigma = min(fewSigma+sigmaPerDoubling*doublings, ceiling)
	return math.Round(100*sigma) / 100, m.SkewCluster
}
