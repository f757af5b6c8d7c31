package machine

import "strings"

// Unlimited is the value of a limit that is not set.
const Unlimited = -1

// Limits are those that this process is under.
type Limits struct {
	MemlockBytes    *int64 `json:"memlock_bytes"`
	AIOMax          *int64 `json:"aio_max_nr"`
	AIOUsed         *int64 `json:"aio_nr"`
	IOUringDisabled *int64 `json:"io_uring_disabled"` // the sysctl, which Linux has from 6.6
	SharedBytes     *int64 `json:"shm_bytes"`
	SharedFreeBytes *int64 `json:"shm_free_bytes"`
}

// Limits reads them.
func (h Host) Limits() Limits {
	l := Limits{
		AIOMax:          h.number("/proc/sys/fs/aio-max-nr"),
		AIOUsed:         h.number("/proc/sys/fs/aio-nr"),
		IOUringDisabled: h.number("/proc/sys/kernel/io_uring_disabled"),
	}
	soft, _, _ := strings.Cut(field(h.text("/proc/self/limits"), "Max locked memory"), " ")
	if l.MemlockBytes = parseNumber(soft); soft == "unlimited" {
		l.MemlockBytes = new(int64(Unlimited))
	}
	l.SharedBytes, l.SharedFreeBytes = space(h.Path("/dev/shm"))
	return l
}
