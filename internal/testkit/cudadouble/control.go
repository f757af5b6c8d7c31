package cudadouble

import (
	"strings"
	"sync"
	"time"
	"unsafe"

	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/csrc/dl"
)

// MaxDevices is the most devices that the double can have.
const MaxDevices = 8

var openDouble = opener(buildDouble)

func opener(build func() (string, error)) func() (*dl.Library, error) {
	return sync.OnceValues(func() (*dl.Library, error) {
		path, err := build()
		if err != nil {
			return nil, err
		}
		return dl.Open(path)
	})
}

func asBytes(words []int64) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(words))), 8*len(words))
}

func control(name string, words ...int64) int64 {
	lib, err := openDouble()
	if err != nil {
		panic(err)
	}
	result, err := lib.Call("double_"+name, asBytes(words))
	if err != nil {
		panic(err)
	}
	return result
}

// FailNth makes the nth call from now, counting from 1, fail with code. It replaces any earlier fault.
//
// A call that releases something or waits for something still does so, and then fails. Calls that
// cannot fail on a live context (cuCtx..., cuDeviceGet) are not counted.
func FailNth(n int, code cuda.Result) { FailNthOf("", n, code) }

// FailNthOf is [FailNth] for the calls of one function, named with or without its version suffix.
func FailNthOf(function string, n int, code cuda.Result) {
	words := [10]int64{int64(n), int64(code)}
	copy(asBytes(words[2:])[:63], function)
	control("arm", words[:]...)
}

// Disarm withdraws the latest fault, and reports whether it had happened.
func Disarm() (fired bool) { return control("disarm") != 0 }

// SetDeviceError breaks a device as a faulting kernel would, until it is called with [cuda.Success].
// Queued copies and host functions are dropped. Callbacks, and every call in its context, get code.
func SetDeviceError(d cuda.Device, code cuda.Result) {
	if control("set_broken", int64(d), int64(code)) != 0 {
		panic("cudadouble: no such device")
	}
}

// SetDelay sets how long after it was queued a copy or fill runs, at first 200µs. It applies to work
// already queued too, so an hour and then zero holds copies and lets them go.
func SetDelay(d time.Duration) (previous time.Duration) {
	return time.Duration(control("set_delay", int64(d)))
}

// TranslateHostAddresses makes the devices like those under WSL2, which have an address of their own for registered host
// memory, until the function that it returns is called.
func TranslateHostAddresses() (restore func()) {
	control("set_translates", 1)
	return func() { control("set_translates", 0) }
}

// Usage is what the process holds. It can be compared, and is zero when nothing is held.
type Usage struct {
	Allocations, Streams, Events int
	Bytes, PinnedBytes           int64
	Retains                      [MaxDevices]int
}

type deviceUsage struct{ allocations, bytes, pinned, streams, events, retains, touched int64 }

func usage() (devices [MaxDevices]deviceUsage) {
	control("usage", unsafe.Slice(&devices[0].allocations, unsafe.Sizeof(devices)/8)...)
	return devices
}

// Live gives what the process holds now.
func Live() Usage {
	var u Usage
	for i, d := range usage() {
		u.Allocations += int(d.allocations)
		u.Streams += int(d.streams)
		u.Events += int(d.events)
		u.Bytes += d.bytes
		u.PinnedBytes += d.pinned
		u.Retains[i] = int(d.retains)
	}
	return u
}

// Touched lists the devices that have ever had a context in this process.
func Touched() []cuda.Device {
	var touched []cuda.Device
	for i, d := range usage() {
		if d.touched != 0 {
			touched = append(touched, cuda.Device(i))
		}
	}
	return touched
}

// Counts only grow.
type Counts struct {
	Calls                      int64 // those that FailNth counts
	PinnedBytes, PageableBytes int64 // copied, by the kind of host memory
}

// Traffic gives what the process has asked of the driver so far.
func Traffic() Counts {
	var words [3]int64
	control("traffic", words[:]...)
	return Counts{Calls: words[0], PinnedBytes: words[1], PageableBytes: words[2]}
}

// Violations gives the misuse seen since it was last called.
func Violations() []string {
	words := make([]int64, 2048)
	n := control("take_violations", words...)
	return strings.FieldsFunc(string(asBytes(words)[:n]), func(r rune) bool { return r == '\n' })
}
