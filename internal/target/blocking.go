package target

import (
	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds"
)

// ReadAt is the blocking call of f, whose target's own memory d is.
func (d Data) ReadAt(f File, off int64) (err error) {
	if d.GPU != nil {
		_, err = f.(*gds.File).ReadAt(d.GPU, off)
	} else {
		_, err = f.(*aio.File).ReadAt(d.Host, off)
	}
	return err
}

// WriteAt is [Data.ReadAt] for a write.
func (d Data) WriteAt(f File, off int64) (err error) {
	if d.GPU != nil {
		_, err = f.(*gds.File).WriteAt(d.GPU, off)
	} else {
		_, err = f.(*aio.File).WriteAt(d.Host, off)
	}
	return err
}
