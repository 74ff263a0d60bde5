package manager

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/headwater/headwater/internal/api"
	"github.com/headwater/headwater/internal/broker"
	"github.com/headwater/headwater/internal/fleet"
	"github.com/headwater/headwater/internal/program"
)

const (
	maxBinaries = 1000
	// maxBinaryBytes bounds the sum of their sizes. Packed, they take less than half of that.
	maxBinaryBytes = 16 << 30
	// uploadLife is how long an upload may be resumed, or wait for its submission.
	uploadLife = 24 * time.Hour
)

// binary is the record of one that the store may hold. It is written before the first chunk.
type binary struct {
	ID   string `json:"id"`
	Size int64  `json:"size"`
	// Until is how long it is kept if no version has it.
	Until time.Time `json:"until,omitzero"`
}

// upload takes one chunk. Any but the next that is due changes nothing, so it may be repeated.
func (m *Manager) upload(r *http.Request) (any, error) {
	ctx, id := r.Context(), r.PathValue("id")
	chunk, err := strconv.Atoi(r.PathValue("chunk"))
	if err != nil || chunk < 0 || !program.IsID(id) {
		return nil, api.Errorf(http.StatusBadRequest, "the path must have a binary's id, and the number of a chunk").WithHint("see docs/api.md")
	}
	data, err := io.ReadAll(io.LimitReader(r.Body, program.MaxChunkBytes+1))
	switch {
	case err != nil:
		return nil, api.Errorf(http.StatusBadRequest, "cannot read the chunk: %v", err)
	case len(data) > program.MaxChunkBytes:
		return nil, api.Errorf(http.StatusRequestEntityTooLarge, "the chunk is over the limit of %d bytes", program.MaxChunkBytes)
	case chunk == 0:
		if err := m.beginUpload(ctx, id, data); err != nil {
			return nil, err
		}
	}
	stored, err := m.openBinary(ctx, id)
	if err != nil {
		return nil, err
	}
	if stored.Have == 0 && chunk > 0 {
		return nil, notUploaded(id)
	}
	if chunk == stored.Have && !stored.Whole() {
		if err := m.addChunk(stored, data); err != nil {
			return nil, err
		}
		if stored.Whole() {
			m.audit(r, "uploaded the binary "+id)
		}
	}
	return api.Upload{Stored: stored.Have, Chunks: stored.Manifest.Chunks()}, nil
}

func (m *Manager) addChunk(stored *program.Stored, data []byte) error {
	if m.DiskFull() {
		return api.Errorf(http.StatusConflict, "the disk of the hub's node %s is full", m.Name.Node).WithHint("make room, and submit again")
	}
	err := stored.Add(data)
	if errors.Is(err, program.ErrDamaged) {
		return api.Errorf(http.StatusBadRequest, "%v", err)
	}
	if errors.Is(err, broker.ErrConflict) { // Somebody else is uploading the same.
		err = stored.Refresh()
	}
	if err != nil {
		return unavailable(err)
	}
	return nil
}

// beginUpload makes room for a binary, and drops what is stored of it if that is damaged.
func (m *Manager) beginUpload(ctx context.Context, id string, data []byte) error {
	manifest, err := program.ParseManifest(id, data)
	if err != nil {
		return api.Errorf(http.StatusBadRequest, "%v", err)
	}
	_, err = update(ctx, m.records, key(kindBinary, id), func(old *binary) (*binary, error) {
		all, size := m.records.state().binaries, manifest.Size()
		for _, b := range all {
			size += b.Size
		}
		if old == nil && (len(all) >= maxBinaries || size > maxBinaryBytes) {
			return nil, api.Errorf(http.StatusConflict, "a fleet may have %d binaries, of %d GiB in all", maxBinaries, maxBinaryBytes>>30).
				WithHint("remove a Go program and its versions with `headwater stop --delete NAME`")
		}
		return &binary{ID: id, Size: manifest.Size(), Until: time.Now().UTC().Add(uploadLife)}, nil
	})
	if err != nil {
		return err
	}
	stored, err := m.binaries.Open(ctx, id)
	if err == nil {
		err = stored.Unpack(io.Discard)
	}
	if errors.Is(err, program.ErrDamaged) {
		m.Log.Warn(fmt.Sprintf("the binary %s is damaged (%v), and is being uploaded again", id, err))
		err = m.binaries.Delete(ctx, id)
	}
	if err != nil {
		return unavailable(err)
	}
	return nil
}

