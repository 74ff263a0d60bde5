package journal

import (
	"context"
	"log/slog"
	"strconv"
	"strings"

	"github.com/headwater/headwater/internal/diag"
)

const (
	maxMessageBytes  = 2 << 10
	maxPipelineBytes = 256
)

// handler turns records into messages of one line.
type handler struct {
	journal  *Journal
	pipeline string
	groups   string // The open ones, each with a dot after it.
	attrs    string // Each with a space before it.
}

func (handler) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }

func (h handler) Handle(_ context.Context, r slog.Record) error {
	for a := range r.Attrs {
		h.add(h.groups, a)
	}
	h.journal.log(message{
		level:    strings.ToLower(r.Level.String()),
		pipeline: oneLine(h.pipeline, maxPipelineBytes),
		text:     oneLine(r.Message+h.attrs, maxMessageBytes),
	})
	return nil
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	for _, a := range attrs {
		h.add(h.groups, a)
	}
	return h
}

func (h handler) WithGroup(name string) slog.Handler {
	h.groups += name + "."
	return h
}

func (h *handler) add(groups string, a slog.Attr) {
	value := a.Value.Resolve()
	switch {
	case value.Kind() == slog.KindGroup:
		if a.Key != "" {
			groups += a.Key + "."
		}
		for _, member := range value.Group() {
			h.add(groups, member)
		}
	case a.Key == "":
	case groups+a.Key == "pipeline":
		h.pipeline = value.String()
	default:
		text := value.String()
		if text == "" || strings.ContainsAny(text, " \"=\n") {
			text = strconv.Quote(text)
		}
		h.attrs += " " + groups + a.Key + "=" + text
	}
}

var lineBreaks = strings.NewReplacer("\r\n", "; ", "\n", "; ", "\t", " ")

// oneLine returns text that can neither steer a terminal nor pass for another line.
func oneLine(text string, maxBytes int) string {
	const cut = "…"
	text = diag.Printable(lineBreaks.Replace(strings.TrimSpace(text)))
	if len(text) <= maxBytes {
		return text
	}
	return strings.ToValidUTF8(text[:maxBytes-len(cut)], "") + cut
}
