// Package crc computes the CRC32C of each block of a stretch of a file, from fragments that arrive in any order
// and on any goroutine. For zip files it computes the IEEE CRC-32 in the same way.
package crc

import (
	"hash/crc32"
	"sync"
)

var castagnoli = sync.OnceValue(func() *crc32.Table { return crc32.MakeTable(crc32.Castagnoli) })

// Of returns the CRC32C of p.
func Of(p []byte) uint32 {
	sum, folded := fold(p)
	if folded == len(p) {
		return sum
	}
	return crc32.Update(sum, castagnoli(), p[folded:])
}

// A polynomial is one modulo a code's generator, as a CRC holds it: the highest bit stands for x^0.
type polynomial uint32

const one polynomial = 1 << 31

// A code is a kind of CRC.
type code struct {
	of        func(p []byte) uint32
	generator polynomial
	powers    [4][256]polynomial // [i][j] is x to the number of bits in j*256^i bytes
}

var (
	castagnoliCode = sync.OnceValue(func() *code { return newCode(Of, crc32.Castagnoli) })
	ieeeCode       = sync.OnceValue(func() *code { return newCode(crc32.ChecksumIEEE, crc32.IEEE) })
)

func (c *code) times(a, b polynomial) (product polynomial) {
	for ; a != 0; a <<= 1 {
		product ^= b & -(a >> 31)
		b = b>>1 ^ c.generator&-(b&1)
	}
	return product
}

func newCode(of func([]byte) uint32, generator polynomial) *code {
	c := &code{of: of, generator: generator}
	step := one >> 8
	for i := range c.powers {
		power := one
		for j := range c.powers[i] {
			c.powers[i][j], power = power, c.times(power, step)
		}
		step = power
	}
	return c
}

// shift returns what the CRC of a fragment adds to that of a message in which n more bytes follow it. The
// message's CRC is the XOR of what its fragments add.
func (c *code) shift(sum, n uint32) uint32 {
	shifted := polynomial(sum)
	for i := 0; n != 0; i, n = i+1, n>>8 {
		shifted = c.times(shifted, c.powers[i][byte(n)])
	}
	return uint32(shifted)
}
