package nodeconfig

import (
	"cmp"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/topology"
)

const sourceFlag = "source"

// layer is what the flags, the environment or the file gives, by the name of each setting's flag.
type layer map[string][]value

// Flags is some settings, bound to a command's flags.
type Flags struct {
	settings []*setting
	given    layer
	sources  bool
}

// AddFlags gives a command the named settings, or with no names all of a node's.
func AddFlags(set *pflag.FlagSet, names ...string) *Flags {
	f := &Flags{given: layer{}, sources: len(names) == 0}
	for _, s := range settings {
		if len(names) > 0 && !slices.Contains(names, s.flag) {
			continue
		}
		f.settings = append(f.settings, s)
		flag := set.VarPF(flagValue{f.given, s}, s.flag, "", s.usage)
		if s.shape == toggle {
			flag.NoOptDefVal, flag.DefValue = "true", "false"
		}
	}
	if f.sources {
		set.Var(flagValue{f.given, &setting{flag: sourceFlag}}, sourceFlag,
			"this node has an instance of a `table`; TABLE.OPTION=VALUE also overrides an option (repeatable)")
	}
	return f
}

// flagValue collects a flag's values unread, so that Load judges them as it does any others.
type flagValue struct {
	given layer
	*setting
}

func (f flagValue) Set(text string) error {
	f.given[f.flag] = append(f.given[f.flag], value{text: text, label: "--" + f.flag})
	return nil
}

func (f flagValue) String() string {
	if values := f.given[f.flag]; len(values) > 0 {
		return values[len(values)-1].text
	}
	return ""
}

func (f flagValue) Type() string {
	if f.shape == toggle {
		return "bool"
	}
	return "string"
}

// Load returns the settings. Flags win over environ, whose entries are NAME=value, and that over
// file, which may be nil. Every error is a *diag.Error.
func (f *Flags) Load(file *diag.Source, environ []string) (Config, error) {
	env := map[string]string{}
	for _, entry := range environ {
		if name, text, _ := strings.Cut(entry, "="); text != "" { // Templates leave unset variables empty.
			env[name] = text
		}
	}
	fromFile, instances, err := f.readFile(file)
	if err != nil {
		return Config{}, redact(err)
	}
	c := Default()
	if file != nil {
		c.WorkDir = filepath.Dir(file.Name)
	}
	if mistake := f.fill(&c, []layer{fromFile, f.readEnv(env), f.given}, instances, env); mistake != nil {
		return Config{}, redact(mistake)
	}
	for _, path := range []*string{&c.DataDir, &c.WorkDir} {
		if *path, err = filepath.Abs(*path); err != nil {
			return Config{}, diag.Errorf(diag.Pos{}, "cannot find the working folder: %v", err).WithHint("start in a folder that exists")
		}
	}
	return c, nil
}

func (f *Flags) readFile(file *diag.Source) (layer, []topology.Instance, error) {
	if file == nil {
		return nil, nil, nil
	}
	var singles, lists []string
	flags := map[string]string{}
	for _, s := range f.settings {
		if flags[s.fileKey()] = s.flag; s.shape == list {
			lists = append(lists, s.fileKey())
		} else {
			singles = append(singles, s.fileKey())
		}
	}
	options, instances, err := topology.ParseEntry(file, singles, lists)
	given := layer{}
	for _, o := range options {
		given[flags[o.Key]] = append(given[flags[o.Key]], value{text: o.Value, label: o.Key, pos: o.ValuePos})
	}
	return given, instances, err
}

