package rowtype

// ColumnName returns the name of the column of a field that has no tag.
func ColumnName(field string) string { return snakeCase(field) }
