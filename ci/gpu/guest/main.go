// Command guest is a library for check.py, which makes each kind of call beside PyTorch's graphs and
// forks. Its tests make the same calls beside a capture of their own.
package main

func main() {}
