package nodeconfig

import (
	"cmp"
	"errors"
	"path/filepath"
	"strings"

	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/guard"
	"github.com/headwater/headwater/internal/residency"
)

func regionHub(c *Config, v value) *diag.Error {
	c.RegionHubs = append(c.RegionHubs, "")
	return v.name(&c.RegionHubs[len(c.RegionHubs)-1], "the hub's name")
}

func allowSink(c *Config, v value) *diag.Error {
	place := v.text
	if !strings.Contains(place, "://") {
		if mistake := v.path(&place); mistake != nil {
			return mistake
		}
		place, _ = filepath.Abs(place) // Load reports the lack of a working folder.
	}
	c.AllowSinks = append(c.AllowSinks, place)
	return nil
}

// checkResidency reads the rules of the node's sources. If it has any, no source may read what the node
// itself writes, as values would come back without their rule.
func checkResidency(c *Config, given layer, env map[string]string) *diag.Error {
	ruled := false
	for _, source := range c.Sources {
		if o, found := source.Options.Find(residency.SinksOption); found {
			return diag.Errorf(o.KeyPos, "source %q has option '%s', but a pipeline could give any sink that name", source.Table, o.Key).
				WithHint("list where sinks may write in --allow-sinks")
		}
		policy, err := residency.Parse(source.Options)
		if mistake, wrong := errors.AsType[*diag.Error](err); wrong {
			mistake.Msg = "source " + source.Table + ": " + mistake.Msg
			return mistake
		}
		if policy != nil && len(residency.Options(source.Options)) == len(source.Options) { // As with a misspelt name, which would leave the real source unbound.
			return diag.Errorf(source.Pos, "source %q has a residency rule, but no option that says where it is", source.Table).
				WithHint("check its name; a node with a rule takes each source's path, topic or address from its own settings")
		}
		ruled = ruled || policy != nil
	}
	if c.TrustsPrograms = given["no-programs"] != nil && !c.NoPrograms; !ruled {
		return nil
	}
	c.NoPrograms = !c.TrustsPrograms
	variables := func(name string) (string, bool) {
		return cmp.Or(map[string]string{"site": c.Site, "region": c.Region}[name], env[name], "*"), true
	}
	dataDir, _ := filepath.Abs(c.DataDir)
	for _, folder := range append([]string{dataDir}, c.AllowSinks...) {
		if rest, err := filepath.Rel(folder, dataDir); folder != dataDir && err == nil && filepath.IsLocal(rest) {
			return given["allow-sinks"][0].errorf("has %s, which holds the node's data directory", folder).WithHint("give sinks a folder of their own")
		}
		for _, source := range c.Sources {
			if filepath.IsAbs(folder) && guard.Reads(source.Options, variables, folder) {
				return diag.Errorf(source.Pos, "the node has a residency rule, and source %q could read what is written in %s", source.Table, folder).
					WithHint("keep sources apart from the data directory and from --allow-sinks")
			}
		}
	}
	return nil
}
