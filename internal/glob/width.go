package glob

// width is the most places in p that one character of a topic can be tried
// against, apart from those before the first star. Each star is one. So is
// every place after it that could match what the star's first place does, since
// another attempt may begin there while an earlier one goes on.
func (p Pattern) width() (width int) {
	var first Class
	place := func(c Class) {
		if first == nil {
			first = c
		}
		if width > 0 && first.meets(c) {
			width++
		}
	}
	for _, t := range p {
		switch t.Kind {
		case Star:
			width, first = width+1, nil
		case One:
			place(t.Class)
		case Literal:
			for _, char := range t.Text {
				place(Class{{char, char}})
			}
		}
	}
	return width
}

// meets reports whether some character is in both classes.
func (c Class) meets(other Class) bool {
	for len(c) > 0 && len(other) > 0 {
		switch {
		case c[0].High < other[0].Low:
			c = c[1:]
		case other[0].High < c[0].Low:
			other = other[1:]
		default:
			return true
		}
	}
	return false
}
