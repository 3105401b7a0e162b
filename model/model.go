// Package model describes a transformer's architecture, and the precisions in
// which it is served.
//
// A [Model] comes from a [Preset], from a Hugging Face config.json through
// [ReadConfig], or from sizes written out by hand. [Model.Stack] turns it into
// layers of blocks, which are the one source of parameter counts, memory and kernel
// time, so these cannot disagree. Norms, biases and vision towers are left out.
package model

import (
	"cmp"

	"moesim/units"
)

// A Model is an architecture and the precisions in which it is served. Its
// methods expect a model that passes [Model.Validate].
type Model struct {
	Name    string   `toml:"name" help:"A preset, by its short or Hugging Face name"`
	Aliases []string `toml:"aliases" help:"Other names of the preset"`

	Layers          int    `toml:"layers" help:"Decoder layers, without draft layers"`
	Hidden          int    `toml:"hidden" help:"Width of a token's hidden state"`
	Vocab           int    `toml:"vocab" help:"Tokens in the vocabulary"`
	MaxContext      int    `toml:"max_context" help:"Most tokens in one request, prompt and output together"`
	TiedEmbeddings  bool   `toml:"tied_embeddings" help:"The output head reuses the embedding matrix"`
	Pattern         string `toml:"pattern" help:"Each layer's sublayers, like 'full+mlp 15*(3*linear+moe full+moe)', from full, window, sparse, reuse, heavy, linear, mlp and moe"`
	ResidualStreams int    `toml:"residual_streams" help:"Streams of the residual; above 0 selects hyper-connections"`
	ResidualEvery   int    `toml:"residual_every" help:"Layers between saved copies of the residual; above 0 selects attention residuals"`
	DraftLayers     int    `toml:"draft_layers" help:"Multi-token prediction modules in the checkpoint"`

	Heads          int  `toml:"heads" help:"Query heads"`
	KVHeads        int  `toml:"kv_heads" help:"Key and value heads; 1 for latent attention"`
	HeadDim        int  `toml:"head_dim" help:"Width of a head; for latent attention, of its part without RoPE"`
	GatedAttention bool `toml:"gated_attention" help:"Attention's output has a gate as wide as itself"`
	HeadGate       bool `toml:"head_gate" help:"Attention's output has a gate of one value for each head"`
	KeysAsValues   bool `toml:"keys_as_values" help:"Layers without a window project their keys and values with one matrix"`
	JointQKNorm    bool `toml:"joint_qk_norm" help:"Queries and keys are normalised over all heads together, which under TP takes an all-reduce"`

	QueryRank int `toml:"query_rank" help:"Width of the query latent; 0 if queries are not compressed"`
	KVRank    int `toml:"kv_rank" help:"Width of the cached latent; above 0 selects latent attention (MLA)"`
	RopeDim   int `toml:"rope_dim" help:"Width of a head's RoPE part, in latent or compressed attention"`
	ValueDim  int `toml:"value_dim" help:"Width of a head's values; without latent attention, default head_dim"`

	IndexHeads int `toml:"index_heads" help:"Heads of the sparse-attention indexer"`
	IndexDim   int `toml:"index_dim" help:"Width of an indexer head"`
	IndexTopK  int `toml:"index_top_k" help:"Tokens, or compressed entries, that a query attends to; above 0 selects sparse attention"`

	OutputGroups      int `toml:"output_groups" help:"Groups of heads that each have a low-rank output projection; above 0 selects compressed attention"`
	OutputRank        int `toml:"output_rank" help:"Width of an output group's projection"`
	SparseCompression int `toml:"sparse_compression" help:"Tokens for each cache entry in the sparse layers of compressed attention"`
	HeavyCompression  int `toml:"heavy_compression" help:"Tokens for each cache entry in the heavy layers of compressed attention"`

	Window             int  `toml:"window" help:"Tokens that a local-attention layer sees"`
	Chunked            bool `toml:"chunked" help:"The window is a fixed chunk and does not slide"`
	FullAttentionEvery int  `toml:"full_attention_every" help:"Among local or linear layers, the last of every so many has full attention"`
	WindowHeads        int  `toml:"window_heads" help:"Query heads of a local-attention layer; default heads"`
	WindowKVHeads      int  `toml:"window_kv_heads" help:"Key and value heads of a local-attention layer; default kv_heads"`
	WindowHeadDim      int  `toml:"window_head_dim" help:"Width of a local-attention layer's head; default head_dim"`

	LinearKeyHeads   int    `toml:"linear_key_heads" help:"Key heads of a linear-attention layer"`
	LinearValueHeads int    `toml:"linear_value_heads" help:"Value heads of a linear-attention layer; above 0 selects linear attention"`
	LinearKeyDim     int    `toml:"linear_key_dim" help:"Width of a linear-attention key head"`
	LinearValueDim   int    `toml:"linear_value_dim" help:"Width of a linear-attention value head"`
	LinearConv       int    `toml:"linear_conv" help:"Tokens in a linear-attention layer's convolution"`
	LinearKind       string `toml:"linear_kind" help:"The rule of the linear layers; default deltanet. Mamba-2's groups are key heads, and its state size is their width" choices:"deltanet,kda,mamba2,lightning"`
	LinearGateRank   int    `toml:"linear_gate_rank" help:"Rank of KDA's output gate; 0 for a full matrix"`
	BF16State        bool   `toml:"bf16_state" help:"Linear layers keep their state in BF16, not FP32"`

	DenseWidth  int  `toml:"dense_width" help:"Intermediate width of a dense layer's MLP"`
	DenseLayers int  `toml:"dense_layers" help:"Dense layers before the first MoE layer"`
	MoEEvery    int  `toml:"moe_every" help:"Distance from one MoE layer to the next, with dense layers between; default 1"`
	UngatedMLP  bool `toml:"ungated_mlp" help:"MLPs and experts have two matrices, not a gated unit's three"`

	Experts        int    `toml:"experts" help:"Routed experts in a MoE layer; 0 for a dense model"`
	TopK           int    `toml:"top_k" help:"Routed experts that each token uses"`
	ExpertWidth    int    `toml:"expert_width" help:"Intermediate width of a routed expert"`
	SharedExperts  int    `toml:"shared_experts" help:"Experts that every token uses"`
	SharedWidth    int    `toml:"shared_width" help:"Intermediate width of a shared expert; default expert_width"`
	Gate           string `toml:"gate" help:"How the router scores experts; default softmax" choices:"softmax,sigmoid,sigmoid-bias"`
	ExpertGroups   int    `toml:"expert_groups" help:"Groups of consecutive experts, for group-limited routing"`
	GroupsPerToken int    `toml:"groups_per_token" help:"Most groups that a token's experts come from"`
	ExpertLatent   int    `toml:"expert_latent" help:"Width to which tokens are narrowed for the routed experts and the all-to-all; 0 for hidden"`
	ZeroExperts    int    `toml:"zero_experts" help:"Further choices of the router that do no work; top_k is then the mean number of real experts"`
	HashLayers     int    `toml:"hash_layers" help:"Leading MoE layers in which a token's id picks its experts"`

	Weights          units.Precision `toml:"weights" help:"Precision of the routed experts, or of a dense model's MLPs; default: the checkpoint's"`
	AttentionWeights units.Precision `toml:"attention_weights" help:"Precision of attention's input projections; default weights"`
	OutputWeights    units.Precision `toml:"output_weights" help:"Precision of attention's output projection; default weights"`
	LinearWeights    units.Precision `toml:"linear_weights" help:"Precision of linear attention's projections; default weights"`
	SharedWeights    units.Precision `toml:"shared_weights" help:"Precision of the shared experts; default weights"`
	DenseWeights     units.Precision `toml:"dense_weights" help:"Precision of a MoE model's dense MLPs; default weights"`
	HeadWeights      units.Precision `toml:"head_weights" help:"Precision of the output head; default bf16"`
	KV               units.Precision `toml:"kv" help:"Precision of the KV cache, bf16 or fp8; default: the checkpoint's"`

	SharedParams float64 `toml:"shared_params" help:"Parameters outside the routed experts, for a model given by counts alone"`
	ExpertParams float64 `toml:"expert_params" help:"Parameters of one routed expert over all layers, for a model given by counts alone"`

	// Drafts are the known ways to speculate for it, the usual one first. Copies of a model share them.
	Drafts []Draft `toml:"-"`

	SkewSigma   float64 `toml:"skew_sigma" help:"Log-normal sigma of this model's expert popularity"`
	SkewCluster float64 `toml:"skew_cluster" help:"How strongly this model's hot experts gather at low ids, from 0 to 1"`

	Source     string `toml:"source" help:"Where the figures come from"`
	Checked    string `toml:"checked" help:"When they were last compared with the source"`
	Unverified string `toml:"unverified" help:"What is assumed and not taken from the source"`
}

