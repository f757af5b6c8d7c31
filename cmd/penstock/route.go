package main

import (
	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds"
)

// A route is how bytes travelled. One of GDS and AIO is set.
type route struct {
	Path string     `json:"path"`
	GDS  *gds.Route `json:"gds,omitempty"`
	AIO  *aio.Route `json:"aio,omitempty"`
}

func routeOf(gpu bool, r gds.Route) route {
	if gpu {
		return route{Path: string(r.Path()), GDS: &r}
	}
	r.IO.Fallbacks = r.Fallbacks
	return route{Path: hostID, AIO: &r.IO}
}

func (r route) String() string {
	if r.GDS != nil {
		return r.GDS.String()
	}
	return r.AIO.String()
}
