//go:build linux && cgo && !nogds && !nocuda

package cufile

// #include "calls.h"
import "C"

import "strings"

func (l *library) SizeParameter(p SizeParam) (uint64, error) {
	var v C.size_t
	err := l.setting("cuFileGetParameterSizeT", func() C.pcf_status { return C.pcf_get_size(C.uint(p), &v) })
	return uint64(v), err
}

func (l *library) SizeParameterRange(p SizeParam) (lowest, highest uint64, err error) {
	var low, high C.size_t
	err = l.setting("cuFileGetParameterMinMaxValue", func() C.pcf_status { return C.pcf_get_range(C.uint(p), &low, &high) })
	return uint64(low), uint64(high), err
}

func (l *library) SetSizeParameter(p SizeParam, v uint64) error {
	return l.setForNextOpen("cuFileSetParameterSizeT", func() C.pcf_status { return C.pcf_set_size(C.uint(p), C.size_t(v)) })
}

func (l *library) BoolParameter(p BoolParam) (bool, error) {
	var v C.bool
	err := l.setting("cuFileGetParameterBool", func() C.pcf_status { return C.pcf_get_bool(C.uint(p), &v) })
	return bool(v), err
}

func (l *library) SetBoolParameter(p BoolParam, v bool) error {
	return l.setForNextOpen("cuFileSetParameterBool", func() C.pcf_status { return C.pcf_set_bool(C.uint(p), C.bool(v)) })
}

func (l *library) StringParameter(p StringParam) (string, error) {
	const longest = 4096 // PATH_MAX
	v := make([]C.char, longest+1)
	err := l.setting("cuFileGetParameterString", func() C.pcf_status { return C.pcf_get_string(C.uint(p), &v[0], longest) })
	return C.GoString(&v[0]), err
}

func (l *library) SetStringParameter(p StringParam, v string) error {
	const function = "cuFileSetParameterString"
	if strings.ContainsRune(v, 0) {
		return invalid(function, "the value has a NUL byte")
	}
	return l.setForNextOpen(function, func() C.pcf_status { return C.pcf_set_string(C.uint(p), cString(v)) })
}

const maxSlabs = 256

// slabFunction names the function that gets or sets pool, and checks its arguments.
func slabFunction(verb string, pool Pool, n int) (string, error) {
	function := "cuFile" + verb + "ParameterPosixPoolSlabArray"
	if pool == GPUPool {
		function = "cuFile" + verb + "ParameterGpuBounceBufferSlabArray"
	}
	if (pool != HostPool && pool != GPUPool) || n < 1 || n > maxSlabs {
		return "", invalid(function, "%d slabs of pool %d", n, pool)
	}
	return function, nil
}

func (l *library) Slabs(pool Pool, n int) ([]Slab, error) {
	function, err := slabFunction("Get", pool, n)
	if err != nil {
		return nil, err
	}
	var sizes, counts [maxSlabs]C.size_t
	if err := l.setting(function, func() C.pcf_status {
		if pool == GPUPool {
			return C.pcf_get_gpu_slabs(&sizes[0], &counts[0], C.int(n))
		}
		return C.pcf_get_host_slabs(&sizes[0], &counts[0], C.int(n))
	}); err != nil {
		return nil, err
	}
	slabs := make([]Slab, n)
	for i := range slabs {
		slabs[i] = Slab{Size: KiB(sizes[i]), Count: uint64(counts[i])}
	}
	return slabs, nil
}

func (l *library) SetSlabs(pool Pool, slabs []Slab) error {
	function, err := slabFunction("Set", pool, len(slabs))
	if err != nil {
		return err
	}
	var sizes, counts [maxSlabs]C.size_t
	for i, s := range slabs {
		sizes[i], counts[i] = C.size_t(s.Size), C.size_t(s.Count)
	}
	return l.setForNextOpen(function, func() C.pcf_status {
		if pool == GPUPool {
			return C.pcf_set_gpu_slabs(&sizes[0], &counts[0], C.int(len(slabs)))
		}
		return C.pcf_set_host_slabs(&sizes[0], &counts[0], C.int(len(slabs)))
	})
}
