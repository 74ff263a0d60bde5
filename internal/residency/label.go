package residency

import (
	"slices"

	"github.com/headwater/headwater/internal/topology"
)

// Tie is a rule that holds for some values.
type Tie struct {
	*Rule
	// Code names the last Go code that they came out of, if any.
	Code string
}

// Label is the rules that hold for some values; none, if they are free. Of rules that have the same
// effect it keeps only the first, so it stays short however many sites there are. It never changes.
type Label []Tie

// Reach returns the strictest.
func (l Label) Reach() (reach Reach) {
	for _, tie := range l {
		reach = max(reach, tie.Reach)
	}
	return reach
}

// Barring returns a rule that keeps the values from going between two sites.
func (l Label) Barring(from, to *topology.Site) (Tie, bool) {
	return l.find(func(tie Tie) bool { return !tie.Reach.Allows(from, to) })
}

// Distrusting returns a rule that does not vouch for a sink.
func (l Label) Distrusting(sink string) (Tie, bool) {
	return l.find(func(tie Tie) bool { return !trusted(tie.trust.sinks, sink) })
}

// find returns the strictest tie that matches.
func (l Label) find(matches func(Tie) bool) (found Tie, ok bool) {
	for _, tie := range l {
		if matches(tie) && (!ok || tie.Reach > found.Reach) {
			found, ok = tie, true
		}
	}
	return found, ok
}

// Join returns the label of values that are made from any of some others.
func Join(labels ...Label) (all Label) {
	for _, l := range labels {
		for _, tie := range l {
			if !slices.ContainsFunc(all, func(has Tie) bool { return has.Reach == tie.Reach && has.trust == tie.trust }) {
				all = append(all, tie)
			}
		}
	}
	return all
}

// unless returns the ties whose rules do not vouch for some Go code.
func (l Label) unless(code string) Label {
	return slices.DeleteFunc(slices.Clone(l), func(tie Tie) bool { return trusted(tie.trust.code, code) })
}

// through returns the label of what Go code makes of the values.
func (l Label) through(code string) (out Label) {
	for _, tie := range l.unless(code) {
		out = append(out, Tie{tie.Rule, code})
	}
	return out
}

// Stream has the labels of all that a step gives.
type Stream struct {
	Columns []Label
	// Origin is for what a row knows of where it was read: its split, its line and the watermark there.
	Origin Label
	Time   Label // For the watermark.
	// Record is for the bytes and rows that lie behind it at this site, which a reject or an error may show.
	Record Label

	// Summed is for the values behind the sums of partials. Those may leave, but the fewer rows a sum has, the more it tells.
	Summed Label
	// Of partials only: what each column is, and the labels of the results that they merge into.
	parts   []Part
	results []Label
}

// Reach returns the strictest of all its labels.
func (s Stream) Reach() Reach {
	return Join(Join(s.Columns...), s.Origin, s.Time, s.Record).Reach()
}

// Part describes a column of partials.
type Part struct {
	Way string // As in "as a key". It is empty for a column that is as in the rows.
	// Counted says that the result holds no value, although the partial does.
	Counted bool
	Key     bool
}

// Part describes one of its columns.
func (s Stream) Part(column int) Part {
	if column < len(s.parts) {
		return s.parts[column]
	}
	return Part{}
}

// Union returns the labels of the rows of several streams, which have so many columns.
func Union(width int, streams ...Stream) Stream {
	all := Stream{Columns: make([]Label, width)}
	for _, s := range streams {
		for i, l := range s.Columns[:min(width, len(s.Columns))] {
			all.Columns[i] = Join(all.Columns[i], l)
		}
		if all.results == nil && s.results != nil {
			all.parts, all.results = s.parts, make([]Label, len(s.results))
		}
		for i, l := range s.results {
			all.results[i] = Join(all.results[i], l)
		}
		all.Origin, all.Time, all.Record = Join(all.Origin, s.Origin), Join(all.Time, s.Time), Join(all.Record, s.Record)
		all.Summed = Join(all.Summed, s.Summed)
	}
	return all
}

// pick returns the labels of some columns. It passes over the index -1.
func (s Stream) pick(columns ...int) (labels []Label) {
	for _, column := range columns {
		if column >= 0 {
			labels = append(labels, s.Columns[column])
		}
	}
	return labels
}

// any returns the label of a value that is made from some columns.
func (s Stream) any(columns ...int) Label { return Join(s.pick(columns...)...) }
