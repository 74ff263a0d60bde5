package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/headwater/headwater/internal/api"
	"github.com/headwater/headwater/internal/cli/show"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/disk"
	"github.com/headwater/headwater/internal/human"
	"github.com/headwater/headwater/internal/nodeconfig"
)

func backupCommand() *cobra.Command {
	var force bool
	command := callsHub(&cobra.Command{
		Use:   "backup FILE",
		Short: "Save the first hub: its CA, sites, pipelines and state",
		Long: "Backup copies the first hub to a file while it runs. The file appears whole or not at all, and\n" +
			"only its owner can read it. It holds the key of the fleet's CA, so keep it as a secret.",
		Example: "  headwater backup hub.backup",
		Args:    takesOne("file"),
		PreRunE: func(_ *cobra.Command, args []string) error { return checkBackupPath(args[0], force) },
	}, func(ctx context.Context, s *session, args []string) error {
		size, err := saveBackup(ctx, s, args[0])
		if err != nil {
			return err
		}
		return s.result(map[string]any{"file": args[0], "bytes": size},
			show.Lines(fmt.Sprintf("Wrote %s to %s. It holds the key of the fleet's CA, so keep it as a secret.", human.Bytes(size), args[0])))
	})
	command.Flags().BoolVar(&force, "force", false, "replace the file, once the new backup is whole")
	return command
}

func checkBackupPath(path string, force bool) error {
	info, err := os.Lstat(path)
	switch {
	case path == "" || path == "-" || err == nil && !info.Mode().IsRegular():
		return diag.Errorf(diag.Pos{}, "%q is not a plain file", path).WithHint("give the path of a new file")
	case err == nil && !force:
		return diag.Errorf(diag.Pos{}, "%s exists", path).WithHint("give another name, or --force to replace it")
	}
	return nil
}

func saveBackup(ctx context.Context, s *session, path string) (size int64, err error) {
	dir := filepath.Dir(path)
	file, err := os.CreateTemp(dir, ".headwater-backup-*") // With mode 0600.
	if err != nil {
		return 0, diag.Errorf(diag.Pos{}, "cannot write a file in %s: %v", dir, errors.Unwrap(err)).WithHint("give a path in a folder that exists, and that you may write to")
	}
	defer os.Remove(file.Name())
	defer file.Close()
	if size, err = s.Backup(ctx, file); err != nil {
		return 0, err
	}
	if err = errors.Join(file.Sync(), file.Close()); err == nil {
		err = cmp.Or(os.Rename(file.Name(), path), disk.SyncFolder(dir))
	}
	if err != nil {
		return 0, fmt.Errorf("cannot save the backup: %w", err)
	}
	return size, nil
}

func restoreCommand() *cobra.Command {
	return callsHub(&cobra.Command{
		Use:   "restore FILE",
		Short: "Make a new, empty hub into the one that a backup holds",
		Long: "Restore sends a backup to a hub that was just started on an empty data directory, at the old\n" +
			"hub's address. That starts again as the old one, and the sites return by themselves.",
		Example: "  headwater restore hub.backup",
		Args:    takesOne("backup file"),
	}, func(ctx context.Context, s *session, args []string) error {
		info, err := os.Stat(args[0])
		if err != nil {
			return unreadable(args[0], "backup", err)
		}
		if !info.Mode().IsRegular() || info.Size() == 0 {
			return diag.Errorf(diag.Pos{}, "%s is empty, or not a plain file", args[0]).WithHint("give a file that `headwater backup` wrote")
		}
		file, err := os.Open(args[0])
		if err != nil {
			return unreadable(args[0], "backup", err)
		}
		defer file.Close()
		return restore(ctx, s, file, info.Size())
	})
}

func restore(ctx context.Context, s *session, archive io.ReaderAt, size int64) error {
	oldToken, _ := nodeconfig.ReadTokenFile(s.ownToken) // Without one, there is nothing to wait for.
	var a answer[api.Restored]
	if err := s.Restore(ctx, archive, size, &a); err != nil {
		return err
	}
	outcome := "The hub is starting again as %s, from the backup of %s. It will take that fleet's tokens, and no others."
	if oldToken != "" && awaitNewToken(ctx, s.ownToken, oldToken) {
		outcome = "The hub has started again as %s, from the backup of %s."
	}
	return s.result(a, show.Lines(fmt.Sprintf(outcome, a.value.Site, a.value.Taken.UTC().Format(time.RFC3339)),
		"Tokens and sites that were revoked since then work again: check `headwater token list` and `headwater sites`."))
}

// awaitNewToken reports whether a hub has replaced its own token, which the next command will need.
func awaitNewToken(ctx context.Context, path, old string) bool {
	const longest, pause = 2 * time.Minute, 100 * time.Millisecond
	for deadline := time.Now().Add(longest); ctx.Err() == nil && time.Now().Before(deadline); time.Sleep(pause) {
		if token, _ := nodeconfig.ReadTokenFile(path); token != "" && token != old {
			return true
		}
	}
	return false
}
