package topology

import (
	"maps"
	"slices"

	"github.com/headwater/headwater/internal/diag"
)

// kind is the shape of a node, in the words of an error message.
type kind string

const (
	blank   kind = "empty" // Nothing was written.
	null    kind = "null"  // Written as null or ~.
	scalar  kind = "a single value"
	list    kind = "a list"
	mapping kind = "a mapping"
)

// node is a YAML value. Aliases share their items and entries with their anchor.
type node struct {
	kind    kind
	pos     diag.Pos
	text    string
	items   []*node
	entries []entry
	values  int // How many nodes it holds with aliases written out, itself included.
}

type entry struct{ key, value *node }

// isNull also holds for the nil node, which stands for a key that was left out.
func (n *node) isNull() bool { return n == nil || n.kind == blank || n.kind == null }

func (n *node) wrongShape(what string, want kind, hint string) error {
	return diag.Errorf(n.pos, "%s must be %s, but is %s", what, want, n.kind).WithHint("%s", hint)
}

// asText returns a single value as it was written.
func (n *node) asText(what, hint string) (string, error) {
	if n.kind != scalar && n.kind != null {
		return "", n.wrongShape(what, scalar, hint)
	}
	return n.text, nil
}

// asList returns the items of a list. Null is an empty list.
func (n *node) asList(what, hint string) ([]*node, error) {
	if n.isNull() {
		return nil, nil
	}
	if n.kind != list {
		return nil, n.wrongShape(what, list, hint)
	}
	return n.items, nil
}

// asMapping returns the entries of a mapping. Null is an empty mapping.
func (n *node) asMapping(what, hint string) ([]entry, error) {
	if n.isNull() {
		return nil, nil
	}
	if n.kind != mapping {
		return nil, n.wrongShape(what, mapping, hint)
	}
	return n.entries, nil
}

// record describes a mapping with fixed keys.
type record struct {
	what               string
	hint               string
	required, optional []string
}

// read returns the values of n by key.
func (r record) read(n *node) (map[string]*node, error) {
	entries, err := n.asMapping(r.what, r.hint)
	if err != nil {
		return nil, err
	}
	known := slices.Concat(r.required, r.optional)
	fields := make(map[string]*node, len(entries))
	for _, e := range entries {
		if !slices.Contains(known, e.key.text) {
			return nil, diag.Errorf(e.key.pos, "unknown key %q in %s", e.key.text, r.what).WithHint("%s", diag.Suggest(e.key.text, "keys here", known))
		}
		fields[e.key.text] = e.value
	}
	for _, key := range r.required {
		if fields[key] == nil {
			return nil, diag.Errorf(n.pos, "%s needs the key %q", r.what, key).WithHint("%s", r.hint)
		}
	}
	return fields, nil
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
