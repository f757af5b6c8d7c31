package cufileio

import (
	"testing"

	"github.com/penstock-go/penstock/csrc/cufile"
	"github.com/penstock-go/penstock/internal/core/sysinfo"
)

func TestNetworkMountsThatPromiseDMA(t *testing.T) {
	drivers := []cufile.Storage{cufile.StorageNFS, cufile.StorageLustre}
	for _, c := range []struct {
		kind, option string
		want         bool
	}{{"nfs4", "proto=rdma", true}, {"nfs", "proto=tcp", false}, {"lustre", "flock", true}, {"xfs", "rw", false}} {
		v := sysinfo.Volume{Type: c.kind, Options: []string{c.option}, OnNVMe: true}
		if got := promisesDMA(v, drivers); got != c.want || promisesDMA(v, nil) {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}
