//! Columns, laid out as kubectl's are.

use std::io::Write;

use tabwriter::TabWriter;

use super::{BOLD, plain, styled};

#[derive(Default)]
pub(crate) struct Table(Vec<String>);

impl Table {
    pub(crate) fn new(headings: &[&str]) -> Self {
        let mut table = Self::default();
        table.styled_row(headings.iter().map(|heading| styled(BOLD, heading)));
        table
    }

    pub(crate) fn row(&mut self, cells: &[&str]) {
        self.styled_row(cells.iter().map(|cell| plain(cell)));
    }

    /// For cells whose text has been through [`plain`] or [`styled`].
    pub(crate) fn styled_row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.0.push(cells.into_iter().collect::<Vec<_>>().join("\t"));
    }

    pub(crate) fn text(&self) -> String {
        let mut writer = TabWriter::new(Vec::new()).ansi(true).minwidth(0).padding(2);
        // A write to a `Vec` cannot fail.
        let _ = writer.write_all(self.0.join("\n").as_bytes());
        let aligned = writer.into_inner().unwrap_or_default();
        let aligned = String::from_utf8_lossy(&aligned);
        aligned.lines().map(|line| line.trim_end().to_owned() + "\n").collect()
    }
}
