package headwater_test

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/headwater/headwater"
)

func ExamplePipeline_RegisterFunction() {
	p := headwater.New()
	p.RegisterFunction("host", func(address string) (string, error) {
		u, err := url.Parse(address)
		if err != nil {
			return "", err
		}
		return u.Hostname(), nil
	})
	p.SQL(`
		CREATE TABLE clicks (page STRING) WITH (
			'connector' = 'datagen', 'number-of-rows' = '1', 'fields.page.values' = 'https://example.com:8443/cart');
		SELECT host(page) AS host FROM clicks`)
	if err := p.Run(context.Background()); err != nil {
		fmt.Println(err)
	}
	// Output: {"host":"example.com"}
}

// Samples is an accumulator that keeps every value.
type Samples []float64

func (s *Samples) Add(v float64)        { *s = append(*s, v) }
func (s *Samples) Merge(other *Samples) { *s = append(*s, *other...) }

func ExampleRegisterAggregate() {
	p := headwater.New()
	headwater.RegisterAggregate[float64](p, "median", func(s *Samples) float64 {
		return slices.Sorted(slices.Values(*s))[len(*s)/2]
	})
	p.SQL(`
		CREATE TABLE requests (ms INT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts) WITH (
			'connector' = 'datagen', 'fields.ts.start' = '2025-01-01', 'fields.ts.step' = '1 s',
			'fields.ms.kind' = 'sequence', 'fields.ms.start' = '1', 'fields.ms.end' = '9');
		SELECT median(ms) AS median FROM TUMBLE(requests, ts, INTERVAL '1' MINUTE) GROUP BY window_start`)
	if err := p.Run(context.Background()); err != nil {
		fmt.Println(err)
	}
	// Output: {"median":5.0}
}

func ExampleRegisterSource() {
	type Options struct {
		Count int `default:"10"`
	}
	type Square struct{ N, Square int }

	p := headwater.New()
	headwater.RegisterSource(p, "squares", func(_ context.Context, t headwater.TableInfo[Options]) (headwater.Source[int, Square], error) {
		return headwater.Source[int, Square]{
			Read: func(_ context.Context, _ string, last int, emit func(Square, int) error) error {
				for n := last + 1; n <= t.Options.Count; n++ {
					if err := emit(Square{n, n * n}, n); err != nil {
						return err
					}
				}
				return nil
			},
		}, nil
	})
	p.SQL(`
		CREATE TABLE squares (square BIGINT) WITH ('connector' = 'squares', 'count' = '3');
		SELECT * FROM squares`)
	if err := p.Run(context.Background()); err != nil {
		fmt.Println(err)
	}
	// Output:
	// {"square":1}
	// {"square":4}
	// {"square":9}
}

func ExampleRegisterSink() {
	type Options struct{ Greeting string }
	type Guest struct{ Name string }

	p := headwater.New()
	headwater.RegisterSink(p, "greeter", func(_ context.Context, t headwater.TableInfo[Options]) (headwater.Sink[Guest], error) {
		return headwater.Sink[Guest]{Write: func(_ context.Context, guests []Guest) error {
			for _, g := range guests {
				fmt.Println(t.Options.Greeting, g.Name)
			}
			return nil
		}}, nil
	})
	guests := headwater.From[Guest](p, "guests", headwater.With{"connector": "datagen", "number-of-rows": "1", "fields.name.values": "Ada"})
	guests.To("door", headwater.With{"connector": "greeter", "greeting": "Welcome,"})
	if err := p.Run(context.Background()); err != nil {
		fmt.Println(err)
	}
	// Output: Welcome, Ada
}

func ExampleRegisterFormat() {
	type Entry struct {
		At      time.Time
		Message string
	}
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "pump.log")
	_ = os.WriteFile(path, []byte("# pump 7\n2025-01-01T08:00:00Z valve open\n"), 0o666)

	p := headwater.New()
	headwater.RegisterFormat(p, "log", func(context.Context, headwater.TableInfo[struct{}]) (headwater.Format[Entry], error) {
		return headwater.Format[Entry]{Parse: func(line string) (Entry, error) {
			if strings.HasPrefix(line, "#") {
				return Entry{}, headwater.SkipLine
			}
			stamp, message, _ := strings.Cut(line, " ")
			at, err := time.Parse(time.RFC3339, stamp)
			return Entry{at, message}, err
		}}, nil
	})
	headwater.From[Entry](p, "entries", headwater.File(path)).Print()
	if err := p.Run(context.Background()); err != nil {
		fmt.Println(err)
	}
	// Output: {"at":"2025-01-01T08:00:00Z","message":"valve open"}
}
