// Package check gives a program the report of `penstock check`, for ops of its own: whether each is compatible, built
// and usable on the machine where the program runs, and what to do about each no.
//
// A program that imports this package must call [Run] when its first argument is "check". The report runs each trial
// by starting the program again in that way, so that a library which crashes or hangs costs one row. The check target
// of package targets does the same.
package check
