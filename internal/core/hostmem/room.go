package hostmem

import (
	"io/fs"
	"math"
	"os"
	"path"
	"runtime/debug"
	"strconv"
	"strings"
)

// Room returns how many more bytes this process can take: the least that the machine, its cgroups and
// "ulimit -v" allow. A limit that cannot be read, as on systems other than Linux, does not count.
func Room(root fs.FS) int64 {
	room := physicalRoom(root)
	if limit, ok := numberAfter(root, "proc/self/limits", "Max address space"); ok {
		usedKiB, _ := numberAfter(root, "proc/self/status", "VmSize:")
		room = min(room, max(limit-usedKiB<<10, largestSpare()))
	}
	return max(room, 0)
}

// CacheRoom returns how many bytes of files can stay in the page cache, those that are there now included. It leaves a
// tenth of the memory that could be had to other files, and to the process.
func CacheRoom(root fs.FS) int64 { return physicalRoom(root) / 10 * 9 }

func physicalRoom(root fs.FS) int64 {
	room := int64(math.MaxInt)
	if kib, ok := numberAfter(root, "proc/meminfo", "MemAvailable:"); ok {
		room = kib << 10
	}
	groups, _ := fs.ReadFile(root, "proc/self/cgroup")
	for line := range strings.Lines(string(groups)) {
		if group, ok := strings.CutPrefix(line, "0::"); ok {
			room = min(room, cgroupV2.room(root, group))
		} else if _, group, ok := strings.Cut(line, ":memory:"); ok {
			room = min(room, cgroupV1.room(root, group))
		}
	}
	return max(room, 0)
}

// RoomFor is this machine's Room. If that is less than need, it first collects the garbage.
func RoomFor(need int64) int64 {
	root := os.DirFS("/")
	if room := Room(root); room >= need {
		return room
	}
	debug.FreeOSMemory()
	return Room(root)
}

// A cgroupLayout says where one version of cgroups keeps its figures.
type cgroupLayout struct {
	mount, limitFile string
	// usedKeys are in memory.stat: anonymous memory, and tmpfs with shared memory. The rest of the page cache gives way.
	usedKeys []string
}

var (
	cgroupV1 = cgroupLayout{"sys/fs/cgroup/memory", "memory.limit_in_bytes", []string{"total_rss ", "total_shmem "}}
	cgroupV2 = cgroupLayout{"sys/fs/cgroup", "memory.max", []string{"anon ", "shmem "}}
)

func (l cgroupLayout) room(root fs.FS, group string) int64 {
	room := int64(math.MaxInt64)
	for group = path.Join("/", strings.TrimSpace(group)); ; group = path.Dir(group) {
		if limit, ok := numberAfter(root, path.Join(l.mount, group, l.limitFile), ""); ok {
			for _, key := range l.usedKeys {
				used, _ := numberAfter(root, path.Join(l.mount, group, "memory.stat"), key)
				limit -= used
			}
			room = min(room, limit)
		}
		if group == "/" {
			return room
		}
	}
}

// numberAfter reads the first line of a file that starts with key. "max" and "unlimited" are no number.
func numberAfter(root fs.FS, name, key string) (int64, bool) {
	text, _ := fs.ReadFile(root, name)
	for line := range strings.Lines(string(text)) {
		if rest, ok := strings.CutPrefix(line, key); ok {
			word, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
			n, err := strconv.ParseInt(word, 10, 64)
			return n, err == nil
		}
	}
	return 0, false
}
