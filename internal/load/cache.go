package load

import (
	"os"
	"sync"
	"time"

	"github.com/penstock-go/penstock/internal/core/hostmem"
	"github.com/penstock-go/penstock/internal/core/track"
	"github.com/penstock-go/penstock/internal/storage"
)

// maxFilledGap is the widest gap between two reads that is cached along with them, such as the padding between tensors.
const maxFilledGap = 64 << 10

// cacheRoom is a variable so that tests can set the limits on memory.
var cacheRoom = recentCacheRoom

var lastRoom struct {
	sync.Mutex
	bytes int64
	at    time.Time
}

// recentCacheRoom reuses an answer for a moment, since asking takes longer than a small load does.
func recentCacheRoom() int64 {
	lastRoom.Lock()
	defer lastRoom.Unlock()
	if time.Since(lastRoom.at) > 100*time.Millisecond {
		lastRoom.bytes, lastRoom.at = hostmem.CacheRoom(os.DirFS("/")), time.Now()
	}
	return lastRoom.bytes
}

// fitsCache reports whether all of a model's local files can stay in the page cache, beside hostBytes of its tensors. It
// goes by the whole model, as the ranks of a machine share one cache. A model that does not fit would push out all else,
// and its own start too, so that the next load would gain nothing.
func fitsCache(files []*storage.Object, hostBytes int64) bool {
	var need int64
	for _, f := range files {
		if f != nil && f.Local() {
			need += min(f.Size(), maxTotalBytes-need)
		}
	}
	return need > 0 && need+hostBytes <= cacheRoom()
}

// hostBytes returns the host memory that the load will fill. The caller's own counts too, as new memory takes no room until
// it is written. A load that yields tensors one by one holds few at a time.
func (p *Plan) hostBytes(oneByOne bool) (n int64) {
	for i := range p.Tensors {
		n += int64(len(p.Tensors[i].Host))
	}
	if oneByOne {
		return n
	}
	return n + placedBytes(p.unplaced(true))
}

// markFills has the reads leave their bytes in the page cache, and gives each the unbroken stretch that it is part of.
func markFills(reads []read) {
	for len(reads) > 0 {
		stretch, n := track.Stretch{Off: reads[0].rows.Off, End: reads[0].rows.Off}, 0
		for ; n < len(reads) && reads[n].file == reads[0].file; n++ {
			rows := reads[n].rows
			if bytesOf(rows) == 0 {
				continue
			}
			if rows.Off < stretch.Off || rows.Off-stretch.End > maxFilledGap {
				break
			}
			if rows.Count > 1 && rows.Stride-rows.Size > maxFilledGap {
				stretch.End = max(stretch.End, rows.Off+rows.Size)
				n++
				break
			}
			stretch.End = max(stretch.End, endOf(rows))
		}
		for i := range n {
			reads[i].fill = stretch
		}
		reads = reads[n:]
	}
}
