package child

import (
	"encoding/binary"
	"encoding/hex"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/link"
)

func TestAGaugeKeepsItsEncoding(t *testing.T) {
	body, err := binary.Append(nil, binary.LittleEndian, reading{1, link.Gauge{Down: true, Unsent: 2, BytesPerSecond: 2, Stored: 3, Limit: 4}})
	require.NoError(t, err)
	require.Equal(t, "0100000000000000"+"01"+"00"+"0200000000000000"+"0000000000000040"+"0300000000000000"+"0400000000000000", hex.EncodeToString(body))
}
