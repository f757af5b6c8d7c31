package download

import (
	"cmp"
	"encoding/binary"
	"hash/crc32"
	"io"
	"slices"
)

// A stretch is the bytes from Start up to End.
type stretch struct{ Start, End int64 }

// stretches are in order, and never touch.
type stretches []stretch

// gaps returns what they lack of s.
func (all stretches) gaps(s stretch) (gaps stretches) {
	for _, have := range all[all.firstReaching(s.Start):] {
		if have.Start >= s.End {
			break
		}
		if have.Start > s.Start {
			gaps = append(gaps, stretch{s.Start, have.Start})
		}
		s.Start = have.End
	}
	if s.Start < s.End {
		gaps = append(gaps, s)
	}
	return gaps
}

func (all stretches) firstReaching(off int64) int {
	i, _ := slices.BinarySearchFunc(all, off, func(s stretch, off int64) int { return cmp.Compare(s.End, off) })
	return i
}

func (all stretches) with(s stretch) stretches {
	from := all.firstReaching(s.Start)
	to := from
	for ; to < len(all) && all[to].Start <= s.End; to++ {
		s = stretch{min(s.Start, all[to].Start), max(s.End, all[to].End)}
	}
	return slices.Replace(all, from, to, s)
}

// prefix returns how many bytes they have from the start, without a gap.
func (all stretches) prefix() int64 {
	if len(all) == 0 || all[0].Start > 0 {
		return 0
	}
	return all[0].End
}

func (all stretches) bytes() (n int64) {
	for _, s := range all {
		n += s.End - s.Start
	}
	return n
}

// A journal lists what a draft holds. It lies in the draft, after the last byte of the content, so that the two cannot be
// parted. Stretches beyond its room are fetched again.
type journal [255]stretch

func (all stretches) encode() []byte {
	var j journal
	copy(j[:], all)
	text, _ := binary.Append(nil, binary.LittleEndian, &j)
	return binary.LittleEndian.AppendUint32(text, crc32.ChecksumIEEE(text))
}

// readJournal returns nothing if the journal is missing or torn.
func readJournal(draft io.ReaderAt, size int64) (all stretches) {
	var j journal
	text := make([]byte, binary.Size(&j)+crc32.Size)
	end := len(text) - crc32.Size
	if _, err := draft.ReadAt(text, size); err != nil || crc32.ChecksumIEEE(text[:end]) != binary.LittleEndian.Uint32(text[end:]) {
		return nil
	}
	_, _ = binary.Decode(text, binary.LittleEndian, &j) // text has its size
	for _, s := range j {
		if 0 <= s.Start && s.Start < s.End && s.End <= size {
			all = all.with(s)
		}
	}
	return all
}
