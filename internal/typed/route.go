package typed

import (
	"fmt"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/rowtype"
	"github.com/headwater/headwater/internal/usercode"
)

// Route returns a grouping that gives each row to the instance that f chooses.
func Route[T any](in *rowtype.Type[T], f func(row T, instances int) int) usercode.NewRouter {
	return func(operator string) usercode.Router {
		return &router[T]{f: f, decoder: in.NewDecoder(false), where: "the grouping of " + usercode.Where(operator)}
	}
}

type router[T any] struct {
	f       func(T, int) int
	decoder *rowtype.Decoder[T]
	where   string
}

func (r *router[T]) Route(in []*batch.Column, rows []uint32, instances [][]uint32, failed *batch.Failures) {
	values, rows := r.decoder.Decode(in, rows, failed)
	eachRow(r.where, rows, failed, func(at *int) {
		for i := *at; i < len(values); i++ {
			*at = i
			if to := r.f(values[i], len(instances)); to >= 0 && to < len(instances) {
				instances[to] = append(instances[to], rows[i])
			} else {
				failed.Add(int(rows[i]), fmt.Sprintf("%s chose instance %d; it must return 0 to %d", r.where, to, len(instances)-1))
			}
		}
	})
}
