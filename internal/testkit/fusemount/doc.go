// Package fusemount gives a test a real FUSE mount of a temporary folder, which can be slow or lack operations, as
// mounts of object stores do. It needs Linux. Only tests import it.
//
// The server is the test's own binary, started again. In the test's process it could deadlock: a page fault or a raw
// system call that waits for the server holds up the garbage collector, and with it the server.
package fusemount
