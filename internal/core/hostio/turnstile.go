package hostio

import "sync"

// A turnstile keeps the direct and the buffered writes of one inode apart in time, across all handles.
// Disjoint ranges are not enough: one folio of the page cache can span both, and if it is dirtied
// during a direct write the kernel cannot drop it, and goes on serving its stale part.
type turnstile struct {
	id    inode
	users int // under turnstiles.Mutex

	mu      sync.Mutex
	changed sync.Cond
	inside  [2]int
	viaGPU  int // those of inside[directWrite] that are cuFile's, and may be waiting for the GPU
	waiting [2]int
	next    writeClass // who goes first when both wait
}

type writeClass uint8

const (
	bufferedWrite writeClass = iota
	directWrite
)

type inode struct{ device, number uint64 }

var turnstiles = struct {
	sync.Mutex
	byInode map[inode]*turnstile
}{byInode: map[inode]*turnstile{}}

func joinTurnstile(id inode) *turnstile {
	turnstiles.Lock()
	defer turnstiles.Unlock()
	t := turnstiles.byInode[id]
	if t == nil {
		t = &turnstile{id: id}
		t.changed.L = &t.mu
		turnstiles.byInode[id] = t
	}
	t.users++
	return t
}

func (t *turnstile) leave() {
	turnstiles.Lock()
	defer turnstiles.Unlock()
	if t.users--; t.users == 0 {
		delete(turnstiles.byInode, t.id)
	}
}

// enter admits a write. A caller that has writes inside any turnstile must not wait.
//
// An urgent write has a CUDA stream waiting for it, and through that stream perhaps the whole GPU. So it
// waits neither for cuFile's writes nor behind anyone who may be waiting for them.
func (t *turnstile) enter(c writeClass, wait, urgent bool) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.admit(c, wait, urgent)
}

func (t *turnstile) admit(c writeClass, wait, urgent bool) bool {
	for t.blocks(c, urgent) {
		if !wait {
			return false
		}
		t.waiting[c]++
		t.changed.Wait()
		t.waiting[c]--
	}
	t.inside[c]++
	t.next = 1 - c
	return true
}

func (t *turnstile) blocks(c writeClass, urgent bool) bool {
	other := 1 - c
	switch {
	case !urgent:
		return t.inside[other] > 0 || t.waiting[other] > 0 && t.next == other
	case other == directWrite:
		return t.inside[other] > t.viaGPU
	default:
		return t.inside[other] > 0
	}
}

func (t *turnstile) exit(c writeClass) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.inside[c]--; t.inside[c] == 0 || t.inside[c] == t.viaGPU {
		t.changed.Broadcast()
	}
}

// runViaGPU runs one of cuFile's writes.
func (t *turnstile) runViaGPU(write func()) {
	t.mu.Lock()
	t.admit(directWrite, true, false)
	t.viaGPU++
	t.changed.Broadcast()
	t.mu.Unlock()

	write()

	t.mu.Lock()
	defer t.mu.Unlock()
	t.viaGPU--
	t.inside[directWrite]--
	t.changed.Broadcast()
}
