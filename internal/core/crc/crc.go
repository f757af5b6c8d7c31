// Package crc computes the CRC32C of each block of a stretch of a file, from fragments that arrive in any order
// and on any goroutine.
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

// A polynomial is one modulo Castagnoli's, as a CRC holds it: the highest bit stands for x^0.
type polynomial uint32

const one polynomial = 1 << 31

func (a polynomial) times(b polynomial) (product polynomial) {
	for ; a != 0; a <<= 1 {
		product ^= b & -(a >> 31)
		b = b>>1 ^ crc32.Castagnoli&-(b&1)
	}
	return product
}

// powers[i][j] is x to the number of bits in j*256^i bytes.
var powers = sync.OnceValue(func() *[4][256]polynomial {
	var table [4][256]polynomial
	step := one >> 8
	for i := range table {
		power := one
		for j := range table[i] {
			table[i][j], power = power, power.times(step)
		}
		step = power
	}
	return &table
})

// shift returns what the CRC of a fragment adds to that of a message in which n more bytes follow it. The
// message's CRC is the XOR of what its fragments add.
func shift(sum, n uint32) uint32 {
	shifted := polynomial(sum)
	for i := 0; n != 0; i, n = i+1, n>>8 {
		shifted = shifted.times(powers()[i][byte(n)])
	}
	return uint32(shifted)
}
