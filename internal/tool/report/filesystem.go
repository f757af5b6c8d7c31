package report

import (
	"cmp"
	"strings"
)

// judgeSharedStorage says what GPUDirect can do on a file system that is not a local disk's. Only the route is evidence.
func (r *Report) judgeSharedStorage() {
	d := r.Dir
	kind, _, _ := strings.Cut(d.FileSystem, ".") // as in fuse.s3fs
	switch say := r.about(inDir, "gpudirect"); kind {
	case "lustre":
		say(Info, "Lustre can have DMA, except for transfers below posix_gds_min_kb in cufile.json", "")
	case "wekafs":
		say(Info, "WekaFS can read by DMA; writes go through host memory unless fs.weka.rdma_write_support is set in cufile.json", "")
	case "gpfs":
		say(Info, "GPFS can read by DMA; writes go through host memory unless fs.gpfs.gds_write_support is set in cufile.json", "")
	case "nfs", "nfs4":
		if strings.HasPrefix(d.Transport, "rdma") { // or rdma6
			say(Info, "NFS over RDMA can have DMA", "")
		} else {
			say(No, "NFS over "+cmp.Or(d.Transport, "an unknown transport")+" has no DMA", "Mount it with proto=rdma. "+stillStaged)
		}
	case "fuse":
		say(Info, "FUSE has no DMA, so files reach the GPU staged", "")
	}
}
