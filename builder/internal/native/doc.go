// Package native compiles a tree of C, C++ and CUDA sources into a static archive or a shared library, through a
// private cache. It is pure Go, and is the machinery behind builder.Sources.
package native
