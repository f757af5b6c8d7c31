package track

import "testing"

func TestReadsGoFirstAndWritesGetAShare(t *testing.T) {
	l := NewLedger("test", 2)
	f := &File{Readable: true, Writable: true, Align: 1}
	if err := l.Register(f, func() error { return nil }); err != nil {
		t.Fatal(err)
	}
	q := NewQueue[struct{}](1, 1, func(int) {})
	defer q.Close()
	q.Push(l.Begin(t.Context(), Spec{Write: true, Extents: []Extent{{File: f, Len: 8}}}), struct{}{})
	q.Push(l.Begin(t.Context(), Spec{Extents: []Extent{{File: f, Len: 8}}}), struct{}{})
	order := ""
	for b := (Batch[struct{}]{Pieces: make([]Piece, 1)}); q.Take(&b, false); b.Request.Release(nil) {
		order += opName(b.Request.Write)[:1]
	}
	if order != "rrrwrrrwrrwwwwww" {
		t.Errorf("the order is %s", order)
	}
}
