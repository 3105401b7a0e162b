package kernel

import (
	"math"

	"moesim/internal/fitted"
	"moesim/units"
)

var stepTerms = []fitted.Term{
	fitted.Cost("floor", 8),
	fitted.Efficiency("memory", 0.8),
}

// LinearDecodeFormula and KDADecodeFormula list the coefficients of
// [LinearAttention.Decode] for one token, with the convolution.
var (
	LinearDecodeFormula = &fitted.Formula{Name: "linear-decode", Variants: noVariants, Terms: stepTerms}
	KDADecodeFormula    = &fitted.Formula{Name: "kda-decode", Variants: noVariants, Terms: stepTerms}
)

// LinearVerifyFormula lists the coefficients of [LinearAttention.Decode] for
// several tokens. It was measured on KDA, and serves every recurrence.
var LinearVerifyFormula = &fitted.Formula{Name: "linear-verify", Variants: noVariants, Terms: []fitted.Term{
	fitted.Cost("floor", 8),
	fitted.Cost("step", 1),     // us for each token of a sequence, which must follow the one before
	fitted.Cost("state", 1.2),  // passes over each sequence's state, to load it
	fitted.Cost("drafts", 1.2), // passes for each token, whose state is saved in case the next is rejected
}}

var scanTerms = []fitted.Term{
	fitted.Cost("floor", 30),
	fitted.Cost("passes", 4), // over each token's queries, keys, values and output
	fitted.Cost("chunk", 2),  // us for an SM to take one head's state through one chunk
	fitted.Cost("scan", 1),   // us for each chunk of a sequence, which must follow the one before
	fitted.Cost("state", 1),  // passes over each sequence's state
}

// These list the coefficients of [LinearAttention.Prefill]. Only the first includes the convolution.
var (
	LinearPrefillFormula = &fitted.Formula{Name: "linear-prefill", Variants: noVariants, Terms: scanTerms}
	KDAPrefillFormula    = &fitted.Formula{Name: "kda-prefill", Variants: noVariants, Terms: scanTerms}
	MambaPrefillFormula  = &fitted.Formula{Name: "mamba-prefill", Variants: noVariants, Terms: scanTerms}
)

// ConvolutionFormula lists the coefficients of [Convolution].
var ConvolutionFormula = &fitted.Formula{Name: "convolution", Variants: noVariants, Terms: []fitted.Term{
	fitted.Cost("floor", 8),
	fitted.Efficiency("memory", 0.5),
	fitted.Cost("slots", 32), // tokens that a sequence pays for even if it has fewer
}}

const (
	deltaChunk = 64  // tokens in a chunk of the delta rule
	mambaChunk = 128 // and of Mamba-2's scan
	convWidth  = 4   // tokens that the short convolution sees
)

// A Convolution is the short causal convolution before a recurrence, over prompts.
//
//	floor + smax2(tokens, slots sequences) 4 channels/(BW memory)
type Convolution struct{ floorUS, tokenUS, slots float64 }

// Convolution returns the kernel over the queries, keys and values of some heads.
func (d Device) Convolution(h Recurrence, s Scale) Convolution {
	c, r := d.find(ConvolutionFormula, ""), d.rates(units.BF16, s)
	floor, memory, slots := c[0], c[1], c[2]
	return Convolution{floorUS: floor * r.Floor, tokenUS: 2 * 2 * float64(h.channels()) * r.byteUS / memory, slots: slots}
}

// Time returns the time for tokens spread over sequences.
func (k Convolution) Time(sequences, tokens int) units.Micros {
	if tokens <= 0 {
		return 0
	}
	return units.Micros(k.floorUS + smoothMax2(float64(tokens), float64(sequences)*k.slots)*k.tokenUS)
}

// LinearAttention is a recurrence whose state does not grow, with the short
// convolution before it and without projections.
type LinearAttention struct {
	decodeFloorUS, stepUS                    float64
	verifyFloorUS, serialUS, loadUS, draftUS float64

	convolution Convolution // zero where the scan's coefficients include it
	scan        Scan
}

// A Recurrence is one GPU's heads. Each value head has a state of KeyDim by ValueDim.
// Mamba-2's groups are its key heads, and the size of its state is their width.
type Recurrence struct {
	KeyHeads, ValueHeads, KeyDim, ValueDim int
	BF16State                              bool // otherwise FP32, as in every measurement
}

func (h Recurrence) values() int   { return h.ValueHeads * h.ValueDim }
func (h Recurrence) channels() int { return 2*h.KeyHeads*h.KeyDim + h.values() }

func (h Recurrence) bytes() float64 {
	if h.BF16State {
		return float64(2 * h.values() * h.KeyDim)
	}
	return float64(fp32Bytes * h.values() * h.KeyDim)
}

// LinearAttention returns Gated DeltaNet.
func (d Device) LinearAttention(h Recurrence, s Scale) LinearAttention {
	return d.recurrent(LinearDecodeFormula, h, Convolution{}, d.scan(LinearPrefillFormula, h, deltaChunk, s), s)
}

