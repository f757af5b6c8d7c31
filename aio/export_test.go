package aio

// NewOn is New with other calls in the place of the kernel's.
var NewOn = newOn
