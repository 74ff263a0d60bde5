//go:build !amd64 || purego

package scan

func addVectorIndexers(map[string]indexer) {}
