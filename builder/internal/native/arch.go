package native

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

const archVariable = "TORCH_CUDA_ARCH_LIST"

// An arch is one target of nvcc.
type arch struct {
	number  int    // 90 for compute capability 9.0
	variant string // "a" or "f" for the features of one chip or family
	ptx     bool   // also keep the code that the driver can compile for later GPUs
}

// generations gives the names the meaning that they have in PyTorch.
var generations = map[string]string{
	"Kepler": "3.5+PTX", "Kepler+Tesla": "3.7",
	"Maxwell": "5.0 5.2+PTX", "Maxwell+Tegra": "5.3",
	"Pascal": "6.0 6.1+PTX",
	"Volta":  "7.0+PTX", "Volta+Tegra": "7.2",
	"Turing": "7.5+PTX",
	"Ampere": "8.0 8.6+PTX", "Ampere+Tegra": "8.7",
	"Ada":       "8.9+PTX",
	"Hopper":    "9.0+PTX",
	"Blackwell": "10.0 10.3 12.0 12.1+PTX", "Blackwell+Tegra": "11.0",
	"Rubin": "10.7+PTX",
}

var capability = regexp.MustCompile(`^([1-9]\d?)\.(\d)([af]?)$`)

// parseArchs reads a value of TORCH_CUDA_ARCH_LIST.
func parseArchs(list string) ([]arch, error) {
	var archs []arch
	for _, word := range strings.FieldsFunc(list, func(r rune) bool { return r == ';' || r == ',' || unicode.IsSpace(r) }) {
		name, ptx := strings.CutSuffix(word, "+PTX")
		if meaning, ok := generations[name]; ok {
			members, _ := parseArchs(meaning) // the table is well formed
			members[len(members)-1].ptx = members[len(members)-1].ptx || ptx
			archs = append(archs, members...)
		} else if match := capability.FindStringSubmatch(name); match != nil {
			number, _ := strconv.Atoi(match[1] + match[2]) // three digits at most
			archs = append(archs, arch{number, match[3], ptx})
		} else {
			return nil, fmt.Errorf("%q is no CUDA architecture: write one as 8.0, 9.0a or 9.0+PTX, or as one of %s",
				word, strings.Join(slices.Sorted(maps.Keys(generations)), ", "))
		}
	}
	return archs, nil
}

// gencode gives nvcc's flags, in one order however the list was written, so that equal lists share a cache entry.
func gencode(archs []arch) []string {
	var flags []string
	for _, a := range archs {
		flags = append(flags, fmt.Sprintf("-gencode=arch=compute_%d%s,code=sm_%[1]d%[2]s", a.number, a.variant))
		if a.ptx {
			flags = append(flags, fmt.Sprintf("-gencode=arch=compute_%d%s,code=compute_%[1]d%[2]s", a.number, a.variant))
		}
	}
	slices.Sort(flags)
	return slices.Compact(flags)
}

// fit gives each GPU the newest of nvcc's targets that it can run. The last keeps its PTX, as does any inexact match.
func fit(gpus []arch, known []int) []arch {
	var archs []arch
	for _, gpu := range gpus {
		best := 0
		for _, number := range known {
			if number <= gpu.number {
				best = max(best, number)
			}
		}
		if best > 0 {
			archs = append(archs, arch{number: best, ptx: best != gpu.number})
		}
	}
	if len(archs) > 0 {
		slices.SortFunc(archs, func(a, b arch) int { return cmp.Compare(a.number, b.number) })
		archs[len(archs)-1].ptx = true
	}
	return archs
}