func (f *Flags) readEnv(env map[string]string) layer {
	given := layer{}
	for _, s := range f.settings {
		if text, ok := env[s.variable()]; ok {
			given[s.flag] = []value{{text: text, label: s.variable()}}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if f.sources && sourceVariable.MatchString(name) {
			given[sourceFlag] = append(given[sourceFlag], value{text: env[name], label: name})
		}
	}
	return given
}

// fill applies layers, of which the later win.
func (f *Flags) fill(c *Config, layers []layer, instances []topology.Instance, env map[string]string) (mistake *diag.Error) {
	won := layer{}
	for _, l := range layers {
		if l["join"] != nil && l["join-file"] != nil {
			return l["join-file"][0].errorf("and %s both give a token", l["join"][0].label).WithHint("keep one")
		}
		if l["join"] != nil || l["join-file"] != nil {
			won["join"], won["join-file"] = nil, nil
		}
		maps.Copy(won, l)
		more, mistake := parseSources(l[sourceFlag])
		if mistake != nil {
			return mistake
		}
		instances = append(instances, more...)
	}
	if c.Sources, mistake = mergeSources(instances); mistake != nil {
		return mistake
	}
	for _, name := range []string{"HTTPS_PROXY", "https_proxy"} {
		if env[name] != "" && won["proxy"] == nil {
			won["proxy"], c.ProxyFromEnv = []value{{text: env[name], label: name}}, true
		}
	}
	for _, s := range f.settings {
		if mistake := s.apply(c, won[s.flag]); mistake != nil {
			return mistake
		}
	}
	return cmp.Or(reconcile(c, won), checkResidency(c, won, env))
}

func (s *setting) apply(c *Config, values []value) *diag.Error {
	for i, v := range values {
		if v.secret = s.secret; i > 0 && s.shape != list {
			return v.errorf("is given twice").WithHint("keep one")
		}
		items := []string{v.text}
		if s.shape == list {
			items = strings.Split(v.text, ",")
		}
		for _, item := range items {
			if v.text = strings.TrimSpace(item); v.text == "" {
				return v.errorf("has an empty value").WithHint("give it one, or leave it out")
			}
			if mistake := s.set(c, v); mistake != nil {
				return mistake
			}
		}
	}
	return nil
}

// reconcile refuses settings that contradict each other, and derives the advertised addresses.
func reconcile(c *Config, given layer) *diag.Error {
	for _, flag := range []string{"listen", "advertise", "certificate-life"} {
		if c.Tier == topology.Spoke && given[flag] != nil {
			return given[flag][0].errorf("is for a hub, and this node is a spoke").
				WithHint("leave it out: a spoke dials out, and listens for its region only with --region-listen")
		}
	}
	switch {
	case c.Proxy != nil && !c.ProxyFromEnv && !c.WebSocket && given["websocket"] != nil:
		return given["websocket"][0].errorf("is false, but a proxy is always crossed inside a WebSocket").WithHint("leave it out")
	case c.PeerListen == "" && c.PeerAdvertise != "":
		return given["peer-advertise"][0].errorf("is set, but peer-listen is not").WithHint("add --peer-listen %s", onAllInterfaces(c.PeerAdvertise))
	case given["listen"] == nil && c.Advertise != nil && !slices.ContainsFunc(c.Advertise, IsLoopback):
		return given["advertise"][0].errorf("is set, but by default a hub listens only on %s", c.Listen).
			WithHint("add --listen %s, or the address to which a tunnel forwards", onAllInterfaces(c.Advertise[0]))
	case c.Advertise == nil && isWildcard(c.Listen):
		return unadvertised(given["listen"][0], c.Listen, "advertise")
	case c.PeerListen != "" && c.PeerAdvertise == "" && isWildcard(c.PeerListen):
		return unadvertised(given["peer-listen"][0], c.PeerListen, "peer-advertise")
	case c.PeerListen != "" && overlap(c.Listen, c.PeerListen) && (given["listen"] != nil || c.Tier == topology.Hub):
		return given["peer-listen"][0].errorf("has the port of listen, %s", c.Listen).WithHint("give it a port of its own")
	}
	if c.Advertise == nil {
		c.Advertise = []string{c.Listen}
	}
	c.PeerAdvertise = cmp.Or(c.PeerAdvertise, c.PeerListen)
	return reconcileRegion(c, given)
}

func reconcileRegion(c *Config, given layer) *diag.Error {
	switch listen := given["region-listen"]; {
	case listen == nil && c.RegionAdvertise != nil:
		return given["region-advertise"][0].errorf("is set, but region-listen is not").WithHint("add --region-listen %s", onAllInterfaces(c.RegionAdvertise[0]))
	case listen == nil:
	case c.Tier == topology.Hub:
		return listen[0].errorf("is for a spoke, and this node is a hub").WithHint("leave it out: its region reaches it at --listen")
	case c.PeerListen != "" && overlap(c.RegionListen, c.PeerListen):
		return listen[0].errorf("has the port of peer-listen, %s", c.PeerListen).WithHint("give it a port of its own")
	case c.RegionAdvertise == nil && isWildcard(c.RegionListen):
		return unadvertised(listen[0], c.RegionListen, "region-advertise")
	case c.RegionAdvertise == nil:
		c.RegionAdvertise = []string{c.RegionListen}
	}
	return nil
}

func onAllInterfaces(address string) string {
	_, port := split(address)
	return ":" + port
}

func overlap(a, b string) bool {
	return a == b || onAllInterfaces(a) == onAllInterfaces(b) && (isWildcard(a) || isWildcard(b))
}

func unadvertised(listen value, address, flag string) *diag.Error {
	host, _ := os.Hostname() // Without one, the hint has a placeholder.
	_, port := split(address)
	return listen.errorf("is the wildcard address %s, which tells others nothing of where to dial", address).
		WithHint("add the address at which they reach this machine, such as --%s %s", flag, net.JoinHostPort(cmp.Or(host, "HOST"), port))
}
