package runtime

import (
	"testing"

	"github.com/headwater/headwater/internal/testing/seed"
)

func TestMain(m *testing.M) {
	seed.Fix()
	m.Run()
}
