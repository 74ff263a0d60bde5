package expr

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf8"
)

func likeOperators() []definition {
	return []definition{{
		names: "LIKE", signature: "STRING, STRING, [STRING] -> BOOLEAN",
		run: like, check: checkLike, fails: unlessLiteral(1, 3),
	}}
}

// likePattern is a pattern cut at each %. The first piece must match at the start of a text and
// the last at its end. Those between take their earliest places, which never needs undoing, so
// the time is at worst the text's length times that of one piece.
type likePattern []likePiece

// likePiece is a run of literal texts and underscores.
type likePiece []likeStep

// likeStep skips some characters and then expects a text.
type likeStep struct {
	skip int
	text []byte
}

// parseLike follows Flink where there is no ESCAPE: a backslash escapes an underscore, and nothing else.
func parseLike(pattern, escape string, hasEscape bool) (likePattern, error) {
	if hasEscape && utf8.RuneCountInString(escape) != 1 {
		return nil, errorf("the ESCAPE of LIKE is not one character").WithHint("write, say, ESCAPE '!'")
	}
	p := likePattern{{{}}}
	for escaped := false; pattern != "" || escaped; {
		_, size := utf8.DecodeRuneInString(pattern)
		char := pattern[:size]
		pattern = pattern[size:]
		piece := &p[len(p)-1]
		step := &(*piece)[len(*piece)-1]
		switch {
		case escaped && char != "%" && char != "_" && char != escape:
			return nil, errorf("a LIKE pattern has an escape that is not followed by %%, _ or itself").
				WithHint("write the escape character twice to match it")
		case !escaped && char == escape, !hasEscape && char == `\` && strings.HasPrefix(pattern, "_"):
			escaped = true
		case escaped || char != "%" && char != "_":
			step.text, escaped = append(step.text, char...), false
		case char == "%":
			p = append(p, likePiece{{}})
		case len(step.text) == 0:
			step.skip++
		default:
			*piece = append(*piece, likeStep{skip: 1})
		}
	}
	return p, nil
}

// matchAll has direct loops for a prefix, a suffix and a text that is contained.
func (p likePattern) matchAll(out []int64, v vector) {
	plain := !slices.ContainsFunc(p, func(piece likePiece) bool { return len(piece) > 1 || piece[0].skip > 0 })
	first, last := p[0][0].text, p[len(p)-1][0].text
	switch {
	case plain && len(p) == 2 && len(last) == 0:
		for i := range out {
			out[i] = bit(bytes.HasPrefix(v.text(i), first))
		}
	case plain && len(p) == 2 && len(first) == 0:
		for i := range out {
			out[i] = bit(bytes.HasSuffix(v.text(i), last))
		}
	case plain && len(p) == 3 && len(first)+len(last) == 0:
		for i := range out {
			out[i] = bit(bytes.Contains(v.text(i), p[1][0].text))
		}
	default:
		for i := range out {
			out[i] = bit(p.matches(v.text(i)))
		}
	}
}

func (p likePattern) matches(text []byte) bool {
	text, ok := p[0].cutPrefix(text)
	if !ok || len(p) == 1 {
		return ok && len(text) == 0
	}
	if text, ok = p[len(p)-1].cutSuffix(text); !ok {
		return false
	}
	for _, piece := range p[1 : len(p)-1] {
		if text, ok = piece.cutThrough(text); !ok {
			return false
		}
	}
	return true
}

func (p likePiece) cutPrefix(text []byte) (rest []byte, ok bool) {
	for _, step := range p {
		for range step.skip {
			if len(text) == 0 {
				return nil, false
			}
			_, size := utf8.DecodeRune(text)
			text = text[size:]
		}
		if text, ok = bytes.CutPrefix(text, step.text); !ok {
			return nil, false
		}
	}
	return text, true
}

func (p likePiece) cutSuffix(text []byte) (rest []byte, ok bool) {
	for i := len(p) - 1; i >= 0; i-- {
		if text, ok = bytes.CutSuffix(text, p[i].text); !ok {
			return nil, false
		}
		for range p[i].skip {
			if len(text) == 0 {
				return nil, false
			}
			_, size := utf8.DecodeLastRune(text)
			text = text[:len(text)-size]
		}
	}
	return text, true
}

// cutThrough returns what follows the piece's earliest match.
func (p likePiece) cutThrough(text []byte) (rest []byte, ok bool) {
	if text, ok = (likePiece{{skip: p[0].skip}}).cutPrefix(text); !ok {
		return nil, false
	}
	for anchor := p[0].text; ; {
		at := bytes.Index(text, anchor)
		if at < 0 {
			return nil, false
		}
		if rest, ok = p[1:].cutPrefix(text[at+len(anchor):]); ok {
			return rest, true
		}
		text = text[at+1:] // A piece with a second step has a text in its first.
	}
}

func checkLike(args []*Expr) error {
	if len(args) < 3 || !isTextLiteral(args[2]) {
		return nil
	}
	_, err := parseLike(args[1].Value.Text, args[2].Value.Text, true)
	return err
}

type likeState struct {
	pattern memo[likePattern]
	escape  string
}

func like(n *node) {
	if n.args[1].constant && n.args[len(n.args)-1].constant {
		if pattern, err := currentPattern(n); err == nil {
			pattern.matchAll(resize(&n.out.Ints, n.batch.Len), n.in[0])
			n.applyNulls()
			return
		}
	}
	fill(n, &n.out.Ints, func(n *node) int64 {
		pattern, err := currentPattern(n)
		if err != nil {
			return n.fail(err.Error())
		}
		return bit(pattern.matches(n.text(0)))
	})
}

func currentPattern(n *node) (likePattern, error) {
	state, hasEscape := stateOf[likeState](n), len(n.in) == 3
	if hasEscape && string(n.text(2)) != state.escape {
		*state = likeState{escape: string(n.text(2))}
	}
	return state.pattern.get(n.text(1), func(text string) (likePattern, error) {
		return parseLike(text, state.escape, hasEscape)
	})
}
