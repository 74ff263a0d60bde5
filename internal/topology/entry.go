package topology

import (
	"slices"

	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/option"
)

// ParseEntry reads a node's file: one entry of a topology's sites, whose keys beside "sources" the
// caller names and interprets. A key in lists gives an option for each of its values. Every error is
// a *diag.Error.
func ParseEntry(src *diag.Source, singles, lists []string) (option.List, []Instance, error) {
	const what, hint = "the node's file", "write one key on each line, as in name: lyon"
	root, err := decode(src, what, hint)
	if err != nil {
		return nil, nil, err
	}
	if len(root.items) == 1 && root.items[0].kind == mapping { // Pasted from a topology, with its dash.
		root = root.items[0]
	}
	if i := slices.IndexFunc(root.entries, func(e entry) bool { return e.key.text == "sites" }); i >= 0 {
		return nil, nil, diag.Errorf(root.entries[i].key.pos, "this is a topology, and a node takes only its own site").
			WithHint("keep one entry of sites, without the key sites")
	}
	fields, err := record{what, hint, nil, slices.Concat(singles, lists, []string{"sources"})}.read(root)
	if err != nil {
		return nil, nil, err
	}
	var options option.List
	for _, e := range root.entries {
		key, values := e.key.text, []*node{e.value}
		if key == "sources" {
			continue
		}
		if e.value.kind == list && slices.Contains(lists, key) {
			values = e.value.items
		}
		for _, value := range values {
			if value.isNull() {
				return nil, nil, diag.Errorf(value.pos, "%s has no value", key).WithHint("give it one, or remove the key")
			}
			text, err := value.asText(key, "put the value in quotes if it holds a bracket")
			if err != nil {
				return nil, nil, err
			}
			options = append(options, option.Option{Key: key, Value: text, KeyPos: e.key.pos, ValuePos: value.pos})
		}
	}
	sources, err := readSources(fields["sources"])
	return options, sources, err
}
