// Package weights is the one loader of tensors, whatever their format. A format's package parses headers
// into a [Source]. This package chooses and slices the tensors, places them in memory, plans the reads,
// and delivers each tensor when it has arrived.
//
// Everything runs on the caller's goroutine, and the handle's workers move the bytes. Whether [Load] or
// [Each] succeeds, fails or meets a callback's panic, it ends with no read in flight and no file of its own open.
package weights
