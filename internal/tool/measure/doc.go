// Package measure holds the method that Penstock's benchmarks share: data that can be verified, control of
// the page cache for one file, the machine's ceilings, and medians of interleaved rounds.
//
// It does not use aio or gds, so that a ceiling cannot sink with the code that it judges.
package measure
