package rowtype

import (
	"bytes"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/require"
)

func TestAStoredTimeKeepsTheRulesOfItsZone(t *testing.T) {
	paris, err := time.LoadLocation("Europe/Paris")
	require.NoError(t, err)
	codec, err := CodecOf[time.Time]()
	require.NoError(t, err)
	for _, c := range []struct {
		zone   *time.Location
		stored string // In place of Europe/Paris.
		day    time.Duration
	}{
		{paris, "Europe/Paris", 23 * time.Hour},
		{paris, "Europe/Atlas", 24 * time.Hour}, // Unknown.
		{paris, "Europe/Sofia", 24 * time.Hour}, // With another offset.
		{time.FixedZone("CET", 3600), "", 24 * time.Hour},
	} {
		eve := time.Date(2026, 3, 28, 9, 0, 0, 0, c.zone)
		data, err := codec.Append(nil, &eve)
		require.NoError(t, err)
		var back time.Time
		require.NoError(t, codec.Read(bytes.ReplaceAll(data, []byte("Europe/Paris"), []byte(c.stored)), &back))
		require.Equal(t, eve.String(), back.String())
		require.Equal(t, c.day, back.AddDate(0, 0, 1).Sub(eve), c.stored)
	}
}
