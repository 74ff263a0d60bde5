package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/headwater/headwater/internal/api"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/human"
	"github.com/headwater/headwater/internal/program"
)

// shipment is a Go program on its way to the hub.
type shipment struct {
	source    string
	platforms []string // Those that were asked for.
	dir       string
	built     map[string]program.Binary // By platform.
}

func (f *submitFlags) readProgram(path string) error {
	whole, err := filepath.Abs(path)
	if err == nil {
		_, err = os.Stat(path)
	}
	if err != nil {
		return unreadable(path, "program", err)
	}
	f.File, f.shipment = filepath.Base(whole), &shipment{source: path, built: map[string]program.Binary{}}
	f.name = cmp.Or(f.name, strings.TrimSuffix(f.File, ".go"))
	for _, text := range f.platforms {
		platform, err := program.ParsePlatform(text)
		if err != nil {
			return err
		}
		f.shipment.platforms = append(f.shipment.platforms, platform)
	}
	return nil
}

// buildProgram fills in the submission's Flow and Binaries. The hub sees the pipeline before any
// build for another platform, which may take minutes.
func (f *submitFlags) buildProgram(ctx context.Context, s *session) (err error) {
	p := f.shipment
	if err := p.build(ctx, s, program.Native()); err != nil {
		return err
	}
	if f.Flow, err = p.built[program.Native()].Describe(ctx); err != nil {
		return quote(s, err)
	}
	trial := f.Submission
	trial.DryRun = true
	a, err := f.send(ctx, s, trial)
	if err != nil {
		return err
	}
	needed := slices.Concat(a.value.Platforms, p.platforms)
	f.Binaries = map[string]string{}
	for _, platform := range slices.Concat(needed, a.value.OtherPlatforms) {
		spare := !slices.Contains(needed, platform)
		if spare && len(f.Binaries) >= program.MaxPlatforms {
			break
		}
		err := p.build(ctx, s, platform)
		if _, mistake := errors.AsType[*diag.Error](err); mistake && spare {
			s.say("warning: %v, so the nodes of that platform cannot join in later", err)
		} else if err != nil {
			return err
		} else {
			f.Binaries[platform] = p.built[platform].ID()
		}
	}
	if len(f.Binaries) == 0 { // No node takes programs yet.
		f.Binaries[program.Native()] = p.built[program.Native()].ID()
	}
	return nil
}

func (p *shipment) build(ctx context.Context, s *session, platform string) error {
	if _, done := p.built[platform]; done {
		return nil
	}
	if full, err := program.ParsePlatform(platform); err != nil || full != platform {
		return fmt.Errorf("the hub asks for a binary for %.80q, which is not a platform", platform)
	}
	s.say("Building %s for %s.", p.source, platform)
	binary, err := program.Build(ctx, p.source, platform, p.dir)
	if err == nil {
		p.built[platform] = binary
	}
	return quote(s, err)
}

// quote shows what the compiler or the program has said of an error, and returns that error.
func quote(s *session, err error) error {
	if failure, ok := errors.AsType[*program.Failure](err); ok {
		for line := range strings.Lines(failure.Output) {
			s.say("%s", strings.ReplaceAll(strings.TrimRight(line, "\r\n"), "\t", "    "))
		}
	}
	return err
}

func (f *submitFlags) upload(ctx context.Context, s *session) error {
	defer s.status("")
	for _, platform := range slices.Sorted(maps.Keys(f.Binaries)) {
		binary := f.shipment.built[platform]
		sent, err := s.Upload(ctx, binary, func(held api.Upload) {
			if s.errIsTerminal {
				s.status(fmt.Sprintf("Uploading the binary for %s: %d%%", platform, 100*held.Stored/binary.Chunks()))
			}
		})
		if err != nil {
			return err
		}
		if sent > 0 {
			s.say("Uploaded the binary for %s: %s, sent as %s.", platform, human.Bytes(binary.Size()), human.Bytes(sent))
		}
	}
	return nil
}
