// Mage is mage, made safe to start many times at once in one folder. Mage generates a file of a fixed name beside the
// magefile, compiles it and removes it, so one run can take it from under another. Here that step holds a lock, and the
// targets then run without it.
package main

import (
	"crypto/sha256"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	"github.com/magefile/mage/mage"
)

func main() { os.Exit(run(os.Args[1:])) }

func run(args []string) int {
	inv, command, err := mage.Parse(io.Discard, io.Discard, args)
	if err != nil || command != mage.None || inv.List || inv.Help || len(inv.Args) == 0 {
		return mage.ParseAndRun(os.Stdout, os.Stderr, os.Stdin, args) // it runs no target
	}
	inv.Stdout, inv.Stderr, inv.Stdin = os.Stdout, os.Stderr, os.Stdin
	errlog := log.New(os.Stderr, "", 0)
	program, status, err := compile(inv)
	if err != nil {
		errlog.Println("Error:", err)
		return 1
	}
	if status != 0 {
		return status
	}
	if inv.WorkDir == "" {
		inv.WorkDir = inv.Dir
	}
	return mage.RunCompiled(inv, program, errlog)
}

func compile(inv mage.Invocation) (program string, status int, err error) {
	dir, err := filepath.Abs(inv.Dir)
	if err != nil {
		return "", 0, err
	}
	// One name for each folder, so that Go finds the program up to date and leaves it alone while others run it.
	if program, err = filepath.Abs(filepath.Join(inv.CacheDir, fmt.Sprintf("%x.exe", sha256.Sum256([]byte(dir))))); err != nil {
		return "", 0, err
	}
	if err := os.MkdirAll(inv.CacheDir, 0o700); err != nil {
		return "", 0, err
	}
	lock := flock.New(program + ".lock")
	if err := lock.Lock(); err != nil {
		return "", 0, err
	}
	defer func() { _ = lock.Unlock() }()
	inv.CompileOut, inv.Force = program, true
	return program, mage.Invoke(inv), nil
}
