package pickle

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"strings"
)

// ErrTooLarge matches the error of a pickle whose values need more memory than they were allowed.
var ErrTooLarge = errors.New("its values take more memory than the limit")

// What a value and a reference to it take at most, with the slack of a growing slice.
const (
	valueBytes     = 64
	referenceBytes = 32
	maxGlobalBytes = 1000
)

// A machine is the stack machine that a pickle is a program for. The first error sticks.
type machine struct {
	input string // what is left. Strings are parts of it, and so take no memory of their own
	stack []Value
	marks []int
	memo  []Value
	room  int64
	err   error
}

// Parse returns the value of a pickle. It takes time in proportion to the pickle's length, and about maxBytes of memory at most.
func Parse(pickle string, maxBytes int64) (Value, error) {
	m := &machine{input: pickle, room: maxBytes}
	for {
		at := len(pickle) - len(m.input)
		op := opcode(m.number(1))
		var result Value
		if op == opStop {
			result = m.pop()
		} else if m.err == nil {
			m.step(op)
		}
		if m.err != nil {
			return nil, fmt.Errorf("at byte %d of the pickle: %w", at, m.err)
		}
		if op == opStop {
			return result, nil
		}
	}
}

type opcode byte

// The opcodes, by their names in Python's pickletools.
const (
	opProto, opFrame, opStop                         opcode = 0x80, 0x95, '.'
	opMark, opPop, opPopMark                         opcode = '(', '0', '1'
	opBinPut, opLongBinPut, opMemoize                opcode = 'q', 'r', 0x94
	opBinGet, opLongBinGet                           opcode = 'h', 'j'
	opNone, opNewTrue, opNewFalse, opBinFloat        opcode = 'N', 0x88, 0x89, 'G'
	opBinInt, opBinInt1, opBinInt2, opLong1, opLong4 opcode = 'J', 'K', 'M', 0x8a, 0x8b
	opShortBinUnicode, opBinUnicode, opBinUnicode8   opcode = 0x8c, 'X', 0x8d
	opShortBinString, opBinString                    opcode = 'U', 'T'
	opShortBinBytes, opBinBytes, opBinBytes8         opcode = 'C', 'B', 0x8e
	opByteArray8                                     opcode = 0x96
	opEmptyTuple, opTuple                            opcode = ')', 't'
	opTuple1, opTuple2, opTuple3                     opcode = 0x85, 0x86, 0x87
	opEmptyList, opAppend, opAppends                 opcode = ']', 'a', 'e'
	opEmptyDict, opSetItem, opSetItems               opcode = '}', 's', 'u'
	opEmptySet, opAddItems, opFrozenSet              opcode = 0x8f, 0x90, 0x91
	opGlobal, opStackGlobal, opBinPersID             opcode = 'c', 0x93, 'Q'
	opReduce, opNewObj, opNewObjEx, opBuild          opcode = 'R', 0x81, 0x92, 'b'
)

// operandBytes is the length of the number that follows an opcode.
var operandBytes = [256]uint64{
	opProto: 1, opFrame: 8, opBinPut: 1, opLongBinPut: 4, opBinGet: 1, opLongBinGet: 4,
	opBinInt: 4, opBinInt1: 1, opBinInt2: 2, opLong1: 1, opLong4: 4,
	opShortBinUnicode: 1, opBinUnicode: 4, opBinUnicode8: 8, opShortBinString: 1, opBinString: 4,
	opShortBinBytes: 1, opBinBytes: 4, opBinBytes8: 8, opByteArray8: 8,
}

func (m *machine) step(op opcode) {
	switch n := m.number(operandBytes[op]); op {
	case opProto:
		if n > 5 {
			m.fail("it has protocol %d, and the newest known is 5", n)
		}
	case opFrame:
	case opMark:
		m.marks = append(m.marks, len(m.stack))
		m.growStack(len(m.marks), cap(m.marks))
	case opPop:
		m.pop()
	case opPopMark:
		m.popToMark()
	case opBinPut, opLongBinPut:
		m.put(n)
	case opMemoize:
		m.put(uint64(len(m.memo)))
	case opBinGet, opLongBinGet:
		if n >= uint64(len(m.memo)) || m.memo[n] == nil {
			m.fail("it refers to value %d, which it has not defined", n)
			return
		}
		m.push(m.memo[n], 0)

	case opNone:
		m.push(None, 0)
	case opNewTrue, opNewFalse:
		m.push(Bool(op == opNewTrue), 0)
	case opBinFloat:
		m.push(Float(math.Float64frombits(bits.ReverseBytes64(m.number(8)))), 8)
	case opBinInt, opBinInt1, opBinInt2:
		m.push(Int(int32(n)), 8)
	case opLong1, opLong4:
		m.push(m.long(n), 8)
	case opShortBinUnicode, opBinUnicode, opBinUnicode8, opShortBinString, opBinString:
		m.push(String(m.take(n)), 16)
	case opShortBinBytes, opBinBytes, opBinBytes8, opByteArray8:
		m.take(n)
		m.push(Opaque("bytes"), 0)

	case opEmptyTuple:
		m.pushContainer(Tuple, nil)
	case opTuple1, opTuple2, opTuple3:
		m.pushContainer(Tuple, m.popSome(int(op-opTuple1)+1))
	case opTuple:
		m.pushContainer(Tuple, m.popToMark())
	case opEmptyList:
		m.pushContainer(List, nil)
	case opAppend:
		m.extend(List, m.popSome(1))
	case opAppends:
		m.extend(List, m.popToMark())
	case opEmptyDict:
		m.pushContainer(Dict, nil)
	case opSetItem:
		m.extend(Dict, m.popSome(2))
	case opSetItems:
		m.extend(Dict, m.popToMark())
	case opEmptySet:
		m.pushContainer(Set, nil)
	case opAddItems:
		m.extend(Set, m.popToMark())
	case opFrozenSet:
		m.pushContainer(Set, m.popToMark())

	case opGlobal:
		m.pushGlobal(String(m.line()), String(m.line()))
	case opStackGlobal:
		name := m.pop()
		m.pushGlobal(m.pop(), name)
	case opBinPersID:
		m.push(Persistent{m.pop()}, 16)
	case opNewObjEx:
		m.pop() // the keyword arguments
		m.pushCall()
	case opReduce, opNewObj:
		m.pushCall()
	case opBuild:
		state := m.pop()
		if o, ok := m.top().(*Object); ok { // the attributes of an OrderedDict are dropped
			o.State = state
		}
	default:
		m.fail("the opcode %#02x is not among those that Python writes for data, in protocols 2 to 5", byte(op))
	}
}

