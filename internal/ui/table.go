package ui

import (
	"strings"
	"unicode/utf8"
)

// Table is rows of text under a heading.
type Table struct {
	Columns []Column
	Rows    [][]string
}

// Column is a heading. Figures are set to the right, and text to the left.
type Column struct {
	Name   string
	IsText bool
}

// NewTable returns an empty table. A name that starts with "<" heads a column of text.
func NewTable(names ...string) Table {
	var table Table
	for _, name := range names {
		name, isText := strings.CutPrefix(name, "<")
		table.Columns = append(table.Columns, Column{name, isText})
	}
	return table
}

// Add appends a row, with a cell for each column.
func (t *Table) Add(cells ...string) { t.Rows = append(t.Rows, cells) }

// Text lays the table out for a terminal, each line after indent.
func (t *Table) Text(indent string) string {
	rows := append([][]string{nil}, t.Rows...)
	for _, column := range t.Columns {
		rows[0] = append(rows[0], column.Name)
	}
	widths := make([]int, len(t.Columns))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	var text strings.Builder
	for _, row := range rows {
		line := indent
		for i, cell := range row {
			if padding := strings.Repeat(" ", widths[i]-utf8.RuneCountInString(cell)); t.Columns[i].IsText {
				line += cell + padding + "  "
			} else {
				line += padding + cell + "  "
			}
		}
		text.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	return text.String()
}
