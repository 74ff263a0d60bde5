package chart

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSteps(t *testing.T) {
	require.Equal(t, []float64{0, 1, 2, 3, 4, 5, 6}, steps(5.85))
	require.Equal(t, []float64{0, 20, 40, 60, 80}, steps(71))
}

func TestSave(t *testing.T) {
	path := filepath.Join(t.TempDir(), "plots", "chart.svg")
	c := Chart{Title: "a < b", X: "x", Y: "y", XTicks: []float64{4, 8}, Log: true, Lines: []Line{{Name: "line", X: []float64{4, 8}, Y: []float64{0.5, 70}}}}
	require.NoError(t, c.Save(path))
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	var svg struct {
		Texts   []string `xml:"g>text"`
		Rotated []string `xml:"g>g>text"`
	}
	require.NoError(t, xml.Unmarshal(text, &svg))
	require.ElementsMatch(t, []string{"a < b", "x", "4", "8", "y", "0.1", "1", "10", "100", "line"}, append(svg.Texts, svg.Rotated...))

	c.Lines[0].Y[0] = 0
	require.ErrorContains(t, c.Save(path), "line has the value 0")
}

func TestBarsHaveTheNamesOfTheirGroups(t *testing.T) {
	svg, err := Chart{Groups: []string{"near", "far"}, Lines: []Line{{Name: "cost", Y: []float64{1, 3}}}}.render()
	require.NoError(t, err)
	for _, text := range []string{">near<", ">far<", ">cost<", ">3<"} {
		require.Contains(t, string(svg), text)
	}
}