func (m *machine) fail(message string, args ...any) {
	if m.err == nil {
		m.err = fmt.Errorf(message, args...)
	}
}

func (m *machine) charge(bytes int) {
	if m.room -= int64(bytes); m.room < 0 {
		m.fail("%w", ErrTooLarge)
	}
}

// growStack charges for a stack that is full, and so is about to be copied.
func (m *machine) growStack(length, capacity int) {
	if length == capacity {
		m.charge(capacity * referenceBytes / 2)
	}
}

func (m *machine) take(n uint64) (taken string) {
	if n > uint64(len(m.input)) {
		m.fail("it ends too early")
		return ""
	}
	taken, m.input = m.input[:n], m.input[n:]
	return taken
}

// number takes a little-endian one, of at most 8 bytes.
func (m *machine) number(bytes uint64) (n uint64) {
	for i, b := range []byte(m.take(bytes)) {
		n |= uint64(b) << (8 * i)
	}
	return n
}

func (m *machine) long(bytes uint64) Value {
	if bytes > 8 {
		m.take(bytes)
		return Opaque("int")
	}
	unused := 64 - 8*bytes
	return Int(int64(m.number(bytes)<<unused) >> unused)
}

func (m *machine) line() string {
	line, _, _ := strings.Cut(m.input, "\n")
	m.take(uint64(len(line)) + 1)
	return line
}

// push takes the memory that v needs of its own.
func (m *machine) push(v Value, bytes int) {
	m.stack = append(m.stack, v)
	m.charge(bytes)
	m.growStack(len(m.stack), cap(m.stack))
}

// popSome returns values that last until the next push.
func (m *machine) popSome(n int) (popped []Value) {
	floor := 0
	if len(m.marks) > 0 {
		floor = m.marks[len(m.marks)-1]
	}
	if len(m.stack)-n < floor {
		m.fail("it takes a value that it has not given")
		return slices.Repeat([]Value{None}, n)
	}
	m.stack, popped = m.stack[:len(m.stack)-n], m.stack[len(m.stack)-n:]
	return popped
}

func (m *machine) pop() Value { return m.popSome(1)[0] }

func (m *machine) top() Value {
	v := m.pop()
	m.stack = append(m.stack, v)
	return v
}

func (m *machine) popToMark() []Value {
	if len(m.marks) == 0 {
		m.fail("it ends a sequence that it has not begun")
		return nil
	}
	popped := m.popSome(len(m.stack) - m.marks[len(m.marks)-1])
	m.marks = m.marks[:len(m.marks)-1]
	return popped
}

// put defines a shared value. Python numbers them in order, so a gap is charged for like the values that it lacks.
func (m *machine) put(n uint64) {
	if added := int64(n) + 1 - int64(len(m.memo)); added > 0 {
		if m.charge(int(added) * referenceBytes); m.err != nil {
			return
		}
		m.memo = append(m.memo, make([]Value, added)...)
	}
	m.memo[n] = m.top()
}

func (m *machine) pushContainer(kind Kind, items []Value) {
	m.push(&Container{kind, slices.Clone(items)}, valueBytes+len(items)*referenceBytes/2)
}

// extend drops the items of a class that only behaves like a container.
func (m *machine) extend(kind Kind, items []Value) {
	switch c := m.top().(type) {
	case *Object:
	case *Container:
		if c.Kind != kind || kind == Dict && len(items)%2 != 0 {
			m.fail("it adds %d items of a %s to a %s", len(items), kind, c.Kind)
		} else if m.charge(len(items) * referenceBytes); m.err == nil {
			c.Items = append(c.Items, items...)
		}
	default:
		m.fail("it adds items to a value that has none")
	}
}

func (m *machine) pushGlobal(module, name Value) {
	moduleText, ok := module.(String)
	nameText, alsoOK := name.(String)
	if !ok || !alsoOK || len(moduleText)+len(nameText) > maxGlobalBytes {
		m.fail("the name of a class is not text of at most %d bytes", maxGlobalBytes)
		return
	}
	global := Global(moduleText + "." + nameText)
	m.push(global, 32+len(global))
}

func (m *machine) pushCall() {
	args, ok := Items(m.pop(), Tuple)
	class, named := m.pop().(Global)
	switch {
	case !ok:
		m.fail("the arguments of a call are not a tuple")
	case class == "collections.OrderedDict" && len(args) == 0, class == "collections.defaultdict" && len(args) < 2:
		m.pushContainer(Dict, nil)
	case named:
		m.push(&Object{Class: class, Args: args}, valueBytes)
	default:
		m.push(&Object{Class: "object", Args: args}, valueBytes)
	}
}
