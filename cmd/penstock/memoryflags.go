package main

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/pflag"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/target"
	"github.com/penstock-go/penstock/probe"
)

// A deviceFlag is the value of --device. The zero value lets the command choose.
type deviceFlag struct {
	given, host bool
	ordinal     int
}

func (d *deviceFlag) Set(s string) error {
	if s == hostID {
		*d = deviceFlag{given: true, host: true}
		return nil
	}
	ordinal, err := strconv.ParseUint(s, 10, 31)
	if err != nil {
		return errors.New(`want a GPU's number, from 0, or "host"`)
	}
	*d = deviceFlag{given: true, ordinal: int(ordinal)}
	return nil
}

func (d *deviceFlag) String() string {
	switch {
	case d.host:
		return hostID
	case d.given:
		return strconv.Itoa(d.ordinal)
	}
	return ""
}

func (*deviceFlag) Type() string { return "device" }

// memoryFlags choose a memory, and the way into it.
type memoryFlags struct {
	device deviceFlag
	mode   gds.Mode
	config settingsFlags
}

func (f *memoryFlags) declare(fs *pflag.FlagSet) {
	fs.Var(&f.device, "device", "a GPU's number or host, as `N|host` (default: GPU 0 if there is one, else host)")
	fs.TextVar(&f.mode, "mode", gds.ModeAuto, "the `way` to the GPU: auto, direct, cufile or staged")
	f.config.declare(fs)
}

// declareOnHost is declare for a command that only passes bytes through, and so leaves the GPUs alone unless it is asked.
func (f *memoryFlags) declareOnHost(fs *pflag.FlagSet) {
	f.declare(fs)
	fs.Lookup("device").Usage = "the memory to go through: a GPU's number or host, as `N|host` (default: host)"
}

func (f *memoryFlags) wantsGPU() bool {
	return f.device.given && !f.device.host || f.mode != gds.ModeAuto
}

// openOnHost goes with declareOnHost.
func (f *memoryFlags) openOnHost(env *environment) (memory, error) {
	f.device.host = !f.wantsGPU()
	return f.open(env)
}

func (f *memoryFlags) validate() error {
	if f.device.host && f.mode != gds.ModeAuto {
		return usageErrorf("--mode %s is a way to a GPU, and does not go with --device host", f.mode)
	}
	return nil
}

// open turns to the host, and says so, only if nothing asked for a GPU and there is none.
// A GPU that is there and does not work is an error.
func (f *memoryFlags) open(env *environment) (memory, error) {
	block, err := f.config.read(env)
	if err != nil {
		return memory{}, err
	}
	cfg := gds.Config{Device: f.device.ordinal, Mode: f.mode, IO: aio.Config(block.IO)}
	t, err := target.New(!f.device.host, cfg)
	if meansNoGPU(err) && !f.device.given && f.mode == gds.ModeAuto {
		fmt.Fprintf(env.stderr, "penstock: no GPU, so using host memory (%s)\n", printableLines(err.Error()))
		t, err = target.New(false, cfg)
	} else if errors.Is(err, cuda.ErrBuild) && !f.wantsGPU() {
		err = fmt.Errorf("%w This machine has a driver: to use host memory all the same, pass --device host", err)
	}
	return memory{t}, err
}

// meansNoGPU tells a machine without a GPU from one whose driver refuses to work, as after an update
// with no reboot, and from a binary that cannot use the driver that is there. All match errors.ErrUnsupported.
func meansNoGPU(err error) bool {
	if errors.Is(err, cuda.ErrBuild) {
		return !probe.Host{}.Library("cuda").Found()
	}
	if refusal, ok := errors.AsType[*cuda.Error](err); ok {
		return refusal.Code == cuda.ErrNoDevice
	}
	return errors.Is(err, errors.ErrUnsupported) && !errors.Is(err, cuda.ErrBadDriver)
}

// measuredFlags choose the memory that bench and tune measure, by our flags or by DeepSpeed's.
type measuredFlags struct {
	fs          *pflag.FlagSet
	device      deviceFlag
	mode        gds.Mode
	gpu, useGDS bool
}

func (f *measuredFlags) declare(fs *pflag.FlagSet) {
	f.fs = fs
	fs.Var(&f.device, "device", "a GPU's number or host, as `N|host`; further handles take the next GPUs (default: host)")
	fs.TextVar(&f.mode, "mode", gds.ModeStaged, "the `way` to the GPU: auto, direct, cufile or staged")
	fs.BoolVar(&f.gpu, "gpu", false, "DeepSpeed's flag for --device 0")
	fs.BoolVar(&f.useGDS, "use-gds", false, "DeepSpeed's flag for --mode cufile")
}

// resolve returns whether the memory is a GPU's, and the way there. fileUsesGDS is what --config says.
func (f *measuredFlags) resolve(fileUsesGDS bool) (onGPU bool, mode gds.Mode, err error) {
	onGPU, modeGiven := f.gpu || f.device.given && !f.device.host, f.fs.Changed("mode")
	switch {
	case f.gpu && f.device.host:
		err = usageErrorf("--gpu does not go with --device host")
	case !onGPU && (f.useGDS || modeGiven):
		err = usageErrorf("--mode and --use-gds choose a way to a GPU: add --gpu or --device N")
	case f.useGDS && modeGiven && f.mode != gds.ModeCuFile && f.mode != gds.ModeDirect:
		err = usageErrorf("--use-gds does not go with --mode %s", f.mode)
	case !modeGiven && (f.useGDS || fileUsesGDS && !f.fs.Changed("use-gds")):
		return onGPU, gds.ModeCuFile, nil
	}
	return onGPU, f.mode, err
}
