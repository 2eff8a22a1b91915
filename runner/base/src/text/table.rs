//! This module lays out tables for people. Programs get `--json` instead.

use std::fmt;

use super::escape;

/// A table shows a heading and rows in aligned columns. Every cell is escaped.
pub struct Table<const COLUMNS: usize> {
    rows: Vec<[String; COLUMNS]>,
}

impl<const COLUMNS: usize> Table<COLUMNS> {
    pub fn new(heading: [&str; COLUMNS]) -> Self {
        Table { rows: vec![heading.map(escape)] }
    }

    pub fn row(&mut self, cells: [&dyn fmt::Display; COLUMNS]) {
        self.rows.push(cells.map(|cell| escape(&cell.to_string())));
    }
}

impl<const COLUMNS: usize> fmt::Display for Table<COLUMNS> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let widths: [usize; COLUMNS] = std::array::from_fn(|column| {
            self.rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
        });
        let lines = self.rows.iter().map(|row| {
            let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
            cells.collect::<String>().trim_end().to_owned()
        });
        f.write_str(&lines.collect::<Vec<_>>().join("\n"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_and_a_cell_cannot_add_a_row() {
        let mut table = Table::new(["HOST", "N"]);
        table.row([&"a\nb.test", &3]);
        assert_eq!(table.to_string(), "HOST       N\na\\nb.test  3");
    }
}
