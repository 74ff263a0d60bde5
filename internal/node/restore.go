package node

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/headwater/headwater/internal/agent"
	"github.com/headwater/headwater/internal/api"
	"github.com/headwater/headwater/internal/broker"
	"github.com/headwater/headwater/internal/disk"
	"github.com/headwater/headwater/internal/identity"
	"github.com/headwater/headwater/internal/manager"
)

// replyTime lets the answer to a restore leave before the node starts again.
const replyTime = 300 * time.Millisecond

// takeBackup stores a backup, checks all of it, and has the node start again from it. The file stays
// until the restore is complete, so a crash repeats that.
func (n *node) takeBackup(archive io.Reader) (header manager.BackupHeader, err error) {
	file, err := os.CreateTemp(n.settings.DataDir, restoreFile+"-")
	if err != nil {
		return header, err
	}
	defer os.Remove(file.Name())
	_, err = io.Copy(file, archive)
	if err = cmp.Or(err, file.Sync(), file.Close()); err != nil {
		return header, fmt.Errorf("cannot store the backup: %w", err)
	}
	header, dump, err := openBackup(file.Name())
	if err == nil {
		_, err = identity.ParseAuthority([]byte(header.Authority))
		err = cmp.Or(err, broker.CheckDump(dump), dump.Close())
	}
	if err != nil {
		return header, api.Errorf(http.StatusBadRequest, "cannot read the backup: %v", err)
	}
	if cmp.Or(n.settings.Site, header.Site) != header.Site {
		return header, api.Errorf(http.StatusConflict, "the backup is of hub %s, and this node is set up as %s", header.Site, n.settings.Site).
			WithHint("start it with an empty data directory and --site %s", header.Site)
	}
	if err := cmp.Or(os.Rename(file.Name(), n.path(restoreFile)), disk.SyncFolder(n.settings.DataDir)); err != nil {
		return header, err
	}
	n.port.sick.Store(true) // Nothing that it takes from now on would be kept.
	time.AfterFunc(replyTime, func() { n.restart(errRestart) })
	return header, nil
}

func openBackup(path string) (manager.BackupHeader, io.ReadCloser, error) {
	file, err := os.Open(path)
	if err != nil {
		return manager.BackupHeader{}, nil, err
	}
	header, dump, err := manager.ReadBackup(file)
	if err != nil {
		return header, nil, errors.Join(err, file.Close())
	}
	return header, backupReader{dump, file}, nil
}

type backupReader struct {
	io.ReadCloser
	file *os.File
}

func (r backupReader) Close() error { return errors.Join(r.ReadCloser.Close(), r.file.Close()) }

func (n *node) backupDump() (io.ReadCloser, error) {
	_, dump, err := openBackup(n.path(restoreFile))
	return dump, err
}

// identifyFromBackup makes the node the first hub of a backup's fleet.
func (n *node) identifyFromBackup() error {
	header, dump, err := openBackup(n.path(restoreFile))
	if err != nil {
		return fmt.Errorf("cannot read %s: %w; delete it, and restore again", n.path(restoreFile), err)
	}
	defer dump.Close()
	authority, err := identity.ParseAuthority([]byte(header.Authority))
	if err != nil {
		return err
	}
	for _, path := range agent.Files(n.settings.DataDir) {
		if err := os.RemoveAll(path); err != nil {
			return err
		}
	}
	n.log.Info("restoring the backup of " + header.Taken.Format(time.RFC3339))
	return n.becomeFirstHub(authority, header.Site)
}

func (n *node) finishRestore() error {
	if !exists(n.path(restoreFile)) {
		return nil
	}
	return cmp.Or(os.Remove(n.path(restoreFile)), disk.SyncFolder(n.settings.DataDir))
}
