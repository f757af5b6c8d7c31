// Package pickle reads Python's pickles, of protocols 2 to 5, as data. It imports, calls and evaluates nothing: where Python
// would make an object, it records the class's name and the arguments.
package pickle

// A Value is one of this package's types. Containers and objects can be shared, and can contain themselves.
type Value interface {
	// Type names the value's type as Python would: "int", "argparse.Namespace".
	Type() string
}

type (
	// An Int is an integer that fits in 64 bits.
	Int int64
	// A Bool is True or False.
	Bool bool
	// A Float is a floating-point number.
	Float float64
	// A String is text, which may not be valid UTF-8.
	String string
	// An Opaque is the type of a value whose content is dropped: bytes, or a larger integer.
	Opaque string
	// A Global is the dotted name of a class, a function or a constant, such as "torch.float32".
	Global string
)

// None is Python's None.
const None Opaque = "None"

// A Kind is the type of a container.
type Kind string

// The kinds.
const (
	Tuple Kind = "tuple"
	List  Kind = "list"
	Set   Kind = "set"
	Dict  Kind = "dict" // an OrderedDict or a defaultdict too
)

// A Container holds values. Those of a Dict are its keys and their values in turn.
type Container struct {
	Kind  Kind
	Items []Value
}

// An Object stands for the result of a call, which has not been made.
type Object struct {
	Class Global // what would be called; "object" if that has no name
	Args  []Value
	State Value // nil if it has none
}

// A Persistent refers to something outside the pickle.
type Persistent struct{ ID Value }

// Type is that of [Value].
func (Int) Type() string { return "int" }

// Type is that of [Value].
func (Bool) Type() string { return "bool" }

// Type is that of [Value].
func (Float) Type() string { return "float" }

// Type is that of [Value].
func (String) Type() string { return "str" }

// Type is that of [Value].
func (o Opaque) Type() string { return string(o) }

// Type is the name itself.
func (g Global) Type() string { return string(g) }

// Type is that of [Value].
func (c *Container) Type() string { return string(c.Kind) }

// Type is the name of what would be called.
func (o *Object) Type() string { return string(o.Class) }

// Type is that of [Value].
func (Persistent) Type() string { return "persistent id" }

// Items returns those of v, if it is a container of that kind.
func Items(v Value, kind Kind) (items []Value, ok bool) {
	if c, ok := v.(*Container); ok && c.Kind == kind {
		return c.Items, true
	}
	return nil, false
}

// maxAttributes keeps a lookup quick, however many objects share one large state.
const maxAttributes = 64

// Attribute returns one of the first few attributes of v, if that is an object that has it, or else nil.
func Attribute(v Value, name string) Value {
	o, ok := v.(*Object)
	if !ok {
		return nil
	}
	state, _ := Items(o.State, Dict)
	for i := 0; i < min(len(state), 2*maxAttributes); i += 2 {
		if key, ok := state[i].(String); ok && string(key) == name {
			return state[i+1]
		}
	}
	return nil
}
