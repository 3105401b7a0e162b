package sim

// PriceSource says whose prices a cost in dollars rests on. It is empty if a GPU has no price.
type PriceSource string

// The sources of prices.
const (
	CostModelPrice PriceSource = "cost-model" // some GPU has its preset's price, which is an estimate and not a quote
	UserPrice      PriceSource = "user"
)

// PriceSource says whose prices the deployment's GPUs have.
func (c *Config) PriceSource() PriceSource {
	source := UserPrice
	for _, side := range c.Sides() {
		experts, _ := side.Layout.ExpertsOn(side.GPU) // one that is unknown has no price
		switch {
		case side.GPU.PricePerHour == 0 || experts.PricePerHour == 0:
			return ""
		case side.GPU.HasPresetPrice() || experts.HasPresetPrice():
			source = CostModelPrice
		}
	}
	return source
}
