package wiretap

import (
	"fmt"
	"strings"
	"time"
)

// Each name in a Clinic has Word in it, and each number is from Least to Most.
const (
	Word  = "Zq7Secret"
	Least = 7_319_468_250_000
	Most  = 7_319_468_259_999
)

// ClinicColumns declares the columns of a Clinic.
const ClinicColumns = `ts TIMESTAMP(3), ward STRING, name STRING, number BIGINT, dose DOUBLE, WATERMARK FOR ts AS ts`

// What a Clinic has.
const (
	ClinicMinutes = 6
	ClinicWards   = 40
	ClinicBad     = 4
	ClinicLate    = 1
)

// Clinic returns a CSV file of visits, with unmistakable names, numbers and doses. Those are also in its
// header, in fields that cannot be read, and in a late row.
func Clinic(seed int) string {
	var out strings.Builder
	out.WriteString("ts,ward,name,number,dose," + Word + "Notes\n")
	start := time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC)
	row := func(at time.Duration, i int) {
		n := Least + int64(seed*1000+i)%(Most-Least)
		fmt.Fprintf(&out, "%s,ward%d,%s%d,%d,%d,\n", start.Add(at).Format(time.DateTime), i%ClinicWards, Word, n-Least, n, n)
	}
	for i := range ClinicMinutes * 2 * ClinicWards {
		row(time.Duration(i)*time.Minute/(2*ClinicWards), i)
	}
	row(0, 1)
	fmt.Fprintf(&out, "2025-01-01 00:05:59,ward1,%s,%[1]sNumber,1,\n", Word)
	fmt.Fprintf(&out, "%sTime,ward1,%[1]s,%d,1,\n", Word, int64(Least))
	fmt.Fprintf(&out, "2025-01-01 00:05:59,ward1,%s\xff,%d\n", Word, int64(Least))
	fmt.Fprintf(&out, ",ward1,%s,%d,1,\n", Word, int64(Least))
	return out.String()
}
