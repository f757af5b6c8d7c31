package probe

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/cpu"
)

// A CPUFeature is an extension of a processor's instruction set. Its value is the compiler's name for it.
type CPUFeature string

// Features of amd64.
const (
	SSE42      CPUFeature = "sse4.2"
	AVX        CPUFeature = "avx"
	AVX2       CPUFeature = "avx2"
	FMA        CPUFeature = "fma"
	BMI2       CPUFeature = "bmi2"
	AVX512F    CPUFeature = "avx512f"
	AVX512BW   CPUFeature = "avx512bw"
	AVX512DQ   CPUFeature = "avx512dq"
	AVX512VL   CPUFeature = "avx512vl"
	AVX512VNNI CPUFeature = "avx512vnni"
	AVX512BF16 CPUFeature = "avx512bf16"
)

// Features of arm64.
const (
	NEON    CPUFeature = "simd"
	CRC32   CPUFeature = "crc"
	FP16    CPUFeature = "fp16"
	DotProd CPUFeature = "dotprod"
	I8MM    CPUFeature = "i8mm"
	SVE     CPUFeature = "sve"
	SVE2    CPUFeature = "sve2"
)

var cpuFeatures = map[CPUFeature]struct {
	arch    string
	present *bool
}{
	SSE42: {"amd64", &cpu.X86.HasSSE42}, AVX: {"amd64", &cpu.X86.HasAVX}, AVX2: {"amd64", &cpu.X86.HasAVX2},
	FMA: {"amd64", &cpu.X86.HasFMA}, BMI2: {"amd64", &cpu.X86.HasBMI2}, AVX512F: {"amd64", &cpu.X86.HasAVX512F},
	AVX512BW: {"amd64", &cpu.X86.HasAVX512BW}, AVX512DQ: {"amd64", &cpu.X86.HasAVX512DQ}, AVX512VL: {"amd64", &cpu.X86.HasAVX512VL},
	AVX512VNNI: {"amd64", &cpu.X86.HasAVX512VNNI}, AVX512BF16: {"amd64", &cpu.X86.HasAVX512BF16},

	NEON: {"arm64", &cpu.ARM64.HasASIMD}, CRC32: {"arm64", &cpu.ARM64.HasCRC32}, FP16: {"arm64", &cpu.ARM64.HasASIMDHP},
	DotProd: {"arm64", &cpu.ARM64.HasASIMDDP}, I8MM: {"arm64", &cpu.ARM64.HasI8MM}, SVE: {"arm64", &cpu.ARM64.HasSVE},
	SVE2: {"arm64", &cpu.ARM64.HasSVE2},
}

// Arch returns the GOARCH that the feature belongs to, or nothing if it is not one of the constants.
func (f CPUFeature) Arch() string { return cpuFeatures[f].arch }

// Present reports whether the processor that runs this program has the feature, and the kernel lets programs use it.
// It says nothing of the machine that a build is for.
func (f CPUFeature) Present() bool { return f.Arch() != "" && *cpuFeatures[f].present }

// CPUFlags returns the flags with which gcc and clang use the features, on the architecture being built for. The
// processor of the building machine plays no part.
func (h Host) CPUFlags(features ...CPUFeature) ([]string, error) {
	var names, flags []string
	for _, f := range features {
		if f.Arch() != h.arch() {
			return nil, fmt.Errorf("%s is not a feature of %s processors", f, h.arch())
		}
		names, flags = append(names, string(f)), append(flags, "-m"+string(f))
	}
	if h.arch() != "arm64" || len(features) == 0 {
		return flags, nil
	}
	// Only the last -march counts, so there is one for all. No processor before Armv8.2 has the later features.
	base := "armv8-a"
	if slices.ContainsFunc(features, func(f CPUFeature) bool { return f != NEON && f != CRC32 }) {
		base = "armv8.2-a"
	}
	return []string{"-march=" + base + "+" + strings.Join(names, "+")}, nil
}
