package weights

// A Source is a model as its headers describe it.
type Source struct {
	Objects []*Object
	Entries []Entry // object by object, in the order of their bytes
}

// An Entry is a tensor in an object, row-major. The format has checked that it lies within it.
type Entry struct {
	Name   string
	Block  Block
	Shape  []int64
	Object int // its index in Objects
	Off    int64
	Size   int64
	// Pieces, if set, tile the shape, and take the place of Object and Off. A tensor with checksums has at least one.
	Pieces []Piece
}

// A Block is the least that is stored as whole bytes: Elems elements in Bytes bytes.
type Block struct{ Elems, Bytes int64 }

// Clip keeps a name from a hostile file from filling a message.
func Clip(s string) string {
	if len(s) > 200 {
		return s[:200] + "..."
	}
	return s
}
