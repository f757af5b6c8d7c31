package cufileio

import "sync"

// cuFile has this many bounce buffers for the whole process. Batches that need more never end.
const (
	BounceBuffers = 64
	BounceBytes   = 1 << 20
)

var bounces struct {
	sync.Mutex
	taken int
}

// TakeBounces claims n bounce buffers for a batch, if that many are left.
func TakeBounces(n int) bool {
	bounces.Lock()
	defer bounces.Unlock()
	if bounces.taken+n > BounceBuffers {
		return false
	}
	bounces.taken += n
	return true
}

// ReturnBounces undoes TakeBounces.
func ReturnBounces(n int) {
	bounces.Lock()
	defer bounces.Unlock()
	bounces.taken -= n
}
