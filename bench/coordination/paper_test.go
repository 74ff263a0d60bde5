package coordination

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// The figures are from an independent simulation of the same steps, with other random numbers.
func TestThePapersMethodsGiveTheReferenceFigures(t *testing.T) {
	w := Generate(1, 6, 1000, 6)
	near := func(want Traffic, got Outcome, name string) {
		require.InEpsilon(t, want.Core, got.Updates.Core, 0.05, name)
		require.InDelta(t, want.Peers, got.Updates.Peers, 0.05*want.Peers, name)
	}
	oblivious, coordinated := w.Optima()
	near(Traffic{3480, 0}, oblivious, "optimal oblivious")
	near(Traffic{1000, 2480}, coordinated, "optimal coordinated")
	near(Traffic{2078, 2142}, w.Paper(MaxArrival, 25), "coordinated")
	near(Traffic{2960, 2069}, w.Paper(AllToOne, 25), "all-to-one")
	near(Traffic{4138, 0}, w.Paper(Oblivious, 25), "oblivious")
	near(Traffic{3034, 11519}, w.Paper(MaxArrival, 5), "coordinated, thin")
	near(Traffic{4093, 10950}, w.Paper(AllToOne, 5), "all-to-one, thin")
	near(Traffic{14509, 0}, w.Paper(Oblivious, 5), "oblivious, thin")
}
