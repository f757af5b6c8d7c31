// Package doctest has only tests, which keep the README and the docs true.
package doctest
