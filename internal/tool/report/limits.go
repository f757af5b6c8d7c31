package report

import (
	"fmt"

	"github.com/penstock-go/penstock/builder"
	"github.com/penstock-go/penstock/internal/tool/machine"
)

const (
	usualMemlock   = 8 << 20  // the kernel's default
	largestQueue   = 4096     // the most AIO events that one handle asks for
	containerShm   = 64 << 20 // Docker's default
	notShownInProc = "/proc does not show it"
)

func (r *Report) judgeLimits() {
	l := r.Limits
	switch say := r.about(inLimits, "memlock"); {
	case l.MemlockBytes == nil:
		say(Unknown, notShownInProc, "")
	case *l.MemlockBytes != machine.Unlimited && *l.MemlockBytes < usualMemlock:
		say(Warn, size(*l.MemlockBytes)+", so host buffers may stay unlocked",
			"Raise `ulimit -l`: LimitMEMLOCK=infinity for systemd, `--ulimit memlock=-1` for Docker.")
	default:
		say(OK, size(*l.MemlockBytes), "")
	}
	switch say := r.about(inLimits, "aio-max-nr"); {
	case l.AIOMax == nil || l.AIOUsed == nil:
		say(Unknown, notShownInProc, "")
	case *l.AIOMax-*l.AIOUsed < largestQueue:
		say(Warn, fmt.Sprintf("%d, with only %d free", *l.AIOMax, *l.AIOMax-*l.AIOUsed),
			fmt.Sprintf("On the host, run `sysctl fs.aio-max-nr=%d`.", max(1<<20, 2**l.AIOMax)))
	default:
		say(OK, fmt.Sprint(*l.AIOMax), "")
	}
	const enable = "On the host, run `sysctl kernel.io_uring_disabled=0`."
	switch say := r.about(inLimits, "io_uring"); {
	case isTrue(r.op(builder.IOUring.Name).Usable):
		say(OK, "allowed", "")
	case l.IOUringDisabled != nil && *l.IOUringDisabled == 1:
		say(Warn, "only for root and the group kernel.io_uring_group", enable)
	case l.IOUringDisabled != nil && *l.IOUringDisabled > 1:
		say(No, "switched off by kernel.io_uring_disabled", enable)
	default:
		say(Unknown, "no sysctl forbids it, but no trial succeeded", "")
	}
	switch say := r.about(inLimits, "shm"); {
	case l.SharedBytes == nil:
		say(Unknown, "there is no /dev/shm", "")
	case *l.SharedBytes != machine.Unlimited && *l.SharedBytes <= containerShm:
		say(Warn, size(*l.SharedBytes)+"; Penstock needs none, but NCCL and data loaders do", "Give the container `--shm-size`, or an emptyDir in memory at /dev/shm.")
	default:
		say(OK, fmt.Sprintf("%s, %s free", size(*l.SharedBytes), size(*l.SharedFreeBytes)), "")
	}
}
