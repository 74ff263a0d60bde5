package pace

import (
	"math"
	"time"
)

const (
	// frameBytes is about what a frame costs on the wire besides its partials.
	frameBytes = 230
	// A step lasts at least minStep, and long enough for the link to carry minStepBytes. Further from the
	// close it is one part in stepsLeft of the time left, so a pane has few steps however long it is.
	minStep      = 50 * time.Millisecond
	minStepBytes = 5 * frameBytes
	stepsLeft    = 6
	// The parts of a link's capacity that partials can count on: in steps, and all at once.
	usableInSteps = 1 - float64(frameBytes)/minStepBytes
	usableAtOnce  = 0.9
	// minGain is by how much one more early update must shrink what is left at the close, to be worth it.
	minGain = 0.1
)

// Link is a stream's share of the link to its receiver.
type Link struct {
	BytesPerSecond float64
	UpdateBytes    float64       // What one partial takes.
	Backlog        float64       // The bytes that wait for it.
	MaxStaleness   time.Duration // How long a pane's partials may take to leave once it has closed.
}

// Room returns the bytes that may be left when a pane closes.
func (l Link) Room() float64 {
	return usableAtOnce * l.BytesPerSecond * max(l.MaxStaleness, minStep).Seconds()
}

// Step returns how long to wait between two sendings, with so much time left, or overdue.
func (l Link) Step(left time.Duration) time.Duration {
	step := max(minStep, seconds(minStepBytes/l.BytesPerSecond), left.Abs()/stepsLeft)
	if left > minStep && left < step*3/2 {
		return left
	}
	return step
}

// Lead returns how long before a pane closes the scheduler must start to see its keys, if there will be
// so many and none is known to come twice. It is 0 if all can wait.
func (l Link) Lead(keys int) time.Duration {
	return l.lead(l.need(&mix{float64(keys)}, never, 0))
}

// lead allows for a next pane that is larger, and for a look at its keys before the first must leave.
func (l Link) lead(need time.Duration) time.Duration {
	if need == 0 {
		return 0
	}
	return need*3/2 + l.Step(0)
}

// rate returns the updates that it carries in a second.
func (l Link) rate() float64 { return usableInSteps * l.BytesPerSecond / l.UpdateBytes }

func seconds(s float64) time.Duration {
	return time.Duration(min(s, never.Seconds()) * float64(time.Second))
}

// mix counts keys by their rate of arrival, in four classes for each doubling from 2^-24 to 2^8 a second.
type mix [128]float64

// classShift and firstClass cut the classes from the bits of a float32.
const classShift, firstClass = 21, (127 - 24) << 2

func classOf(rate float64) uint8 {
	return uint8(min(max(int(math.Float32bits(float32(rate))>>classShift)-firstClass, 0), len(mix{})-1))
}

func rateOf(class int) float64 {
	return float64(math.Float32frombits(uint32(class+firstClass)<<classShift | 1<<(classShift-1)))
}

func (m *mix) total() (keys float64) {
	for _, n := range m {
		keys += n
	}
	return keys
}

// need returns how long before the close the link must start on the keys that would otherwise wait then,
// the rarest first, for the rest to fit its room. A key is the less likely to come again the later it
// leaves, so the latest start has the fewest repeats. It stops short where more would gain too little.
func (l Link) need(waiting *mix, left, quiet time.Duration) time.Duration {
	total := waiting.total()
	excess := total - l.Room()/l.UpdateBytes
	if excess <= 0 {
		return 0
	}
	low, high := 0.0, min(total, l.rate()*left.Seconds())
	for high-low > max(0.5, high/100) {
		sent := (low + high) / 2
		less := sent * 0.9
		if saved := l.saved(waiting, sent, quiet); saved >= excess || saved-l.saved(waiting, less, quiet) < minGain*(sent-less) {
			high = sent
		} else {
			low = sent
		}
	}
	if l.saved(waiting, high, quiet)*l.UpdateBytes < frameBytes {
		return 0
	}
	return seconds(high / l.rate())
}

// saved returns how many of the rarest keys will not come again, if so many are sent in the last moments
// before the close. Arrivals are taken to be Poisson, and to end quiet before it.
func (l Link) saved(waiting *mix, sent float64, quiet time.Duration) (keys float64) {
	for class, n := range waiting {
		n = min(n, sent)
		// A class is summed in slices, as its keys leave one after another.
		const slices = 8
		for i := 0.5; n > 0 && i < slices; i++ {
			left := seconds((sent - n*i/slices) / l.rate())
			exposed := left + l.Step(left)/2 - quiet // Keys are chosen at the start of their step.
			keys += n / slices * math.Exp(-rateOf(class)*max(exposed, 0).Seconds())
		}
		sent -= n
	}
	return keys
}
