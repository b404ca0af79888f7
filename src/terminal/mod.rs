//! What commands print. Colour is always written, and is taken out where the output is no terminal.

mod failure;
mod table;

use std::io::{self, Write};

use anstyle::Style;
use serde::Serialize;
pub(crate) use sluice_views::plain;

pub(crate) use self::failure::exit_code;
pub(crate) use self::table::Table;

pub(crate) const BOLD: Style = Style::new().bold();

#[derive(Debug, thiserror::Error)]
#[error("failed to print")]
pub(crate) struct PrintError(#[from] io::Error);

/// The JSON of a list.
#[derive(Serialize)]
pub(crate) struct Items<T> {
    pub(crate) items: Vec<T>,
}

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Output {
    /// A table for people, or JSON for programs
    #[arg(short, long = "output", value_name = "FORMAT", default_value = "table")]
    output: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Json,
}

impl Output {
    pub(crate) fn print<T: Serialize>(
        &self,
        data: &T,
        text: impl FnOnce(&T) -> String,
    ) -> Result<(), PrintError> {
        print(&match self.output {
            Format::Table => text(data),
            Format::Json => serde_json::to_string_pretty(data).map_err(io::Error::from)? + "\n",
        })
    }
}

pub(crate) fn print(text: &str) -> Result<(), PrintError> {
    print_while_read(text).map(drop)
}

/// Returns false if the reader, such as `head`, has seen enough.
pub(crate) fn print_while_read(text: &str) -> Result<bool, PrintError> {
    match anstream::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        outcome => Ok(outcome.map(|()| true)?),
    }
}

/// A remark that is no part of the result.
pub(crate) fn note(text: &str) {
    let _ = writeln!(io::stderr(), "{}", plain(text));
}

pub(crate) fn amounts(list: &sluice_crds::ResourceList) -> String {
    Vec::from_iter(list.iter().map(|(name, amount)| format!("{name}={amount}"))).join(" ")
}

pub(crate) fn styled(style: Style, text: &str) -> String {
    if text.is_empty() { String::new() } else { format!("{style}{}{style:#}", plain(text)) }
}
