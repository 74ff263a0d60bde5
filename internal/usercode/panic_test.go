package usercode_test

import (
	"errors"
	"runtime"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/usercode"
)

func divide(a, b int) int { return a / b }

func TestAStackHasOnlyTheUsersFrames(t *testing.T) {
	p := usercode.Try(usercode.Where("parse"), func() { t.Log(divide(1, 0)) })
	require.Regexp(t, `^operator "parse" panicked: runtime error: integer divide by zero
\S+usercode_test.divide
	.+panic_test.go:\d+
\S+usercode_test.TestAStackHasOnlyTheUsersFrames.func1
	.+panic_test.go:\d+$`, p.Error())
	require.True(t, usercode.IsPanic("column x: "+p.Error()))
	require.False(t, usercode.IsPanic(`operator "parse": it panicked: once`))
	require.Nil(t, usercode.Try("", func() {}))
}

func descend(depth int) {
	if depth == 0 {
		panic(strings.Repeat("é\n", 1<<20))
	}
	descend(depth - 1)
}

func TestAPanicIsBounded(t *testing.T) {
	p := usercode.Try("it", func() { descend(1000) })
	require.Less(t, len(p.Error()), 12<<10)
	require.True(t, utf8.ValidString(p.Value))
	require.NotContains(t, p.Value, "\n")
	require.Equal(t, 16, strings.Count(p.Stack, "descend"))
	require.True(t, strings.HasSuffix(p.Stack, "\n..."))
}

func TestForkPassesOnHowAWorkerEnded(t *testing.T) {
	ending := func(end func()) (cause any) {
		var finished [3]bool
		defer func() {
			cause = recover()
			require.Equal(t, [3]bool{true, cause == nil, true}, finished)
		}()
		usercode.Fork(len(finished), func(i int) {
			if i == 1 {
				end()
			}
			finished[i] = true
		})
		return nil
	}
	fault := usercode.Fault{Err: errors.New("no")}
	require.Nil(t, ending(func() {}))
	require.Equal(t, fault, ending(func() { panic(fault) }))
	require.Contains(t, ending(func() { t.Log(divide(1, 0)) }), "usercode_test.divide")
	require.ErrorContains(t, ending(runtime.Goexit).(usercode.Fault).Err, "ended its goroutine")
}
