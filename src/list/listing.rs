//! The rows of a list in each format, whole or as they change.

use std::collections::HashMap;
use std::io;

use serde_json::{Value, json};

use crate::terminal::{self, PrintError, Table, plain};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Format {
    Table,
    /// A table with more columns
    Wide,
    /// KIND/NAME, one to a line
    Name,
    Json,
    Yaml,
}

pub(super) struct Listing {
    /// As kubectl writes it before a name.
    pub(super) kind: String,
    pub(super) headings: Vec<&'static str>,
    pub(super) items: Vec<Item>,
}

pub(super) struct Item {
    pub(super) namespace: String,
    pub(super) name: String,
    /// The cells after the name.
    pub(super) cells: Vec<String>,
    pub(super) data: Value,
}

/// Columns that change with time alone, which is no news to whoever watches.
const TIMES: [&str; 3] = ["AGE", "EXEC TIME", "EXPECTED START"];

pub(super) struct Printer {
    format: Format,
    shows_namespaces: bool,
    /// What was last printed of each item, by namespace and name. `None` before the first listing.
    printed: Option<HashMap<(String, String), Vec<String>>>,
}

impl Printer {
    pub(super) fn new(format: Format, shows_namespaces: bool) -> Self {
        Self { format, shows_namespaces, printed: None }
    }

    pub(super) fn print(&self, listing: &Listing) -> Result<(), PrintError> {
        terminal::print(&match self.format {
            Format::Table | Format::Wide => self.table(listing),
            Format::Name => listing.items.iter().map(|it| name_line(listing, it)).collect(),
            _ => self.document(
                &json!({"items": Vec::from_iter(listing.items.iter().map(|it| &it.data))}),
            )?,
        })
    }

    /// Prints the items that are new or have changed, one document for each. Returns false once nobody reads.
    pub(super) fn print_changes(&mut self, listing: &Listing) -> Result<bool, PrintError> {
        let (table, is_first) = (self.table(listing), self.printed.is_none());
        let (mut lines, mut old) =
            (table.split_inclusive('\n'), self.printed.take().unwrap_or_default());
        let is_table = matches!(self.format, Format::Table | Format::Wide);
        let mut text = String::from_iter(lines.next().filter(|_| is_first && is_table));
        let mut printed = HashMap::new();
        for (item, line) in listing.items.iter().zip(lines) {
            let cells = item.cells.iter().zip(&listing.headings).filter(|it| !TIMES.contains(it.1));
            let (key, cells) = (
                (item.namespace.clone(), item.name.clone()),
                Vec::from_iter(cells.map(|it| it.0.clone())),
            );
            if old.remove(&key).as_ref() != Some(&cells) {
                text += &match self.format {
                    Format::Table | Format::Wide => line.to_owned(),
                    Format::Name => name_line(listing, item),
                    Format::Json => self.document(&item.data)?,
                    Format::Yaml => format!("---\n{}", self.document(&item.data)?),
                };
            }
            printed.insert(key, cells);
        }
        text.extend(
            old.keys()
                .filter(|_| is_table)
                .map(|(_, name)| format!("{} is no longer listed\n", plain(name))),
        );
        self.printed = Some(printed);
        terminal::print_while_read(&text)
    }

    fn table(&self, listing: &Listing) -> String {
        let skipped = usize::from(!self.shows_namespaces);
        let mut table =
            Table::new(&[&["NAMESPACE", "NAME"][skipped..], &listing.headings].concat());
        for Item { namespace, name, cells, .. } in &listing.items {
            table.row(&Vec::from_iter(
                [namespace, name].into_iter().skip(skipped).chain(cells).map(String::as_str),
            ));
        }
        table.text()
    }

    fn document(&self, data: &Value) -> io::Result<String> {
        match self.format {
            Format::Yaml => serde_saphyr::to_string(data).map_err(io::Error::other),
            _ => Ok(serde_json::to_string_pretty(data)? + "\n"),
        }
    }
}

fn name_line(listing: &Listing, item: &Item) -> String {
    format!("{}/{}\n", listing.kind, plain(&item.name))
}
