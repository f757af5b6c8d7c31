package testkit

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

const confinedEnv = "PENSTOCK_TEST_CONFINED"

// Confined runs the test again in a process of its own, which it may limit as it likes, and reports
// whether this is that process. The parent takes the child's verdict.
func Confined(t *testing.T) bool { return confined(t, 0) }

// ConfinedWithMounts is [Confined] with a private mount namespace.
func ConfinedWithMounts(t *testing.T) bool {
	NeedRoot(t)
	return confined(t, unix.CLONE_NEWNS)
}

func confined(t *testing.T, unshare uintptr) bool {
	t.Helper()
	if os.Getenv(confinedEnv) != "" {
		return true
	}
	self, err := os.Executable()
	Check(t, err)
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	child := exec.CommandContext(t.Context(), self, "-test.run="+pattern, "-test.timeout=2m", "-test.v")
	if testing.Short() {
		child.Args = append(child.Args, "-test.short")
	}
	// The race detector would wait a second at each exit.
	child.Env = append(os.Environ(), confinedEnv+"=1", "GORACE=atexit_sleep_ms=0 "+os.Getenv("GORACE"))
	child.SysProcAttr = &syscall.SysProcAttr{Unshareflags: unshare}
	out, err := child.CombinedOutput()
	switch {
	case unshare != 0 && os.IsPermission(err):
		Lacks(t, Root, "%v", err)
	case err == nil && strings.Contains(string(out), "--- SKIP: "+t.Name()+" "):
		t.Skipf("%s", out) //nolint:forbidigo // the child went through Lacks, with this environment
	case err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()+" "):
		t.Fatalf("the child: %v\n%.6000s", err, out)
	}
	t.Logf("%s", out)
	return false
}

// NeedRoot requires the superuser.
func NeedRoot(tb testing.TB) {
	tb.Helper()
	if os.Geteuid() != 0 {
		Lacks(tb, Root, "the user is %d", os.Geteuid())
	}
}

// Unprivileged runs f without root's rights, in a confined process. It can see the test's folders.
func Unprivileged(tb testing.TB, f func()) {
	tb.Helper()
	if os.Geteuid() == 0 {
		const nobody = 65534
		Check(tb, os.Chmod(filepath.Dir(tb.TempDir()), 0o755))
		Check(tb, syscall.Setresuid(nobody, nobody, 0))
		defer func() { Check(tb, syscall.Setresuid(0, 0, 0)) }()
	}
	f()
}

// Limit lowers a resource limit of a confined process, until restore is called or the test ends.
func Limit(tb testing.TB, resource int, n uint64) (restore func()) {
	tb.Helper()
	var old unix.Rlimit
	Check(tb, unix.Getrlimit(resource, &old))
	Check(tb, unix.Setrlimit(resource, &unix.Rlimit{Cur: n, Max: old.Max}))
	restore = func() { Check(tb, unix.Setrlimit(resource, &old)) }
	tb.Cleanup(restore)
	return restore
}

// Forbid makes system calls fail with errno on every thread of a confined process, for good.
func Forbid(tb testing.TB, errno syscall.Errno, calls ...uint32) {
	tb.Helper()
	filter := []unix.SockFilter{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}} // the call's number
	for _, call := range calls {
		filter = append(filter,
			unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: call, Jf: 1},
			unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(errno)})
	}
	filter = append(filter, unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW})
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	Check(tb, unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	if thread, _, err := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program))); thread != 0 {
		tb.Fatalf("seccomp gave %d: %v", int(thread), err)
	}
}

// Loop is the right to mount an ext4 image, and the tools for it.
const Loop Facility = "loop"

// SmallDisk mounts an empty tmpfs or ext4 of 8 MiB in a process with private mounts, and returns its folder.
func SmallDisk(tb testing.TB, kind string) string {
	tb.Helper()
	dir := tb.TempDir()
	if kind == "tmpfs" {
		Check(tb, unix.Mount("tmpfs", dir, "tmpfs", 0, "size=8m"))
	} else {
		image := filepath.Join(tb.TempDir(), "image")
		for _, args := range [][]string{{"mkfs.ext4", "-q", "-b", "4096", "-O", "^has_journal", image, "8M"}, {"mount", "-o", "loop", image, dir}} {
			if out, err := exec.CommandContext(tb.Context(), args[0], args[1:]...).CombinedOutput(); err != nil {
				Lacks(tb, Loop, "%s: %v: %s", args[0], err, out)
			}
		}
	}
	tb.Cleanup(func() { Check(tb, unix.Unmount(dir, 0)) }) // it fails if a descriptor has leaked
	return dir
}
