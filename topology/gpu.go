// Package topology describes hardware: a GPU's data sheet, and the nodes,
// scale-up domains and racks that GPUs are wired into.
package topology

import "moesim/units"

// Wiring is how the GPUs of a scale-up domain reach each other.
type Wiring string

// The kinds of scale-up link.
const (
	Switched Wiring = "switched" // any pair has the full bandwidth
	Mesh     Wiring = "mesh"     // the bandwidth is the sum of one link to each peer
	PCIe     Wiring = "pcie"     // through the host's PCIe tree
)

// GPU is a data sheet, with the fabric that the GPU is sold in. Rates are for
// one GPU, dense and in one direction. Its keys are those of a scenario's
// [cluster] table.
type GPU struct {
	Name       string `toml:"gpu" help:"A GPU preset, or any name for a GPU given by its data sheet"`
	Generation string `toml:"generation" help:"The family whose kernel coefficients apply"`
	Announced  bool   `toml:"announced" help:"The figures are its maker's announcement, and no such GPU was measured; every answer says so"`

	HBM          units.Bytes     `toml:"hbm" help:"Memory, as the driver reports it"`
	HBMBandwidth units.Bandwidth `toml:"hbm_bandwidth" help:"Memory bandwidth"`
	BF16         units.FLOPRate  `toml:"bf16_flops" help:"Dense 16-bit rate"`
	FP8          units.FLOPRate  `toml:"fp8_flops" help:"Dense FP8 rate; 0 if the GPU has none"`
	FP4          units.FLOPRate  `toml:"fp4_flops" help:"Dense FP4 rate; 0 if the GPU has none"`
	SMs          int             `toml:"sms" help:"Streaming multiprocessors or compute units"`

	ScaleUpBandwidth units.Bandwidth `toml:"scale_up_bandwidth" help:"NVLink or its like, for one GPU in one direction"`
	ScaleUp          Wiring          `toml:"scale_up" choices:"switched,mesh,pcie" help:"How the scale-up domain is wired"`
	DomainSize       int             `toml:"domain_size" help:"GPUs that share scale-up links; 0 means gpus_per_node"`
	GPUsPerNode      int             `toml:"gpus_per_node" help:"GPUs in one host"`
	NICBandwidth     units.Bandwidth `toml:"nic_bandwidth" help:"Network bandwidth for one GPU"`
	GPUsPerRack      int             `toml:"gpus_per_rack" help:"GPUs under one leaf switch; 0 means a flat network"`
	RackBandwidth    units.Bandwidth `toml:"rack_bandwidth" help:"One GPU's share of the links between racks"`
	HostBandwidth    units.Bandwidth `toml:"host_bandwidth" help:"Link to host memory, for offloaded weights and KV"`
	HostMemory       units.Bytes     `toml:"host_memory" help:"One GPU's share of its usual host's memory; 0 is unknown"`

	PowerW       float64 `toml:"power_w" help:"Board power in watts"`
	PricePerHour float64 `toml:"price_per_hour" help:"US dollars for one GPU; a preset's is a cost model's, and 0 is unknown"`

	Source     string `toml:"source" help:"Where the figures come from"`
	Checked    string `toml:"checked" help:"When they were last checked"`
	Unverified string `toml:"unverified" help:"Which of them are not verified"`
}
