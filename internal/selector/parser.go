package selector

// A parser has one method for each level of precedence, loosest first.
type parser struct {
	lexer
	depth int // of the parentheses and prefix operators that are open
	likes int
}

func parse(text string) (*node, *fault) {
	var p parser
	p.start(text)
	root := p.or()
	if p.token.class != classEnd {
		p.expected("an operator or the end")
	}
	p.require(root, typeBool, "a selector")
	return root, p.fault
}

func (p *parser) sees(symbol string) bool {
	return p.token.class == classSymbol && p.token.text == symbol
}

func (p *parser) accept(symbol string) bool {
	if !p.sees(symbol) {
		return false
	}
	p.advance()
	return true
}

func (p *parser) expect(symbol string) {
	if !p.accept(symbol) {
		p.expected(`"` + symbol + `"`)
	}
}

func (p *parser) expected(what string) {
	p.fail(p.token.offset, "expected %s, found %v", what, p.token)
}

func (p *parser) tooDeep(offset int) {
	p.fail(offset, "the nesting is deeper than the limit of %d", MaxDepth)
}

// nested bounds the parser's recursion, as build does the evaluator's.
func (p *parser) nested(level func() *node) *node {
	if p.depth++; p.depth > MaxDepth {
		p.tooDeep(p.token.offset)
	}
	n := level()
	p.depth--
	return n
}

func (p *parser) build(op operator, offset int, operands ...*node) *node {
	n := &node{op: op, operands: operands, offset: offset}
	for _, operand := range operands {
		n.height = max(n.height, operand.height+1)
	}
	if n.height > MaxDepth {
		p.tooDeep(p.token.offset)
	}
	return n
}

func (p *parser) or() *node  { return p.run(opOr, "OR", p.and) }
func (p *parser) and() *node { return p.run(opAnd, "AND", p.not) }

func (p *parser) run(op operator, keyword string, level func() *node) *node {
	operands := []*node{level()}
	for p.accept(keyword) {
		operands = append(operands, level())
	}
	if len(operands) == 1 {
		return operands[0]
	}
	for _, operand := range operands {
		p.require(operand, typeBool, keyword)
	}
	return p.build(op, operands[0].offset, operands...)
}

func (p *parser) not() *node {
	if p.sees("NOT") {
		return p.negation(p.not)
	}
	return p.equality()
}

func (p *parser) negation(level func() *node) *node {
	offset := p.advance().offset
	operand := p.nested(level)
	p.require(operand, typeBool, "NOT")
	return p.build(opNot, offset, operand)
}

func (p *parser) equality() *node {
	left := p.relation()
	for {
		switch {
		case p.accept("="):
			left = p.equation(opEqual, left)
		case p.accept("<>"):
			left = p.equation(opNotEqual, left)
		case p.accept("IS"):
			left = p.build(opIsNull, left.offset, left)
			left.negated = p.accept("NOT")
			p.expect("NULL")
		default:
			return left
		}
	}
}

func (p *parser) equation(op operator, left *node) *node {
	right := p.relation()
	p.requireComparable(left, right)
	return p.build(op, left.offset, left, right)
}

var (
	orderings = map[string]operator{"<": opLess, "<=": opLessOrEqual, ">": opGreater, ">=": opGreaterOrEqual}
	additions = map[string]operator{"+": opAdd, "-": opSubtract}
	products  = map[string]operator{"*": opMultiply, "/": opDivide, "%": opRemainder}
)

func (p *parser) relation() *node {
	left := p.numeric(orderings, p.sum)
	negated := p.accept("NOT")
	switch {
	case p.accept("BETWEEN"):
		left = p.between(left)
	case p.accept("IN"):
		left = p.in(left)
	case p.accept("LIKE"):
		left = p.like(left)
	case negated:
		p.expected("BETWEEN, IN or LIKE")
	default:
		return left
	}
	left.negated = negated
	return left
}

