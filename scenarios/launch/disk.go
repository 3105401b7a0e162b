package launch

import (
	"os"

	"moesim/model"
	"moesim/scenarios"
)

// A disk says whether pasted text may name this machine's files. Every path
// from the text goes through it before it is opened or becomes a setting.
type disk bool

func (d disk) has(path string) bool {
	if !d {
		return false
	}
	_, err := os.Stat(path)
	return err == nil
}

func (d disk) modelSetting(nameOrPath string) scenarios.Setting {
	if !d {
		return scenarios.Setting{Key: "model.name", Value: nameOrPath}
	}
	return scenarios.ModelSetting(nameOrPath)
}

// isElsewhere reports whether a model is given by a path that is not on this machine.
func (d disk) isElsewhere(nameOrPath string) bool {
	if !d {
		_, _, isName := model.Lookup(nameOrPath)
		return !isName
	}
	return scenarios.ModelSetting(nameOrPath).Key == "model.config" && !d.has(nameOrPath)
}
