package human_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/human"
)

func TestQuantities(t *testing.T) {
	for _, c := range [][2]string{
		{human.Count(0), "0"}, {human.Count(999), "999"}, {human.Count(-123456), "-123,456"}, {human.Count(1234567), "1,234,567"},
		{human.Plural(1, "row"), "1 row"}, {human.Plural(0, "row"), "0 rows"},
		{human.Bytes(12), "12 B"}, {human.Bytes(26_449), "26.4 kB"}, {human.Bytes(999_700), "1 MB"},
		{human.Millis(0.3364), "0.336 ms"}, {human.Millis(2820), "2.82 s"}, {human.Number(4.756e-6), "0.00000476"},
		{human.Span(-time.Hour), "0 s"}, {human.Span(119 * time.Second), "119 s"}, {human.Span(2 * time.Minute), "2 min"},
		{human.Span(47 * time.Hour), "47 h"}, {human.Span(80 * time.Hour), "3 days"},
		{human.List([]string{"a", "b"}, 2), "a, b"}, {human.List([]string{"a", "b", "c"}, 2), "a, b and 1 more"},
	} {
		require.Equal(t, c[1], c[0])
	}
}