// The values of [Model.Gate].
const (
	Softmax     = "softmax"      // the top k of a softmax
	Sigmoid     = "sigmoid"      // the top k of independent sigmoids
	SigmoidBias = "sigmoid-bias" // as Sigmoid, with a balancing bias that affects the choice only
)

// The values of [Model.LinearKind].
const (
	deltaNet  = "deltanet"
	kda       = "kda"
	mamba2    = "mamba2"
	lightning = "lightning"
)

// CountsOnly reports whether the model is given by parameter counts, which
// tell its memory but not its kernels. Such a model has no blocks.
func (m Model) CountsOnly() bool { return m.SharedParams > 0 || m.ExpertParams > 0 }

// Latent reports whether attention caches one latent a token (MLA).
func (m Model) Latent() bool { return m.KVRank > 0 }

// Sparse reports whether an indexer picks the tokens that attention reads.
func (m Model) Sparse() bool { return m.IndexTopK > 0 }

// Compressed reports whether attention caches one entry for several tokens, as in DeepSeek-V4.
func (m Model) Compressed() bool { return m.OutputGroups > 0 }

// AttentionKind names what is most distinctive about the model's attention.
func (m Model) AttentionKind() string {
	switch {
	case m.LinearValueHeads > 0:
		return cmp.Or(map[string]string{kda: "KDA", mamba2: "Mamba-2", lightning: "lightning"}[m.LinearKind], "linear")
	case m.Compressed():
		return "compressed"
	case m.Sparse() && !m.Latent():
		return "block-sparse"
	case m.named().has(reusedAttention):
		return "shared-index sparse"
	case m.Sparse():
		return "sparse"
	case m.Window > 0 && m.Chunked:
		return "chunked"
	case m.Window > 0:
		return "sliding-window"
	case m.Latent():
		return "MLA"
	}
	return "GQA"
}
