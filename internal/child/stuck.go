package child

import (
	"errors"
	"fmt"
	"os"
	goruntime "runtime"
	"slices"
	"strings"
	"time"

	"github.com/headwater/headwater/internal/runtime"
)

// maxStacksBytes bounds the stacks among which the one that hangs is looked for.
const maxStacksBytes = 4 << 20

// checkStuck looks after a task whose process answers, but whose code does not return. Only the end
// of the process can stop that code.
func (s *servant) checkStuck(busy time.Duration, status *runtime.Status) {
	if status.Blocked != "" {
		s.blockedAt = time.Now()
	}
	switch busy = min(busy, time.Since(s.blockedAt)); {
	case busy > s.order.Patience.Stuck:
		fmt.Fprintf(os.Stderr, "fatal error: its code has been at work on one batch for %s\n%s\n", s.order.Patience.Stuck, userStacks())
		s.end(errors.New("the task hangs"))
	case busy > s.order.Patience.Slow:
		status.Blocked, status.BlockedFor = "its Go code is still at work on one batch", busy
	}
}

// userStacks returns the stacks of the goroutines that are in a user's operator.
func userStacks() string {
	all := make([]byte, maxStacksBytes)
	stacks := strings.Split(string(all[:goruntime.Stack(all, true)]), "\n\n")
	return strings.Join(slices.DeleteFunc(stacks, func(stack string) bool {
		return !strings.Contains(stack, "headwater/internal/typed.")
	}), "\n")
}
