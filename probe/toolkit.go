package probe

import (
	"path/filepath"
	"slices"
)

// Toolkit finds the CUDA toolkit: from CUDA_HOME, CUDA_PATH, nvcc on PATH, the folders in the compiler's flags,
// CONDA_PREFIX, the usual places (the newest, of several side by side), and last pip's wheels. A toolkit need not have
// nvcc: cuda.h, libcudart or libcufile will do.
func (h Host) Toolkit() Find {
	var find Find
	for _, variable := range []string{"CUDA_HOME", "CUDA_PATH"} {
		value, set := h.lookupEnv(variable)
		if value == "" {
			if set {
				find.reject(place{source: variable}, "is set but empty")
			}
			continue
		}
		named := place{h.path(value), variable}
		switch {
		case !exists(named.path):
			find.reject(named, "does not exist")
		case !h.isToolkit(named.path):
			find.reject(named, notToolkit)
		default:
			return find.accept(named, h.toolkitVersion(named.path))
		}
		return find
	}
	for _, p := range h.toolkitPlaces() {
		if h.isToolkit(p.path) {
			return find.accept(p, h.toolkitVersion(p.path))
		}
		// Worth a word only where a toolkit was to be expected, such as what an uninstall left behind.
		if p.source == usualPlace && exists(p.path) {
			find.reject(p, notToolkit)
		}
	}
	return find
}

const (
	usualPlace = "usual place"
	notToolkit = "holds no nvcc, cuda.h, libcudart or libcufile"
)

func (h Host) toolkitPlaces() []place {
	var list []place
	for _, nvcc := range h.programs("nvcc") {
		// A link that leads to another name is a compiler cache's.
		if target := resolved(nvcc); filepath.Base(target) == "nvcc" {
			list = append(list, place{prefixOf(target), "nvcc on PATH"})
		}
	}
	for _, p := range append(h.flagDirs(), h.flagIncludeDirs()...) {
		if slices.Contains([]string{"lib", "lib64", "include"}, filepath.Base(p.path)) {
			p.path = filepath.Dir(p.path)
		}
		list = append(list, p)
	}
	list = slices.Concat(list,
		places("CONDA_PREFIX", h.paths("CONDA_PREFIX")...),
		places(usualPlace, h.path("/usr/local/cuda")),
		places(usualPlace, newestFirst(glob(h.path("/usr/local"), "cuda-[0-9]*"))...),
		places(usualPlace, h.path("/opt/cuda")),
		places(usualPlace, newestFirst(glob(h.path("/opt"), "cuda-[0-9]*", "nvidia/hpc_sdk/Linux_*/*/cuda/[0-9]*"))...),
		places("distribution package", h.path("/usr"), h.path("/usr/lib/cuda")),
	)
	return append(list, places("pip wheel", h.wheels()...)...)
}

func (h Host) isToolkit(home string) bool {
	dirs := h.libraryDirs(home)
	return isProgram(filepath.Join(home, "bin", "nvcc")) || len(h.cudaHeaders(home)) > 0 ||
		len(libraryFiles("cudart", dirs...)) > 0 || len(libraryFiles("cufile", dirs...)) > 0
}

func (h Host) cudaHeaders(home string) []string {
	var headers []string
	for _, dir := range h.includeDirs(home) {
		headers = append(headers, glob(dir, "cuda.h")...)
	}
	return headers
}

// ToolkitFolders returns the folders of [Host.Toolkit] that hold CUDA's headers and the CUDA runtime. Either is empty if
// the toolkit lacks it. Links are followed, since a conda prefix's lib has much besides CUDA.
func (h Host) ToolkitFolders() (include, library string) {
	toolkit := h.Toolkit()
	if !toolkit.Found() {
		return "", ""
	}
	return folderOf(h.includeDirs(toolkit.Path), "cuda_runtime_api.h", "cuda.h"),
		folderOf(h.libraryDirs(toolkit.Path), "libcudart_static.a", "libcudart.so*", "libcufile.so*")
}

// folderOf returns the real folder of the first file that matches, trying the patterns in order.
func folderOf(dirs []string, patterns ...string) string {
	for _, pattern := range patterns {
		for _, dir := range dirs {
			if files := glob(dir, pattern); len(files) > 0 {
				return filepath.Dir(resolved(files[0]))
			}
		}
	}
	return ""
}

// ROCm finds AMD's toolkit: from ROCM_HOME, ROCM_PATH, hipcc on PATH, then /opt.
func (h Host) ROCm() Find {
	list := slices.Concat(places("ROCM_HOME", h.paths("ROCM_HOME")...), places("ROCM_PATH", h.paths("ROCM_PATH")...))
	for _, hipcc := range h.programs("hipcc") {
		list = append(list, place{prefixOf(resolved(hipcc)), "hipcc on PATH"})
	}
	list = append(list, place{h.path("/opt/rocm"), usualPlace})
	for _, p := range append(list, places(usualPlace, newestFirst(glob(h.path("/opt"), "rocm-[0-9]*"))...)...) {
		if len(glob(p.path, "bin/hipcc", "lib/libamdhip64.so*", ".info/version")) > 0 {
			return Find{}.accept(p, versionInFile(filepath.Join(p.path, ".info", "version")))
		}
	}
	return Find{}
}
