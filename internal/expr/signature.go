package expr

import (
	"slices"
	"strings"

	"github.com/headwater/headwater/internal/batch"
)

// A signature lists parameters, separated by commas. "[P]" may be left out, and "P..." stands for
// one or more; "P Q..." repeats the pair. A parameter is one of these words or the name of a type,
// where BIGINT takes any integer and DOUBLE any number. All parameters with the same word share a
// type, and a result with that word has it too.
const (
	anyInteger    = "INTEGER"
	anyType       = "T"
	anyComparable = "COMPARABLE" // As T, but a string literal takes the type of the others.
)

// parameters returns the word for each of n arguments and for the result, if n will do.
func (d *definition) parameters(n int) (words []string, result string, ok bool) {
	list, result, _ := strings.Cut(d.signature, "-> ")
	items := strings.FieldsFunc(list, func(r rune) bool { return r == ',' })
	for i, item := range items {
		item = strings.TrimSpace(item)
		group, repeats := strings.CutSuffix(item, "...")
		switch {
		case repeats:
			words = append(words, strings.Fields(group)...)
			for after := len(items) - i - 1; len(words)+after < n; {
				words = append(words, strings.Fields(group)...)
			}
		case item[0] != '[' || len(words) < n:
			words = append(words, strings.Trim(item, "[]"))
		}
	}
	return words, result, len(words) == n
}

// match returns the type that each word of the signature has for these arguments, if they fit.
func match(words []string, args []*Expr) (map[string]batch.Type, bool) {
	types := map[string]batch.Type{}
	var texts []*Expr
	for i, word := range words {
		t := args[i].Type
		if word == anyComparable && isTextLiteral(args[i]) {
			texts = append(texts, args[i])
			continue
		}
		common, ok := Common(types[word], t)
		if !ok || !accepts(word, t.Kind) {
			return nil, false
		}
		types[word] = common
	}
	for _, text := range texts {
		common, ok := Common(types[anyComparable], literalTypeBeside(text, types[anyComparable]))
		if !ok {
			return nil, false
		}
		types[anyComparable] = common
	}
	for word, t := range types {
		if named, ok := namedType(word); ok && (t.Kind == batch.Null || named.Kind != batch.Timestamp) {
			types[word] = named
		} else if word == anyInteger && t.Kind == batch.Null {
			types[word] = batch.Of(batch.Int)
		}
	}
	return types, true
}

func accepts(word string, k batch.Kind) bool {
	switch word {
	case anyType, anyComparable:
		return true
	case anyInteger, "BIGINT":
		return k == batch.Null || k.IsInteger()
	case "DOUBLE":
		return k == batch.Null || k.IsNumber()
	default:
		return k == batch.Null || k.String() == word
	}
}

func namedType(word string) (batch.Type, bool) {
	for k := batch.Bool; k.Valid(); k++ {
		if k.String() == word {
			return batch.Of(k), true
		}
	}
	return batch.Type{}, false
}

func isTextLiteral(e *Expr) bool {
	return e.Op == OpLiteral && e.Type.Kind == batch.String && !e.Value.Null
}

// literalTypeBeside returns the type of a string literal that is compared with a value of type
// other. It is wide enough to lose none of the literal's digits.
func literalTypeBeside(text *Expr, other batch.Type) batch.Type {
	switch {
	case other.Kind == batch.Timestamp:
		return batch.Type{Kind: batch.Timestamp, Precision: 6}
	case other.Kind.IsInteger() && !strings.ContainsAny(text.Value.Text, ".eE"):
		return batch.Of(batch.BigInt)
	case other.Kind.IsNumber():
		return batch.Of(batch.Double)
	case other.Kind == batch.Bool:
		return other
	default:
		return text.Type
	}
}

// Common returns the type that can hold values of both a and b, if there is one.
func Common(a, b batch.Type) (batch.Type, bool) {
	switch {
	case a.Kind == batch.Null:
		return b, true
	case b.Kind == batch.Null:
		return a, true
	case a.Kind == b.Kind:
		return batch.Type{Kind: a.Kind, Precision: max(a.Precision, b.Precision), Form: commonForm(a.Form, b.Form)}, true
	case a.Kind.IsNumber() && b.Kind.IsNumber():
		return batch.Of(max(a.Kind, b.Kind)), true
	default:
		return batch.Type{}, false
	}
}

// commonForm relies on JSON being text, and text being bytes.
func commonForm(a, b batch.Form) batch.Form {
	switch {
	case a == b:
		return a
	case a == batch.Binary || b == batch.Binary:
		return batch.Binary
	default:
		return batch.Text
	}
}

// usage returns the forms of a function, for a hint.
func usage(name string, forms []*definition) string {
	var lines []string
	for _, d := range forms {
		list, _, _ := strings.Cut(d.signature, "->")
		lines = append(lines, "("+strings.TrimSpace(list)+")")
	}
	text := name + " takes " + strings.Join(slices.Compact(lines), " or ")
	if words, _, _ := forms[0].parameters(2); slices.Contains(words, anyType) || slices.Contains(words, anyComparable) {
		return text + "; values that are compared or chosen among need one type, which CAST can give them"
	}
	return text + "; CAST changes a value's type"
}
