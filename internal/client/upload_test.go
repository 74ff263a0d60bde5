package client

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/api"
	"github.com/headwater/headwater/internal/program"
)

func TestAnUploadSkipsWhatTheHubHasAndOutlastsACut(t *testing.T) {
	plain := bytes.Repeat([]byte("binary"), 200_000)
	manifest, err := program.Scan(bytes.NewReader(plain))
	require.NoError(t, err)
	b := program.Binary{Manifest: manifest, Path: filepath.Join(t.TempDir(), "job")}
	require.NoError(t, os.WriteFile(b.Path, plain, 0o600))

	var mu sync.Mutex
	var got []int
	mux, stored := http.NewServeMux(), 3
	mux.HandleFunc(api.RouteUpload, func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		_, _ = io.Copy(io.Discard, r.Body)
		chunk, _ := strconv.Atoi(r.PathValue("chunk"))
		if got = append(got, chunk); chunk == stored {
			if stored++; chunk == 4 {
				hangUp(w, r)
			}
		}
		_ = json.NewEncoder(w).Encode(api.Upload{Stored: stored, Chunks: b.Chunks()})
	})
	_, c := start(t, mux.ServeHTTP)
	sent, err := c.Upload(t.Context(), b, func(api.Upload) {})
	require.NoError(t, err)
	require.Positive(t, sent)
	sent, err = c.Upload(t.Context(), b, func(api.Upload) {})
	require.NoError(t, err)
	require.Zero(t, sent)
	mu.Lock()
	defer mu.Unlock()
	require.Equal(t, []int{0, 3, 4, 4, 5, 0}, got)
}
