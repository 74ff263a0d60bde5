package main

// The tests lay other values over these.
const (
	rows    = "120000"
	rate    = "200"
	window  = 1 // In seconds.
	edition = "first"
)
