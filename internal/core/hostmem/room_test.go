package hostmem

import (
	"testing"
	"testing/fstest"
)

func TestHostRoom(t *testing.T) {
	for name, tc := range map[string]struct {
		files map[string]string
		want  int64
	}{
		"the machine": {map[string]string{"proc/self/limits": "Max address space  unlimited  unlimited  bytes\n"}, 1000 << 10},
		"ulimit -v": {map[string]string{
			"proc/self/limits": "Max address space  5000  9000  bytes\n",
			"proc/self/status": "VmSize:\t   2 kB\n",
		}, 5000 - 2048},
		"a parent cgroup": {map[string]string{
			"proc/self/cgroup":                 "0::/pod/job\n",
			"sys/fs/cgroup/pod/job/memory.max": "max\n",
			"sys/fs/cgroup/pod/memory.max":     "900\n",
			"sys/fs/cgroup/pod/memory.stat":    "anon_thp 7\nanon 100\nfile 800\nshmem 300\nshmem_thp 9\n",
		}, 500},
		"a container's own cgroup, version 1": {map[string]string{
			"proc/self/cgroup":                           "5:cpu:/other\n4:memory:/docker/abc\n",
			"sys/fs/cgroup/memory/memory.limit_in_bytes": "700\n",
			"sys/fs/cgroup/memory/memory.stat":           "total_rss 200\ntotal_shmem 50\n",
		}, 450},
	} {
		root := fstest.MapFS{"proc/meminfo": {Data: []byte("MemFree: 1 kB\nMemAvailable:    1000 kB\n")}}
		for path, text := range tc.files {
			root[path] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := Room(root); got != tc.want {
			t.Errorf("%s: %d bytes, want %d", name, got, tc.want)
		}
	}
}
