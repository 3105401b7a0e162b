package scenarios

import "slices"

// Files returns the paths of the files that the scenario was read from, and of
// those that its keys name. They need not exist.
func (s Scenario) Files() (paths []string) {
	var spec Spec
	var keys []string
	for _, one := range s.settings {
		if one.file != nil {
			paths = append(paths, one.origin)
		}
		if k := Schema().Lookup(one.key); k != nil && k.Path && one.apply(&spec) == nil {
			keys = append(keys, one.key)
		}
	}
	for _, key := range keys {
		_, value := spec.field(key)
		paths = append(paths, value.String())
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}
