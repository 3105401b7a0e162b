package textfile

// PlainDates returns the layouts of dates that read one way only.
func PlainDates() []string {
	return []string{
		"2006-1-2", "2006/1/2", "2006.1.2", "2006年1月2日", "2.1.2006", "2.1.06",
		"2 Jan 2006", "2 January 2006", "2-Jan-2006", "2-Jan-06", "Jan 2 2006", "Jan 2, 2006", "January 2, 2006", "Mon, 2 Jan 2006",
	}
}
