package nodeconfig

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/identity"
	"github.com/headwater/headwater/internal/topology"
)

func token(role string) string {
	return identity.Token{Role: role, Hub: "hub", Addresses: []string{"127.0.0.1:7420"}, ID: "id", Secret: "secret"}.String()
}

// load takes lines that start with "--" as flags, with "$ " as variables, and the rest as the file.
func load(input string) (Config, error) {
	var args, environ []string
	var text strings.Builder
	for line := range strings.Lines(strings.NewReplacer("JOIN_TOKEN", token("join"), "ADMIN_TOKEN", token("admin")).Replace(input)) {
		if strings.HasPrefix(line, "--") && !strings.HasPrefix(line, "---") {
			args = append(args, strings.Fields(line)...)
		} else if variable, ok := strings.CutPrefix(line, "$ "); ok {
			environ = append(environ, strings.TrimSpace(variable))
		} else {
			text.WriteString(line)
		}
	}
	set := pflag.NewFlagSet("node", pflag.ContinueOnError)
	set.Usage = func() {}
	flags := AddFlags(set)
	if err := set.Parse(args); err != nil {
		return Config{}, diag.Errorf(diag.Pos{}, "%v", err)
	}
	var file *diag.Source
	if text.Len() > 0 {
		file = &diag.Source{Name: "etc/node.yaml", Text: text.String()}
	}
	return flags.Load(file, environ)
}

// describe lists the settings that differ from those of a node that is told nothing.
func describe(t *testing.T, c Config) string {
	plain, err := load("")
	require.NoError(t, err)
	var out strings.Builder
	for _, source := range c.Sources {
		fmt.Fprintf(&out, "source %s, shared %t\n", source.Table, source.Shared)
		for _, o := range source.Options {
			fmt.Fprintln(&out, strings.TrimSuffix(fmt.Sprintf("  %s = %q at %s", o.Key, o.Value, o.ValuePos), " at "))
		}
	}
	c.Sources = nil
	for field, value := range reflect.ValueOf(c).Fields() {
		if !reflect.DeepEqual(value.Interface(), reflect.ValueOf(plain).FieldByIndex(field.Index).Interface()) {
			fmt.Fprintf(&out, "%s: %v\n", field.Name, value.Interface())
		}
	}
	return filepath.ToSlash(strings.NewReplacer(plain.WorkDir, "CWD", token("join"), "JOIN_TOKEN").Replace(out.String()))
}

func TestLoad(t *testing.T) {
	ownHost := regexp.MustCompile(`(such as --\S+ )\S+:`)
	datadriven.RunTest(t, "testdata/load.txt", func(t *testing.T, d *datadriven.TestData) string {
		c, err := load(d.Input)
		require.Equal(t, d.Cmd == "refuse", err != nil, "%s: %v", d.Pos, err)
		if err == nil {
			return describe(t, c)
		}
		var mistake *diag.Error
		require.ErrorAs(t, err, &mistake)
		return ownHost.ReplaceAllString(mistake.Error()+"\n"+mistake.Detail(), "${1}HOST:")
	})
}

func TestUnconfiguredANodeListensOnlyOnLoopback(t *testing.T) {
	c, err := load("")
	require.NoError(t, err)
	require.True(t, IsLoopback(c.Listen))
	require.Equal(t, []string{c.Listen}, c.Advertise)
	require.Empty(t, c.PeerListen)
}

func TestATokenFileIsBesideTheFileThatNamesIt(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "join.token"), []byte("\uFEFF"+token("join")+"\r\n"), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "big"), make([]byte, maxTokenFileBytes+1), 0o600))
	read := func(name string) (Config, error) {
		return AddFlags(pflag.NewFlagSet("", pflag.ContinueOnError)).Load(&diag.Source{Name: filepath.Join(dir, "n.yaml"), Text: "join-file: " + name}, nil)
	}
	c, err := read("join.token")
	require.NoError(t, err)
	require.Equal(t, token("join"), c.Join)
	_, err = read("big")
	require.ErrorContains(t, err, "too large for a token")
}

func TestEverySettingIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../docs/node.md")
	require.NoError(t, err)
	for _, s := range settings {
		require.Contains(t, string(page), "`--"+s.flag)
	}
}

func FuzzLoad(f *testing.F) {
	cases, err := os.ReadFile("testdata/load.txt")
	require.NoError(f, err)
	for _, match := range regexp.MustCompile(`(?ms)^(?:load|refuse)\n(.*?)^----`).FindAllSubmatch(cases, -1) {
		f.Add(string(match[1]))
	}
	f.Fuzz(func(t *testing.T, input string) {
		if lower := strings.ToLower(input); strings.Contains(lower, "-file") || strings.Contains(lower, "_file") {
			t.Skip("it might name any file of this machine")
		}
		c, err := load(input)
		if mistake, ok := errors.AsType[*diag.Error](err); ok {
			require.NotEmpty(t, mistake.Error()+mistake.Detail())
			return
		}
		require.NoError(t, err)
		require.Nil(t, topology.CheckName(c.Node, "", diag.Pos{}))
		require.True(t, filepath.IsAbs(c.DataDir))
		require.NotEmpty(t, c.Advertise)
		require.Equal(t, c.PeerListen == "", c.PeerAdvertise == "")
		for _, address := range append(c.Advertise, c.Hub...) {
			require.False(t, isWildcard(address), address)
		}
	})
}
