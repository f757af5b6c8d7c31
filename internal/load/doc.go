// Package load is the one loader of tensors, whatever their format. [NewPlan] turns the selected parts of entries into
// reads, and touches no file or memory. [Plan.Load] and [Plan.Each] then place the tensors in memory, run the reads on a
// handle, verify the bytes, and deliver each tensor.
//
// Everything runs on the caller's goroutine, and the handle's workers move the bytes. Whether a load succeeds, fails or
// meets a callback's panic, it ends with no read in flight and no file open on the handle.
package load
