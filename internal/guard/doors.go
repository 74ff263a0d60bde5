package guard

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/option"
	"github.com/headwater/headwater/internal/plan"
	"github.com/headwater/headwater/internal/residency"
	"github.com/headwater/headwater/internal/topology"
)

// A pipeline may say how a source is decoded and paced, but not where it is. These are the options
// that it may set, and the beginnings of others.
var (
	harmless = []string{
		"connector", "format", "encoding", "timestamp-format", "scope", "qos", "keep-alive", "partition.default-name", "intake.max-size",
		"rows-per-second", "number-of-rows", "splits", "seed",
	}
	harmlessFamilies = []string{
		"csv.", "json.", "raw.", "regex.", "influx.", "parquet.", "protobuf.", "key.", "value.",
		"scan.", "source.", "lookup.", "fields.", "residency",
	}
)

// CheckSource refuses a table that a site with a rule of its own would read on the pipeline's terms.
// own are the node's options, or nil if it does not have the source.
func CheckSource(site string, table *graph.Table, own option.List) error {
	if own == nil {
		return diag.Errorf(table.Pos, "site %s has a residency rule, so it reads only its own sources, and %q is none of them", site, table.Name).
			WithHint("add it to the settings of the site's nodes")
	}
	for _, o := range table.Options {
		if _, overridden := own.Find(o.Key); overridden {
			continue
		}
		if !slices.Contains(harmless, o.Key) && !begins(o.Key, harmlessFamilies...) || bindsColumns(own) && renames(o, slices.Concat(table.Options, own)) {
			return diag.Errorf(o.KeyPos, "site %s has a residency rule, so option '%s' of source %q must come from its own settings", site, o.Key, table.Name).
				WithHint("start its nodes with --source %s.%s=VALUE", table.Name, o.Key)
		}
		if err := checkVariables(site, o); err != nil {
			return err
		}
	}
	return nil
}

func begins(key string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}

func bindsColumns(own option.List) bool {
	policy, _ := residency.Parse(own) // The plan has.
	return slices.ContainsFunc(policy, func(rule residency.Rule) bool { return rule.Column != "" })
}

// renames reports whether an option could bring a field under another name. The planner would bind the
// whole source for that, but the state and rejects of such a version would pass to one without it.
func renames(o option.Option, all option.List) bool {
	key, value := strings.TrimPrefix(o.Key, "value."), strings.ToLower(o.Value)
	connector, _ := all.Find("connector")
	if key == "format" {
		return !slices.Contains([]string{"json", "parquet", "influx"}, value) && (value != "csv" || !strings.EqualFold(connector.Value, "filesystem"))
	}
	return begins(key, "csv.header", "csv.quote-character", "regex.", "protobuf.", "key.")
}

func checkVariables(site string, o option.Option) error {
	if strings.Contains(strings.NewReplacer("${site}", "_", "${region}", "_").Replace(o.Value), "${") {
		return diag.Errorf(o.ValuePos, "site %s has a residency rule, so option '%s' may hold no variable but ${site} and ${region}", site, o.Key).
			WithHint("write the value out")
	}
	return nil
}

// CheckSink refuses a sink that a site with a rule of its own would write to a place that is not
// allowed. Those are absolute folders, and addresses.
func CheckSink(site *topology.Site, step *plan.Step, allowed []string) error {
	table := step.Node.Op.(*graph.Sink).Table
	value := func(key string) string {
		o, _ := step.Options.Find(key)
		return o.Value
	}
	connector := strings.ToLower(value("connector"))
	if table == nil || connector == "print" || connector == "blackhole" {
		return nil
	}
	refuse := func(place string) error {
		return diag.Errorf(table.Pos, "site %s has a residency rule, and its settings do not allow sink %q to write to %s", site.Name, table.Name, place).
			WithHint("if that is within the site, and no source reads it, add it to --allow-sinks at the site's nodes")
	}
	if connector != "filesystem" {
		if slices.ContainsFunc(table.Metadata, func(m graph.Metadatum) bool { return !m.Virtual && (m.Key == "topic" || m.Key == "subject") }) {
			return diag.Errorf(table.Pos, "site %s has a residency rule, so the rows of sink %q cannot choose their own topic", site.Name, table.Name).
				WithHint("name one in the table's options")
		}
		if place := address(connector, value); !slices.Contains(allowed, place) {
			return refuse(place)
		}
		return nil
	}
	for _, o := range step.Options {
		if err := checkVariables(site.Name, o); err != nil {
			return err
		}
	}
	dir, path := locate(step.Options, func(name string) (string, bool) {
		return map[string]string{"site": site.Name, "region": step.For.Region}[name], true
	})
	if path != "-" && !slices.ContainsFunc(allowed, func(folder string) bool { return within(filepath.Join(dir, path), folder) }) {
		return refuse(path)
	}
	return nil
}

// address spells where a sink writes, with every option that has a say in that, and with no comma.
func address(connector string, value func(key string) string) string {
	place := value("url") + value("properties.bootstrap.servers")
	if !strings.Contains(place, "://") || value("properties.bootstrap.servers") != "" {
		place = connector + "://" + place
	}
	for _, key := range []string{"topic", "subject", "table-name"} {
		if value(key) != "" {
			place += "/" + value(key)
		}
	}
	return strings.ReplaceAll(place, ",", "+")
}

// locate returns a table's path, and the absolute folder in which it starts if it is relative.
func locate(options option.List, variables option.Variables) (dir, path string) {
	dir, path = option.NewReader(options, diag.Pos{}, variables).PathParts("path")
	if scheme, rest, _ := strings.Cut(path, "://"); strings.EqualFold(scheme, "file") {
		path = strings.TrimPrefix(rest, "localhost")
	}
	if filepath.IsAbs(path) {
		return "", path
	}
	dir, _ = filepath.Abs(cmp.Or(dir, ".")) // Without a working folder, it is within none.
	return dir, path
}

func within(path, folder string) bool {
	rest, err := filepath.Rel(folder, path)
	return err == nil && filepath.IsAbs(folder) && filepath.IsLocal(rest)
}

// Reads reports whether a source with these options may read files in an absolute folder.
func Reads(options option.List, variables option.Variables, folder string) bool {
	if _, listens := options.Find("listen"); listens { // Its path is that of a URL.
		return false
	}
	dir, path := locate(options, variables)
	if path == "" || path == "-" {
		return false
	}
	folders := strings.Split(strings.TrimSuffix(folder, string(filepath.Separator)), string(filepath.Separator))
	for i, pattern := range strings.Split(strings.TrimSuffix(filepath.Join(dir, path), string(filepath.Separator)), string(filepath.Separator)) {
		if i == len(folders) || pattern == "**" {
			break
		}
		if matches, _ := filepath.Match(pattern, folders[i]); !matches && pattern != folders[i] {
			return false
		}
	}
	return true
}