// KDA returns Kimi delta attention.
func (d Device) KDA(h Recurrence, s Scale) LinearAttention {
	return d.recurrent(KDADecodeFormula, h, d.Convolution(h, s), d.KDAScan(h, s), s)
}

// Mamba2 returns a Mamba-2 mixer. No table times its decode, which is taken to move its state as well as KDA's does.
func (d Device) Mamba2(h Recurrence, s Scale) LinearAttention {
	return d.recurrent(KDADecodeFormula, h, d.Convolution(h, s), d.MambaScan(h, s), s)
}

func (d *Device) recurrent(f *fitted.Formula, h Recurrence, convolution Convolution, scan Scan, s Scale) LinearAttention {
	decode, verify, r := d.find(f, ""), d.find(LinearVerifyFormula, ""), d.rates(units.BF16, s)
	floor, memory := decode[0], decode[1]
	verifyFloor, step, load, drafts := verify[0], verify[1], verify[2], verify[3]
	passUS := (h.bytes() + float64(2*convWidth*h.channels())) * r.byteUS
	return LinearAttention{
		decodeFloorUS: floor * r.Floor,
		stepUS:        2 * passUS / memory, // read, then written back
		verifyFloorUS: verifyFloor * r.Floor,
		serialUS:      step * r.Floor,
		loadUS:        load * passUS,
		draftUS:       drafts * passUS,
		convolution:   convolution,
		scan:          scan,
	}
}

// Decode returns the time to advance each sequence by some tokens, whatever its length.
//
//	one token:  floor + 2 sequences state_bytes/(BW memory)
//	q tokens:   floor + smax2(step q, sequences (state + drafts q) state_bytes/BW)
func (k LinearAttention) Decode(sequences, tokensEach int) units.Micros {
	b, q := float64(sequences), float64(tokensEach)
	switch {
	case sequences <= 0:
		return 0
	case tokensEach <= 1:
		return units.Micros(k.decodeFloorUS + b*k.stepUS)
	}
	return units.Micros(k.verifyFloorUS + smoothMax2(q*k.serialUS, b*(k.loadUS+q*k.draftUS)))
}

// Prefill returns the time for tokens spread over sequences.
func (k LinearAttention) Prefill(sequences, tokens int) units.Micros {
	return k.convolution.Time(sequences, tokens) + k.scan.Time(sequences, tokens)
}

// A Scan takes prompts through a recurrence, a chunk at a time.
type Scan struct {
	floorUS, tokenUS, sequenceUS float64
	chunkUS, scanUS              float64
	chunkTokens                  int
	headsPerSM                   float64 // if a head must have an SM to itself
}

// KDAScan returns the prefill of [Device.KDA] without its convolution.
func (d Device) KDAScan(h Recurrence, s Scale) Scan {
	return d.scan(KDAPrefillFormula, h, deltaChunk, s)
}

// MambaScan returns the prefill of [Device.Mamba2] without its convolution.
func (d Device) MambaScan(h Recurrence, s Scale) Scan {
	k := d.scan(MambaPrefillFormula, h, mambaChunk, s)
	k.headsPerSM = float64(h.ValueHeads) / float64(d.GPU.SMs)
	return k
}

func (d *Device) scan(f *fitted.Formula, h Recurrence, chunkTokens int, s Scale) Scan {
	c, r := d.find(f, ""), d.rates(units.BF16, s)
	floor, passes, chunk, scan, state := c[0], c[1], c[2], c[3], c[4]
	headSize := float64(h.KeyDim*h.ValueDim) / (128 * 128)
	return Scan{
		floorUS:     floor * r.Floor,
		tokenUS:     passes * 2 * float64(h.channels()+h.values()) * r.byteUS,
		sequenceUS:  state * h.bytes() * r.byteUS,
		chunkUS:     chunk * headSize * float64(h.ValueHeads) / r.sms * r.Compute,
		scanUS:      scan * headSize * r.Compute,
		chunkTokens: chunkTokens,
	}
}

// Time returns the time for tokens spread over sequences. Heads and sequences
// run side by side, but a sequence's chunks run in turn.
//
//	floor + (passes token_bytes + state sequences state_bytes)/BW + chunks smax2(chunk sequences heads/S, scan)
func (k Scan) Time(sequences, tokens int) units.Micros {
	if sequences <= 0 || tokens <= 0 {
		return 0
	}
	b, chunks := float64(sequences), float64(units.CeilDiv(tokens, sequences*k.chunkTokens))
	traffic := float64(tokens)*k.tokenUS + b*k.sequenceUS
	if k.headsPerSM > 0 { // a part-filled wave takes as long as a full one
		b = math.Ceil(b*k.headsPerSM) / k.headsPerSM
	}
	return units.Micros(k.floorUS + traffic + chunks*smoothMax2(b*k.chunkUS, k.scanUS))
}
