package trace

import (
	"slices"
	"strings"
	"time"

	"moesim/internal/textfile"
)

// A reading is one way to take a file's dates: day first, or month first.
type reading struct {
	layouts []string
	last    int   // the layout that last worked
	origin  int64 // the first row's time
}

func newReading(dates ...string) *reading {
	r := new(reading)
	for _, date := range append(dates, textfile.PlainDates()...) {
		for _, clock := range []string{" 15:04:05", "T15:04:05", " 3:04:05 PM", ", 15:04:05", ", 3:04:05 PM"} {
			for _, zone := range []string{"", "Z07:00", "Z0700", "Z07", " Z07:00", " Z0700", " UTC", " GMT", " Z0700 MST"} {
				r.layouts = append(r.layouts, date+clock+zone)
			}
		}
	}
	r.layouts = append(r.layouts, time.ANSIC)
	return r
}

// parse returns Unix microseconds. A time without a zone is taken as UTC.
func (r *reading) parse(text string) (int64, bool) {
	for i := range r.layouts {
		i = (r.last + i) % len(r.layouts)
		if t, err := time.ParseInLocation(r.layouts[i], text, time.UTC); err == nil {
			r.last = i
			return t.Round(time.Microsecond).UnixMicro(), true
		}
	}
	return 0, false
}

// A calendar reads dates. Only the gaps between them matter, so it follows
// both readings of 01/02/2024 until one fails or they disagree on a gap.
type calendar struct {
	readings []*reading
	started  bool

	// The text around the seconds of the last date that was parsed in full, and
	// the start of its minute. Most rows differ from it only in their seconds.
	head, tail string
	minute     int64
}

func newCalendar() *calendar {
	return &calendar{readings: []*reading{
		newReading("1/2/2006", "1/2/06", "1-2-2006"),
		newReading("2/1/2006", "2/1/06", "2-1-2006"),
	}}
}

// read returns the microseconds since the first date that it was given, or what is wrong with this one.
func (c *calendar) read(text string) (micros int64, fault string) {
	if rest, ok := strings.CutPrefix(text, c.head); ok && c.head != "" {
		if seconds, tail, ok := cutSeconds(rest); ok && tail == c.tail {
			return c.minute + seconds, ""
		}
	}
	micros, fault = c.parse(text)
	if fault != "" {
		return 0, fault
	}
	// The seconds follow the minutes, which follow the first colon.
	if colon := strings.IndexByte(text, ':'); colon >= 0 && colon+4 < len(text) && text[colon+3] == ':' {
		if seconds, tail, ok := cutSeconds(text[colon+4:]); ok {
			c.head, c.tail, c.minute = text[:colon+4], tail, micros-seconds
		}
	}
	return micros, ""
}

func (c *calendar) parse(text string) (micros int64, fault string) {
	text = strings.ToUpper(strings.Join(strings.Fields(text), " "))
	var gaps []int64
	c.readings = slices.DeleteFunc(c.readings, func(r *reading) bool {
		t, ok := r.parse(text)
		if ok {
			if !c.started {
				r.origin = t
			}
			gaps = append(gaps, t-r.origin)
		}
		return !ok
	})
	c.started = true
	switch {
	case len(gaps) == 0:
		return 0, "is not a date with a time to the second"
	case gaps[0] != gaps[len(gaps)-1]:
		return 0, "could have the day or the month first"
	}
	return gaps[0], ""
}

// cutSeconds reads two digits and any fraction, as microseconds.
func cutSeconds(text string) (micros int64, rest string, ok bool) {
	if len(text) < 2 || text[0]-'0' > 5 || text[1]-'0' > 9 {
		return 0, "", false
	}
	seconds, tenths, n := int64(text[0]-'0')*10+int64(text[1]-'0'), int64(0), 2
	if len(text) > 3 && (text[2] == '.' || text[2] == ',') && text[3]-'0' <= 9 {
		// The seventh place, in tenths of a microsecond, decides the rounding.
		place := int64(1e6)
		for n = 3; n < len(text) && text[n]-'0' <= 9; n++ {
			tenths += place * int64(text[n]-'0')
			place /= 10
		}
	}
	return seconds*1e6 + (tenths+5)/10, text[n:], true
}
