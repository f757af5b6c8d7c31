package target

import (
	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds"
)

// New returns a target with a handle of its own. One for the host takes only cfg.IO.
func New(gpu bool, cfg gds.Config) (t Target, err error) {
	if gpu {
		t.GPU, err = gds.New(cfg)
	} else {
		t.Host, err = aio.New(cfg.IO)
	}
	return t, err
}

// Config returns the settings in force.
func (t Target) Config() gds.Config {
	if t.GPU != nil {
		return t.GPU.Config()
	}
	return gds.Config{IO: t.Host.Config()}
}
