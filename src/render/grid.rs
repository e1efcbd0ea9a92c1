//! A table whose columns are as wide as their cells.

use super::page::{cell, clean, columns};

const GAP: &str = "  ";

#[derive(Clone, Copy)]
pub enum Side {
    Left,
    Right,
}

/// The first row is the heading.
pub struct Grid {
    sides: Vec<Side>,
    rows: Vec<Vec<String>>,
}

impl Grid {
    pub fn new<'a>(heading: impl IntoIterator<Item = (&'a str, Side)>) -> Self {
        let (titles, sides) = heading.into_iter().map(|(title, side)| (clean(title), side)).unzip();
        Self { sides, rows: vec![titles] }
    }

    pub fn push(&mut self, row: impl IntoIterator<Item = String>) {
        self.rows.push(row.into_iter().map(clean).collect());
    }

    /// Returns a line for each row, all equally wide. A column that has only dashes is left out.
    pub fn lines(&self) -> Vec<String> {
        let has_figures = |&column: &usize| self.rows[1..].iter().any(|row| row[column] != "-");
        let width_of = |column: usize| self.rows.iter().map(|row| columns(&row[column])).max().unwrap_or(0);
        let shown: Vec<(usize, usize)> =
            (0..self.sides.len()).filter(has_figures).map(|column| (column, width_of(column))).collect();
        let line = |row: &Vec<String>| {
            let padded = |&(column, width): &(usize, usize)| match self.sides[column] {
                Side::Left => cell(&row[column], width),
                Side::Right => " ".repeat(width - columns(&row[column])) + &row[column],
            };
            shown.iter().map(padded).collect::<Vec<_>>().join(GAP)
        };
        self.rows.iter().map(line).collect()
    }
}
