package selector

// A staticType is what can be known of an expression without a message.
type staticType string

const (
	typeAny    staticType = ""
	typeBool   staticType = "a condition"
	typeNumber staticType = "a number"
	typeString staticType = "a string"
)

func (n *node) staticType() staticType {
	switch {
	case n.op == opField:
		return typeAny
	case n.op > opRemainder || n.literal.kind == kindBool:
		return typeBool
	case n.literal.kind == kindText:
		return typeString
	}
	return typeNumber
}

// require refuses an operand that no message could give the right type.
func (p *parser) require(operand *node, want staticType, user string) {
	if got := operand.staticType(); got != typeAny && got != want {
		p.fail(operand.offset, "%s needs %s, not %s", user, want, got)
	}
}

// requireComparable refuses the likes of TRUE = 0, which read as a keyword used
// for a name. A string and a number may be compared; the result is false.
func (p *parser) requireComparable(left, right *node) {
	a, b := left.staticType(), right.staticType()
	if a != typeAny && b != typeAny && (a == typeBool) != (b == typeBool) {
		p.fail(right.offset, "%s cannot be compared with %s", a, b)
	}
}
