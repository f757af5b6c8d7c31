package gpu

// Sealed is embedded, under an unexported alias, by a public type that other packages of this module
// have to see into. It adds nothing to that type's API.
type Sealed[T any] struct{ inside *T }

// Seal wraps inside.
func Seal[T any](inside *T) Sealed[T] { return Sealed[T]{inside} }

func (s *Sealed[T]) unseal() *T { return s.inside } //nolint:unused // Unseal calls it, through its constraint

// Unseal returns the [View] of a gds.Buffer or the [StreamGuard] of a gds.Stream: nil for a nil or zero one.
func Unseal[T, Public any, P interface {
	*Public
	unseal() *T
}](p P) *T {
	if p == nil {
		return nil
	}
	return p.unseal()
}
