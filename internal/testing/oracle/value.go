package oracle

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"
)

// value is nil for NULL, or a bool, int64, float64, string, instant or failure.
type value = any

// instant is a time in milliseconds since the Unix epoch.
type instant int64

func (t instant) format(layout string) string { return time.UnixMilli(int64(t)).UTC().Format(layout) }

const sqlTime = "2006-01-02 15:04:05.000"

// failure is the value of an expression that cannot be computed.
type failure struct{}

func failed(v value) bool { return v == failure{} }

// kind is a type of value.
type kind int

const (
	boolean kind = iota
	integer
	bigint
	double
	// rough is a DOUBLE whose last bits depend on the order of a sum, so that nothing may compare
	// it or group by it.
	rough
	text
	timestamp
)

func (k kind) sql() string {
	return [...]string{"BOOLEAN", "INT", "BIGINT", "DOUBLE", "DOUBLE", "STRING", "TIMESTAMP(3)"}[k]
}

// fit returns n as an integer of kind k, if it is one.
func (k kind) fit(n *big.Int) value {
	if !n.IsInt64() || k == integer && (n.Int64() < math.MinInt32 || n.Int64() > math.MaxInt32) {
		return failure{}
	}
	return n.Int64()
}

// parse reads a field of a sink.
func (k kind) parse(field string) (value, error) {
	switch k {
	case boolean:
		return strconv.ParseBool(field)
	case integer, bigint:
		return strconv.ParseInt(field, 10, 64)
	case double, rough:
		return strconv.ParseFloat(field, 64)
	case timestamp:
		t, err := time.Parse(time.RFC3339Nano, field)
		if err == nil && t.Nanosecond()%1e6 != 0 {
			err = fmt.Errorf("%s is not a whole millisecond", field)
		}
		return instant(t.UnixMilli()), err
	default:
		return field, nil
	}
}

// compare orders two values of one kind, neither of them NULL.
func compare(a, b value) int {
	switch a := a.(type) {
	case bool:
		return cmp.Compare(strconv.FormatBool(a), strconv.FormatBool(b.(bool)))
	case int64:
		return cmp.Compare(a, b.(int64))
	case float64:
		return cmp.Compare(a, b.(float64))
	case instant:
		return cmp.Compare(a, b.(instant))
	default:
		return cmp.Compare(a.(string), b.(string))
	}
}

// show writes a value as SQL does. Values that differ look different.
func show(v value) string {
	switch v := v.(type) {
	case nil:
		return "NULL"
	case float64:
		return strconv.FormatFloat(v, 'E', -1, 64)
	case string:
		return "'" + strings.ReplaceAll(v, "'", "''") + "'"
	case instant:
		return "TIMESTAMP '" + v.format(sqlTime) + "'"
	default:
		return fmt.Sprint(v)
	}
}

func interval(millis int64) string {
	return fmt.Sprintf("INTERVAL '%s' SECOND", strconv.FormatFloat(float64(millis)/1000, 'f', -1, 64))
}

// join lists what show gives for each item.
func join[T any](items []T, separator string, show func(T) string) string {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = show(item)
	}
	return strings.Join(parts, separator)
}
