package native

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/probe"
)

// A Toolkit gives the flags with which a compiler other than nvcc uses a CUDA toolkit. The zero Toolkit gives none.
type Toolkit struct{ include, library string }

// FindToolkit returns the host's toolkit, or the zero one.
func FindToolkit(host probe.Host) Toolkit {
	include, library := host.ToolkitFolders()
	return Toolkit{include, library}
}

// searchedUnaided are the folders of a distribution's toolkit. Naming /usr/include would put it before the C++
// library's headers, and break their #include_next.
var searchedUnaided = []string{
	"", "/usr/include", "/usr/local/include", "/usr/lib", "/usr/lib64", "/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu",
}

// IncludeFlags lead to the toolkit's headers.
func (k Toolkit) IncludeFlags() []string {
	if slices.Contains(searchedUnaided, k.include) {
		return nil
	}
	flags := []string{"-isystem" + k.include}
	if cccl := filepath.Join(k.include, "cccl"); exists(cccl) { // CUDA 13 moved libcu++, CUB and Thrust there
		flags = append(flags, "-isystem"+cccl)
	}
	return flags
}

// FolderFlags lead the linker and the loader to the toolkit's libraries.
func (k Toolkit) FolderFlags() []string {
	if slices.Contains(searchedUnaided, k.library) {
		return nil
	}
	return append([]string{"-L" + k.library, "-Wl,-rpath," + k.library}, k.stubFlags()...)
}

// stubFlags let -lcuda link on a machine without the driver. The loader must never learn of that folder.
func (k Toolkit) stubFlags() []string {
	if stubs := filepath.Join(k.library, "stubs"); exists(stubs) {
		return []string{"-L" + stubs}
	}
	return nil
}

// RuntimeFlags link the CUDA runtime statically, if the toolkit has it. Code that does not call it gets none of it.
func (k Toolkit) RuntimeFlags() []string {
	if !k.has("libcudart_static.a") {
		return nil
	}
	return []string{filepath.Join(k.library, "libcudart_static.a"), "-ldl", "-lrt", "-pthread"}
}

// flagsFor names the toolkit's folders only as far as the -l flags need them, so that an op which has only the static
// runtime does not depend on the toolkit.
func (k Toolkit) flagsFor(ldflags []string) []string {
	var flags []string
	for _, flag := range ldflags {
		switch name, ok := strings.CutPrefix(flag, "-l"); {
		case !ok:
		case k.has("lib" + name + ".so"):
			return k.FolderFlags()
		case k.has("lib" + name + ".a"), k.has("stubs/lib" + name + ".so"):
			flags = append([]string{"-L" + k.library}, k.stubFlags()...)
		}
	}
	return flags
}

func (k Toolkit) has(library string) bool {
	return k.library != "" && exists(filepath.Join(k.library, library))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
