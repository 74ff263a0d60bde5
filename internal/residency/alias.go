package residency

import (
	"cmp"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/headwater/headwater/internal/option"
	"github.com/headwater/headwater/internal/topology"
)

func valueOf(options option.List, key string) string {
	o, _ := options.Find(key)
	return o.Value
}

// decoding returns an option of a format, which a message's may have under "value.".
func decoding(options option.List, key string) string {
	return cmp.Or(valueOf(options, "value."+key), valueOf(options, key))
}

// formatOf returns a source's format, or "" if that follows from its files' names or its connector.
func formatOf(options option.List) string {
	format := strings.ToLower(decoding(options, "format"))
	if format == "" && strings.Contains(strings.ToLower(valueOf(options, "path")), ".lp") {
		return "influx"
	}
	return format
}

// byName reports whether a source's fields are named by the data itself, or by options that a rule's
// author has set. If not, any column could stand for the field that the rule means.
func byName(options, author option.List) bool {
	authors := func(keys ...string) bool {
		return !slices.ContainsFunc(keys, func(key string) bool { return decoding(options, key) != decoding(author, key) })
	}
	if !authors("csv.quote-character", "key.format", "key.fields", "key.fields-prefix") {
		return false
	}
	switch header := strings.ToLower(decoding(options, "csv.header")); formatOf(options) {
	case "", "json", "parquet", "influx":
		return header == "" || header == "true"
	case "csv":
		return header == "true" || header == "" && strings.EqualFold(valueOf(options, "connector"), "filesystem")
	case "regex":
		return authors("regex.pattern", "regex.preset")
	case "protobuf":
		return authors("protobuf.descriptor-set", "protobuf.message-class-name")
	}
	return false
}

// sameData reports whether two sources at a site may read the same files, topics or table. It goes by
// the text of their options, and takes no account of servers.
func sameData(a, b option.List, site *topology.Site) bool {
	for _, key := range []string{"path", "topic", "subject", "stream", "table-name"} {
		for _, one := range addresses(a, key, site) {
			if slices.ContainsFunc(addresses(b, key, site), func(other string) bool { return overlap(one, other) }) {
				return true
			}
		}
	}
	return false
}

func addresses(options option.List, key string, site *topology.Site) []string {
	o, _ := options.Find(key)
	value := strings.NewReplacer("${site}", site.Name, "${region}", site.Region).Replace(o.Value)
	if key != "path" || value == "" {
		return strings.FieldsFunc(value, func(r rune) bool { return r == ';' || r == ',' || r == ' ' })
	}
	if value = strings.TrimPrefix(value, "file://"); o.ValuePos.Source != nil && !filepath.IsAbs(value) && value != "-" {
		value = filepath.Join(filepath.Dir(o.ValuePos.Source.Name), value)
	}
	return []string{path.Clean(filepath.ToSlash(value))}
}

// overlap reports whether two names may stand for the same thing. Either may have wildcards, or be a folder.
func overlap(a, b string) bool {
	const wildcards = "*?[]+#>"
	if a == b || (a == "." || b == ".") && path.IsAbs(a) == path.IsAbs(b) || matchesFolder(a, b) || matchesFolder(b, a) {
		return true
	}
	if !strings.ContainsAny(a, wildcards) {
		a, b = b, a
	}
	ends := func(name string) (head, tail string) {
		if first := strings.IndexAny(name, wildcards); first >= 0 {
			return name[:first], name[strings.LastIndexAny(name, wildcards)+1:]
		}
		return name, name
	}
	headA, tailA := ends(a)
	headB, tailB := ends(b)
	wildA, wildB := headA != a, headB != b
	return wildA && (strings.HasPrefix(headB, headA) || wildB && strings.HasPrefix(headA, headB)) &&
		(strings.HasSuffix(tailB, tailA) || wildB && strings.HasSuffix(tailA, tailB))
}

// matchesFolder reports whether the first parts of a pattern match those of a name, as far as both go.
func matchesFolder(pattern, name string) bool {
	patterns, names := strings.Split(pattern, "/"), strings.Split(name, "/")
	for i := range min(len(patterns), len(names)) {
		if matches, _ := path.Match(patterns[i], names[i]); !matches {
			return false
		}
	}
	return true
}

// WritesOutside reports whether a sink's rows go to a system whose place no plan knows.
func WritesOutside(options option.List) bool {
	return !slices.Contains([]string{"", "filesystem", "print", "blackhole"}, strings.ToLower(valueOf(options, "connector")))
}
