//go:build linux && cgo && !nocuda

package cuda

// ResultNames lets a test check the table against cuda.h.
var ResultNames = resultNames

// LoadFrom is Load with other folders to try after the loader. It too works once in a process.
var LoadFrom = load
