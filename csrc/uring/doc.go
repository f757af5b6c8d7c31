// Package uring is the io_uring op, over the kernel's system calls. The tag nouring leaves it out.
//
// It is not API. Use package aio.
package uring
