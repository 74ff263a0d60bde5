CREATE TABLE positions (
  ts TIMESTAMP(3), ship STRING, lat DOUBLE, lon DOUBLE,
  WATERMARK FOR ts AS ts - INTERVAL '1' MINUTE
) WITH ('connector' = 'filesystem', 'path' = 'data/*.csv', 'format' = 'csv');

-- The ships that came within 100 km of Rotterdam.
SELECT window_start, COUNT(DISTINCT ship) AS ships, ROUND(MIN(distance_km(lat, lon, 51.95, 4.14))) AS nearest_km
FROM TUMBLE(positions, ts, INTERVAL '1' HOUR)
WHERE distance_km(lat, lon, 51.95, 4.14) < 100
GROUP BY window_start, window_end;
