package emulate

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/catalog"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/plan"
	"github.com/headwater/headwater/internal/sql"
	"github.com/headwater/headwater/internal/testing/wiretap"
	"github.com/headwater/headwater/internal/topology"
)

const clinics = `
sites:
  - {name: hub, tier: hub, region: core}
  - {name: lyon, tier: spoke, region: eu, sources: {visits: {}}}
  - {name: nice, tier: spoke, region: eu, sources: {visits: {}}}
  - {name: oslo, tier: spoke, region: eu, sources: {visits: {}}}
  - {name: reno, tier: spoke, region: us, sources: {visits: {}}}
  - {name: waco, tier: spoke, region: us, sources: {visits: {}}}
defaults:
  in-region: {latency: 0ms, bandwidth: 10Gbit}
  cross-region: {latency: 0ms, bandwidth: 10Gbit}
`

const (
	siteRule   = `, 'residency.site-columns' = 'name, number, dose'`
	regionRule = `, 'residency.region-columns' = 'name, number, dose'`
	wholeRule  = `, 'residency' = 'site'`
	byMinute   = ` FROM TUMBLE(visits, ts, INTERVAL '1' MINUTE) GROUP BY window_start, window_end`
)

type tapped struct {
	*wiretap.Tap
	plan    *plan.Plan
	results []string
	rows    Rows
}

func planClinics(t *testing.T, rule, queries string, placement plan.Placement) (*plan.Plan, error) {
	dir := t.TempDir()
	sites, err := topology.Parse(&diag.Source{Name: "t.yaml", Text: clinics})
	require.NoError(t, err)
	for i, site := range sites.Sites {
		require.NoError(t, os.WriteFile(filepath.Join(dir, site.Name+".csv"), []byte(wiretap.Clinic(i)), 0o600))
	}
	g, err := sql.Compile(&diag.Source{Name: filepath.Join(dir, "p.sql"), Text: fmt.Sprintf(`SET 'wan.strategy' = 'all-to-one';
		CREATE TABLE visits (%s) WITH ('connector' = 'filesystem', 'path' = '${site}.csv' %s); %s`, wiretap.ClinicColumns, rule, queries)})
	require.NoError(t, err)
	return plan.New(g, sites, placement)
}

func tapClinics(t *testing.T, rule, queries string, placement plan.Placement) tapped {
	p, err := planClinics(t, rule, queries, placement)
	require.NoError(t, err)
	tap, stdout := new(wiretap.Tap), new(bytes.Buffer)
	run, err := Prepare(p, Options{Host: catalog.NewHost(nil, stdout, os.LookupEnv), RejectsDir: t.TempDir(), Tap: tap.Open})
	require.NoError(t, err)
	require.NoError(t, run.Execute(t.Context()))
	require.NoError(t, run.Close())
	return tapped{tap, p, slices.Sorted(strings.Lines(stdout.String())), run.Report().Rows}
}

// across decodes what has left a site, or with regions what has left a region.
func (r tapped) across(t *testing.T, regions bool) *wiretap.Contents {
	sites := r.plan.Topology
	c, err := r.Decode(func(from, to string) bool { return !regions || sites.Site(from).Region != sites.Site(to).Region }, r.plan)
	require.NoError(t, err)
	return c
}

func secrets(c *wiretap.Contents) string {
	return strings.Join(c.Find(wiretap.Word, wiretap.Least, wiretap.Most), "\n")
}

func TestNoBoundValueCrossesABoundary(t *testing.T) {
	const (
		// The second query fails on every row of one ward, with a reason that quotes the name.
		sums = `SELECT window_end, ward, COUNT(name) AS n, SUM(number) AS total, SUM(dose) AS dose` + byMinute + `, ward;
			CREATE TABLE counts (n BIGINT) WITH ('connector' = 'blackhole');
			INSERT INTO counts SELECT COUNT(CAST(CASE ward WHEN 'ward3' THEN name END AS INT))` + byMinute + `;
			CREATE TABLE wards (ward STRING) WITH ('connector' = 'blackhole');
			INSERT INTO wards SELECT ward FROM visits WHERE name <> 'x';
			CREATE TABLE here (name STRING, number BIGINT) WITH ('connector' = 'blackhole', 'scope' = 'local');
			INSERT INTO here SELECT name, number FROM visits;`
		distinct = `SELECT window_end, %s() AS place, COUNT(DISTINCT name) AS names, COUNT(DISTINCT number) AS numbers` + byMinute + `, %[1]s();`
	)
	t.Run("counts and sums, merged at aggregation points", func(t *testing.T) {
		t.Parallel()
		r := tapClinics(t, siteRule, sums, plan.Auto)
		require.Len(t, r.results, wiretap.ClinicMinutes*wiretap.ClinicWards)
		require.Greater(t, r.rows.Rejected, int64(5*wiretap.ClinicBad))
		require.EqualValues(t, 5*wiretap.ClinicLate, r.rows.Late)
		c := r.across(t, false)
		require.Empty(t, secrets(c))
		require.NotZero(t, c.Framed)
		require.NotZero(t, c.Relayed)
		require.NotZero(t, c.Lent)
		require.Contains(t, c.Find("ward17", -1, -1), "a string in a frame from waco to hub")
	})
	for _, test := range []struct {
		name, rule, queries string
		regions             bool
	}{
		{"sets of a site", siteRule, fmt.Sprintf(distinct, "SITE"), false},
		{"sets of a site, whose whole source is bound", wholeRule, fmt.Sprintf(distinct, "SITE"), false},
		{"sets of a region", regionRule, fmt.Sprintf(distinct, "REGION"), true},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			bound, free := tapClinics(t, test.rule, test.queries, plan.Auto), tapClinics(t, "", test.queries, plan.Auto)
			require.NotEmpty(t, bound.results)
			require.Equal(t, free.results, bound.results)
			require.Empty(t, secrets(bound.across(t, test.regions)))
			require.Equal(t, test.regions, secrets(bound.across(t, false)) != "", "values move within a region")
			require.Contains(t, secrets(free.across(t, test.regions)), "a string in")
			require.Contains(t, secrets(free.across(t, test.regions)), "a number in")
		})
	}
}

func TestWithoutItsRuleABoundValueIsFoundOnTheWire(t *testing.T) {
	for _, test := range []struct {
		name, query, found string
		placement          plan.Placement
	}{
		{"rows", `SELECT dose FROM visits;`, "a number in a frame", plan.Auto},
		{"keys", `SELECT COUNT(*)` + byMinute + `, name;`, "a string in a letter", plan.Auto},
		{"maxima", `SELECT MAX(number)` + byMinute + `, ward;`, "a number in a relayed frame", plan.Auto},
		{"central placement", `SELECT COUNT(name)` + byMinute + `;`, "a string in a frame", plan.Central},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			_, err := planClinics(t, siteRule, test.query, test.placement)
			require.ErrorContains(t, err, "is bound to its site")
			require.Contains(t, secrets(tapClinics(t, "", test.query, test.placement).across(t, false)), test.found)
		})
	}
}
