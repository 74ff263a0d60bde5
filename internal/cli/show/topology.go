package show

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/headwater/headwater/internal/api"
)

// maxLatencyMS is the most that a topology file allows.
const maxLatencyMS = 10_000

// Topology writes the sites that are not retired as a topology file. A link's latency is half of
// its measured round trip.
func Topology(fleet api.Sites) string {
	sites := slices.DeleteFunc(slices.Clone(fleet.Sites), func(s api.Site) bool { return s.State == api.Retired })
	var out page
	out.line("# The options of sources stay on their nodes, and bandwidth and cost are not measured.")
	out.line("sites:")
	regions := map[string]string{} // A file may spell a region in only one way.
	for _, site := range sites {
		folded := strings.ToLower(strings.ToUpper(site.Region))
		if regions[folded] == "" {
			regions[folded] = site.Region
		}
		sources := ""
		if len(site.Sources) > 0 {
			sources = ", sources: {" + strings.Join(each(site.Sources, func(table string) string { return quoted(table) + ": {}" }), ", ") + "}"
		}
		out.line("  - {name: %s, tier: %s, region: %s%s}", quoted(site.Name), quoted(site.Tier), quoted(regions[folded]), sources)
	}
	if links := links(sites); links != "" {
		return out.String() + "links:\n" + links
	}
	return out.String()
}

func links(sites []api.Site) string {
	var out page
	listed := map[[2]string]bool{}
	for _, site := range sites {
		for _, hub := range slices.Sorted(maps.Keys(site.RoundTripMS)) {
			if hub == site.Name || listed[[2]string{hub, site.Name}] || !slices.ContainsFunc(sites, func(s api.Site) bool { return s.Name == hub }) {
				continue
			}
			listed[[2]string{site.Name, hub}] = true
			out.line("  - {between: [%s, %s], latency: %.1fms}", quoted(site.Name), quoted(hub), min(max(site.RoundTripMS[hub]/2, 0), maxLatencyMS))
		}
	}
	return out.String()
}

var (
	plainWord   = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_.-]*$`)
	yamlKeyword = regexp.MustCompile(`(?i)^(null|true|false|yes|no|on|off|y|n)$`)
)

// quoted returns text as a YAML string.
func quoted(text string) string {
	if plainWord.MatchString(text) && !yamlKeyword.MatchString(text) {
		return text
	}
	return strconv.Quote(text)
}
