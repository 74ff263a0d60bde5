package program

import (
	"regexp"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/headwater/headwater/internal/diag"
)

// MaxPlatforms is for how many a program may be built.
const MaxPlatforms = 16

// A platform is GOOS/GOARCH, and for 32-bit ARM also GOARM, as in linux/arm/v6.
var platformShape = regexp.MustCompile(`^[a-z0-9]{1,16}/(arm/v[5-7]|[a-z0-9]{1,16})$`)

// Native returns the platform of this process.
func Native() string {
	platform := runtime.GOOS + "/" + runtime.GOARCH
	if info, ok := debug.ReadBuildInfo(); ok && runtime.GOARCH == "arm" {
		for _, setting := range info.Settings {
			if version, _, _ := strings.Cut(setting.Value, ","); setting.Key == "GOARM" {
				return platform + "/v" + version
			}
		}
	}
	platform, _ = ParsePlatform(platform) // Go's names have that shape.
	return platform
}

// ParsePlatform returns the full name of a platform. Only Go knows whether it can build for it.
func ParsePlatform(text string) (string, error) {
	if !platformShape.MatchString(text) {
		return "", diag.Errorf(diag.Pos{}, "%.80q is not a platform", text).
			WithHint("give one such as linux/amd64, linux/arm64 or linux/arm/v6; `go tool dist list` lists them")
	}
	if strings.HasSuffix(text, "/arm") {
		text += "/v7"
	}
	return text, nil
}

// buildEnv returns the settings that make Go build for every machine of a platform.
func buildEnv(platform string) []string {
	parts := append(strings.Split(platform, "/"), "v7")
	return []string{"CGO_ENABLED=0", "GOOS=" + parts[0], "GOARCH=" + parts[1], "GOARM=" + parts[2][1:], "GOAMD64=v1", "GOARM64=v8.0"}
}