func (p *parser) between(subject *node) *node {
	low := p.sum()
	p.expect("AND")
	n := p.build(opBetween, subject.offset, subject, low, p.sum())
	for _, operand := range n.operands {
		p.require(operand, typeNumber, "BETWEEN")
	}
	return n
}

func (p *parser) in(subject *node) *node {
	p.require(subject, typeString, "IN")
	n := p.build(opIn, subject.offset, subject)
	n.set = map[string]struct{}{}
	p.expect("(")
	for more := true; more; more = p.accept(",") {
		n.set[p.stringLiteral().text] = struct{}{}
	}
	p.expect(")")
	return n
}

func (p *parser) like(subject *node) *node {
	p.require(subject, typeString, "LIKE")
	n := p.build(opLike, subject.offset, subject)
	literal, escape := p.stringLiteral(), noEscape
	text := []rune(literal.text)
	if p.likes++; p.likes > MaxLikes {
		p.fail(literal.offset, "there are more LIKEs than the limit of %d", MaxLikes)
	}
	if len(text) > MaxPattern {
		p.fail(literal.offset, "a LIKE pattern of %d characters is past the limit of %d", len(text), MaxPattern)
		return n
	}
	if p.accept("ESCAPE") {
		literal = p.stringLiteral()
		if characters := []rune(literal.text); len(characters) == 1 {
			escape = characters[0]
		} else {
			p.fail(literal.offset, "ESCAPE needs one character, not %d", len(characters))
		}
	}
	n.pattern = compilePattern(text, escape)
	return n
}

func (p *parser) stringLiteral() token {
	if p.token.class != classString {
		p.expected("a string in single quotes")
	}
	return p.advance()
}

func (p *parser) sum() *node     { return p.numeric(additions, p.product) }
func (p *parser) product() *node { return p.numeric(products, p.unary) }

// numeric parses a level of left-associative operators that take numbers.
func (p *parser) numeric(operators map[string]operator, level func() *node) *node {
	left := level()
	for {
		op, ok := operators[p.token.text]
		if !ok || p.token.class != classSymbol {
			return left
		}
		symbol := p.advance().text
		right := level()
		p.require(left, typeNumber, symbol)
		p.require(right, typeNumber, symbol)
		left = p.build(op, left.offset, left, right)
	}
}

func (p *parser) unary() *node {
	if p.sees("NOT") { // as in a = NOT b
		return p.negation(p.unary)
	}
	if !p.sees("+") && !p.sees("-") {
		return p.primary()
	}
	sign := p.advance()
	if p.token.class == classNumber {
		return p.number(sign.offset, sign.text == "-")
	}
	operand := p.nested(p.unary)
	p.require(operand, typeNumber, sign.text)
	// A product with 1 or -1 keeps the operand's type, and negates as Java does.
	factor := &node{literal: Int(1)}
	if sign.text == "-" {
		factor.literal = Int(-1)
	}
	return p.build(opMultiply, sign.offset, factor, operand)
}

func (p *parser) number(offset int, negative bool) *node {
	value, err := parseNumber(p.token.text, negative)
	if err != nil {
		p.fail(offset, "the number %v %v", p.token, err)
	}
	p.advance()
	return &node{literal: value, offset: offset}
}

func (p *parser) primary() *node {
	n := &node{offset: p.token.offset}
	switch {
	case p.token.class == classNumber:
		return p.number(n.offset, false)
	case p.token.class == className:
		n.op, n.name = opField, p.advance().text
	case p.token.class == classString:
		n.literal = Text([]byte(p.advance().text))
	case p.sees("TRUE") || p.sees("FALSE"):
		n.literal = Bool(p.advance().text == "TRUE")
	case p.sees("NULL"):
		p.fail(n.offset, "NULL is not a value; use IS NULL or IS NOT NULL")
	case p.accept("("):
		n = p.nested(p.or)
		p.expect(")")
	default:
		p.expected("a name or a value")
	}
	return n
}
