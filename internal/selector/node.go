package selector

type operator uint8

const (
	opLiteral operator = iota
	opField

	opAdd
	opSubtract
	opMultiply
	opDivide
	opRemainder

	// The rest are conditions.
	opEqual
	opNotEqual
	opLess
	opLessOrEqual
	opGreater
	opGreaterOrEqual
	opBetween
	opIn
	opLike
	opIsNull
	opNot
	opAnd
	opOr
)

// A node is an expression. None changes once Compile has returned.
type node struct {
	op       operator
	negated  bool // NOT BETWEEN, NOT IN, NOT LIKE, IS NOT NULL
	operands []*node

	literal Value
	name    string
	set     map[string]struct{}
	pattern *pattern

	offset, height int // for the parser
}

func (n *node) value(fields Fields) Value {
	switch {
	case n.op == opLiteral:
		return n.literal
	case n.op == opField:
		return fields.Field(n.name)
	case n.op <= opRemainder:
		return calculate(n.op, n.operands[0].value(fields), n.operands[1].value(fields))
	}
	if t := n.test(fields); t != unknown {
		return Bool(t == yes)
	}
	return Value{}
}

func (n *node) test(fields Fields) truth {
	switch n.op {
	case opLiteral, opField:
		return compare(opEqual, n.value(fields), Bool(true))
	case opNot:
		return yes - n.operands[0].test(fields)
	case opAnd:
		result := yes
		for i := 0; i < len(n.operands) && result != no; i++ {
			result = min(result, n.operands[i].test(fields))
		}
		return result
	case opOr:
		result := no
		for i := 0; i < len(n.operands) && result != yes; i++ {
			result = max(result, n.operands[i].test(fields))
		}
		return result
	}
	subject := n.operands[0].value(fields)
	switch n.op {
	case opIsNull:
		return truthOf((subject.kind == kindNull) != n.negated)
	case opIn, opLike:
		return n.testText(subject)
	case opBetween:
		low, high := n.operands[1].value(fields), n.operands[2].value(fields)
		if n.negated {
			return max(compare(opLess, subject, low), compare(opGreater, subject, high))
		}
		return min(compare(opGreaterOrEqual, subject, low), compare(opLessOrEqual, subject, high))
	}
	return compare(n.op, subject, n.operands[1].value(fields))
}

func (n *node) testText(subject Value) truth {
	switch {
	case subject.kind == kindNull:
		return unknown
	case subject.kind != kindText:
		return no
	case n.op == opLike:
		return truthOf(n.pattern.matches(subject.text) != n.negated)
	}
	_, found := n.set[string(subject.text)]
	return truthOf(found != n.negated)
}
