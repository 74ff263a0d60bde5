package expr

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/batch"
)

func TestStringsChangeFormOnlyIfTheyFit(t *testing.T) {
	of := func(form batch.Form) batch.Type { return batch.Type{Kind: batch.String, Form: form} }
	for _, c := range []struct {
		from, to         batch.Form
		value, want, why string
	}{
		{batch.Text, batch.JSON, "{\"a\":\n [1, 2]}", `{"a":[1,2]}`, ""},
		{batch.Text, batch.JSON, `1, "admin": true`, "", "not valid JSON"},
		{batch.Binary, batch.JSON, "\"\xff\"", "", "not valid UTF-8"},
		{batch.Binary, batch.Text, "\xff", "", "not valid UTF-8"},
		{batch.Binary, batch.Text, "é", "é", ""},
		{batch.JSON, batch.Text, "[1]", "[1]", ""},
		{batch.Text, batch.Binary, "\xff", "\xff", ""},
	} {
		field := batch.Field{Name: "s", Type: of(c.from)}
		b := batch.New(batch.Schema{field})
		b.AppendRow(batch.Value{Text: c.value})
		b.AppendRow(batch.Value{Null: true})
		e, err := Assign(Column(0, field), of(c.to))
		require.NoError(t, err)
		var failed batch.Failures
		got := Compile(e, Env{}).Eval(b, &failed)
		require.Equal(t, c.want, got.Value(0).Text)
		require.True(t, got.IsNull(1))
		if c.why == "" {
			require.Empty(t, failed)
		} else {
			require.Len(t, failed, 1)
			require.Contains(t, failed[0].Reason, c.why)
		}
	}

	document := Column(0, batch.Field{Type: of(batch.JSON)})
	for name, other := range map[string]*Expr{"COALESCE": Literal(batch.Value{Type: of(batch.Text), Text: "none"}), "||": document} {
		e, err := Call(name, document, other)
		require.NoError(t, err)
		require.Equal(t, of(batch.Text), e.Type, name)
	}
}
