// Sqlfunction is a SQL pipeline that calls a Go function. The function runs at the ships, so only
// each hour's counts cross the WAN.
package main

import (
	_ "embed"
	"fmt"
	"math"

	"github.com/headwater/headwater"
)

//go:embed pipeline.sql
var statements string

// distanceKM returns the distance between two points along the Earth's surface. Its error rejects the row.
func distanceKM(lat1, lon1, lat2, lon2 float64) (float64, error) {
	if math.Abs(lat1) > 90 || math.Abs(lat2) > 90 {
		return 0, fmt.Errorf("the latitudes %g and %g are not both on Earth", lat1, lat2)
	}
	const radius, radian = 6371, math.Pi / 180
	north, east := math.Sin((lat2-lat1)*radian/2), math.Sin((lon2-lon1)*radian/2)
	return 2 * radius * math.Asin(math.Sqrt(north*north+math.Cos(lat1*radian)*math.Cos(lat2*radian)*east*east)), nil
}

func pipeline() *headwater.Pipeline {
	p := headwater.New()
	p.RegisterFunction("distance_km", distanceKM)
	p.SQL(statements)
	return p
}

func main() { headwater.Main(pipeline()) }