func notUploaded(id string) error {
	return api.Errorf(http.StatusNotFound, "the hub lacks all or part of the binary %.64s", id).
		WithHint("submit the program from its source, which uploads it")
}

func (m *Manager) openBinary(ctx context.Context, id string) (*program.Stored, error) {
	if b, _ := get[binary](m.records, key(kindBinary, id)); b == nil {
		return nil, notUploaded(id)
	}
	stored, err := m.binaries.Open(ctx, id)
	if errors.Is(err, program.ErrDamaged) {
		return nil, notUploaded(id)
	} else if err != nil {
		return nil, unavailable(err)
	}
	return stored, nil
}

// checkBinaries refuses those that a submission may not have. A trial comes before the upload.
func (m *Manager) checkBinaries(ctx context.Context, in api.Submission) error {
	switch {
	case in.Flow == "" && len(in.Binaries) > 0:
		return api.Errorf(http.StatusBadRequest, "only a Go program has binaries")
	case in.Flow != "" && len(in.Binaries) == 0 && !in.DryRun, len(in.Binaries) > program.MaxPlatforms:
		return api.Errorf(http.StatusBadRequest, "a Go program needs binaries for 1 to %d platforms", program.MaxPlatforms)
	}
	for platform, id := range in.Binaries {
		if full, _ := program.ParsePlatform(platform); full == "" || full != platform || !program.IsID(id) {
			return api.Errorf(http.StatusBadRequest, "%.80q and %.80q are not a platform and the id of a binary", platform, id).WithHint("see docs/api.md")
		}
		if in.DryRun {
			continue
		}
		if stored, err := m.openBinary(ctx, id); err != nil {
			return err
		} else if !stored.Whole() {
			return notUploaded(id)
		}
	}
	return nil
}

// claimBinaries leaves it to the versions that have them how long binaries are kept.
func (m *Manager) claimBinaries(ctx context.Context, binaries fleet.Binaries) {
	for _, id := range binaries {
		_, _ = update(ctx, m.records, key(kindBinary, id), func(old *binary) (*binary, error) { // At worst it stays for uploadLife.
			if old == nil {
				return nil, nil
			}
			return &binary{ID: id, Size: old.Size}, nil
		})
	}
}

// dropBinaries deletes those that nothing needs.
func (m *Manager) dropBinaries(ctx context.Context) error {
	var errs []error
	for _, b := range m.records.state().binaries {
		dropped := false
		_, err := update(ctx, m.records, key(kindBinary, b.ID), func(old *binary) (*binary, error) {
			if dropped = old != nil && time.Now().After(old.Until) && !m.records.state().Uses(b.ID); dropped {
				return nil, nil
			}
			return old, nil
		})
		if err == nil && dropped {
			err = m.binaries.Delete(ctx, b.ID)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// sweepBinaries deletes the chunks that have outlived their record, as by a crash.
func (m *Manager) sweepBinaries(ctx context.Context) error {
	ids, err := m.binaries.IDs(ctx)
	if err != nil || len(ids) == 0 {
		return err
	}
	if err := m.records.refresh(ctx); err != nil {
		return err
	}
	for _, id := range ids {
		if s := m.records.state(); !s.Uses(id) && !slices.ContainsFunc(s.binaries, func(b *binary) bool { return b.ID == id }) {
			err = errors.Join(err, m.binaries.Delete(ctx, id))
		}
	}
	return err
}

// chunk gives a site a chunk of a binary that it is assigned.
func (m *Manager) chunk(ctx context.Context, site string, body []byte) ([]byte, error) {
	want, err := fleet.Decode[fleet.Chunk](body)
	if err != nil {
		return nil, err
	}
	assigned := func() bool {
		s := m.records.state()
		return s.assignment(s.Site(site)).Uses(want.Binary) // A site's record is never deleted.
	}
	if !assigned() && (m.records.refresh(ctx) != nil || !assigned()) || want.Number < 0 {
		return nil, errors.New("the site is not assigned that binary")
	}
	data, err := m.binaries.Chunk(ctx, want.Binary, want.Number)
	if errors.Is(err, program.ErrDamaged) {
		return nil, nil
	}
	return data, err
}
