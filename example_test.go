package headwater_test

import (
	"context"
	"log"
	"time"

	"github.com/headwater/headwater"
)

type Sale struct {
	Time  time.Time `headwater:"ts"`
	Item  string
	Price float64
}

type Takings struct {
	Item  string
	Total float64
}

type till struct{ total float64 }

func (t *till) Add(s Sale)        { t.total += s.Price }
func (t *till) Merge(other *till) { t.total += other.total }

// Each shop adds up its own sales, and the hub adds up the shops.
func Example() {
	p := headwater.New()
	sales := headwater.From[Sale](p, "sales", headwater.File("examples/shops/*.csv"), headwater.EventTime("ts", 5*time.Second))
	tea := sales.Filter(func(s Sale) bool { return s.Item == "tea" })
	items := headwater.KeyBy(tea, func(s Sale) string { return s.Item })
	headwater.Aggregate(items, headwater.Tumbling(24*time.Hour), func(item string, _ headwater.Span, t *till) Takings {
		return Takings{item, t.total}
	}).Print()

	if err := p.Run(context.Background()); err != nil { // A program's main calls headwater.Main(p).
		log.Fatal(err)
	}
	// Output: {"item":"tea","total":3.75}
}

// In a local task, each shop watches its own sales, and needs no link to do so.
func ExampleProcess() {
	p := headwater.New()
	shop := p.LocalTask("shop")
	sales := headwater.From[Sale](p, "sales", headwater.File("examples/shops/lyon.csv"), headwater.EventTime("ts", 5*time.Second))
	all := headwater.KeyBy(sales, func(Sale) struct{} { return struct{}{} })
	records := headwater.Process(all, func(c headwater.Context[struct{}, float64, Sale], s Sale) error {
		if dearest := c.State(); s.Price > *dearest {
			*dearest = s.Price
			c.Emit(s)
		}
		return nil
	}, nil, shop)
	records.To("records", headwater.With{"connector": "print"}, shop)

	if err := p.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output: {"ts":"2025-03-01T09:05:00Z","item":"coffee","price":2.5}
}
