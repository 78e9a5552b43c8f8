package access

import (
	"bytes"
	"strings"

	"github.com/rotamq/rota/internal/access/pattern"
)

// A topicNode is part of a radix tree that narrows down which patterns a topic
// may match. It follows a pattern as far as the literal after its first star.
type topicNode struct {
	text       string
	candidates set
	firsts     string // the first byte of each child's text
	children   []*topicNode
	level      *topicNode // goes on at the next slash
	star       *topicNode // goes on anywhere
}

func (n *topicNode) insert(p pattern.Pattern, policy int) {
	n = n.follow(p)
	n.candidates = n.candidates.with(policy)
}

func (n *topicNode) follow(p pattern.Pattern) *topicNode {
	skipping := false // to the end of a level with a variable or a +
	for i, token := range p {
		switch token.Kind {
		case pattern.Literal:
			if slash := strings.IndexByte(token.Text, '/'); !skipping {
				n = n.descend(token.Text)
			} else if slash >= 0 {
				n, skipping = grow(&n.level).descend(token.Text[slash:]), false
			}
		case pattern.Star:
			if i+1 < len(p) && p[i+1].Kind == pattern.Literal {
				return grow(&n.star).descend(p[i+1].Text)
			}
			return n
		default:
			skipping = true
		}
	}
	return n
}

func grow(n **topicNode) *topicNode {
	if *n == nil {
		*n = new(topicNode)
	}
	return *n
}

// descend returns the node that text leads to, making it if need be.
func (n *topicNode) descend(text string) *topicNode {
	if text == "" {
		return n
	}
	i := strings.IndexByte(n.firsts, text[0])
	if i < 0 {
		n.firsts, n.children = n.firsts+text[:1], append(n.children, &topicNode{text: text})
		return n.children[len(n.children)-1]
	}
	child, common := n.children[i], 1
	for common < min(len(text), len(child.text)) && text[common] == child.text[common] {
		common++
	}
	if common < len(child.text) {
		n.children[i] = &topicNode{text: text[:common], firsts: child.text[common : common+1], children: []*topicNode{child}}
		child.text = child.text[common:]
	}
	return n.children[i].descend(text[common:])
}

// A search looks for the first policy that lets a client publish to a topic.
type search struct {
	policies *policies
	client   *standing
	topic    []byte
	first    int // len(policies.list) until one is found
	tries    int
}

func (s *search) try(candidates set) {
	for policy := range candidates.shared(s.client.policies) {
		if policy >= s.first {
			return
		}
		if s.tries++; pattern.MatchTopic(s.policies.list[policy].pattern, s.topic, &s.client.values) {
			s.first = policy
		}
	}
}

func (s *search) walk(n *topicNode, rest []byte) {
	for {
		if len(n.candidates) > 0 {
			s.try(n.candidates)
		}
		if n.level != nil {
			if slash := bytes.IndexByte(rest, '/'); slash >= 0 {
				s.walk(n.level, rest[slash:])
			}
		}
		if n.star != nil {
			s.walkAnywhere(n.star, rest)
		}
		if len(rest) == 0 {
			return
		}
		i := strings.IndexByte(n.firsts, rest[0])
		if i < 0 || !bytes.HasPrefix(rest, []byte(n.children[i].text)) {
			return
		}
		n = n.children[i]
		rest = rest[len(n.text):]
	}
}

func (s *search) walkAnywhere(n *topicNode, rest []byte) {
	for i := range rest {
		if s.tries > len(s.policies.list) {
			// The topic repeats itself, and would have the same patterns tried at each repeat.
			s.try(s.policies.publishing)
			s.client = &noStanding
			return
		}
		if strings.IndexByte(n.firsts, rest[i]) >= 0 {
			s.walk(n, rest[i:])
		}
	}
}

// noStanding ends a search, since it leaves no policy to try.
var noStanding standing
