package manager

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/headwater/headwater/internal/api"
	"github.com/headwater/headwater/internal/fleet"
)

// A backup is, in zstd: backupMagic, a BackupHeader on one line, and a dump of the hub's store.
const (
	backupMagic     = "headwater backup\n"
	maxHeaderBytes  = 64 << 10
	maxBackupWindow = 8 << 20
)

// BackupHeader says what a backup is of.
type BackupHeader struct {
	Site      string    `json:"site"`
	Taken     time.Time `json:"taken"`
	Authority string    `json:"authority"`
}

func (m *Manager) backup(w http.ResponseWriter, r *http.Request) {
	authority, err := m.authority()
	if err != nil {
		Reply(w, nil, err)
		return
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	packer, _ := zstd.NewWriter(w, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(maxBackupWindow/8)) // These options are valid.
	header := BackupHeader{Site: m.Name.Site, Taken: time.Now().UTC(), Authority: string(authority.Marshal())}
	_, err = fmt.Fprintf(packer, "%s%s\n", backupMagic, fleet.Encode(header))
	if err == nil {
		err = m.Site.Broker().Dump(r.Context(), packer)
	}
	if err == nil {
		err = packer.Close()
	}
	if err != nil {
		m.Log.Warn("a backup broke off: " + err.Error())
		panic(http.ErrAbortHandler) // The client must not take what it has for a whole reply.
	}
	m.audit(r, "took a backup")
}

// ReadBackup returns the header of a backup, and the dump that follows it.
func ReadBackup(r io.Reader) (BackupHeader, io.ReadCloser, error) {
	unpacker, _ := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxBackupWindow)) // These options are valid.
	dump := struct {
		*bufio.Reader
		io.Closer
	}{bufio.NewReaderSize(unpacker, maxHeaderBytes), unpacker.IOReadCloser()}
	var header BackupHeader
	line, err := dump.ReadSlice('\n')
	if err != nil || !bytes.Equal(line, []byte(backupMagic)) {
		err = errors.New("it is not a file that `headwater backup` wrote, or its start is damaged")
	} else if line, err = dump.ReadSlice('\n'); err == nil {
		header, err = fleet.Decode[BackupHeader](line)
	}
	if err != nil {
		unpacker.Close()
		return BackupHeader{}, nil, err
	}
	return header, dump, nil
}

func (m *Manager) restore(r *http.Request) (any, error) {
	if s := m.records.state(); len(s.Sites) > 1 || len(s.Nodes(s.Home)) > 1 || len(s.Pipelines) > 0 {
		return nil, api.Errorf(http.StatusConflict, "this hub has sites, nodes or pipelines, which a backup would replace").
			WithHint("start a hub with an empty data directory, and restore to that")
	}
	header, err := m.Restore(r.Body)
	if err != nil {
		return nil, err
	}
	m.audit(r, "restored the backup of "+header.Taken.Format(time.RFC3339))
	return api.Restored{Site: header.Site, Taken: header.Taken}, nil
}
