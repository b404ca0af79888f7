//! What commands print. Colour is always written, and is taken out where the output is no terminal.

mod failure;
mod table;

use std::io::{self, Write};

use anstyle::Style;
use serde::Serialize;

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
    match anstream::stdout().write_all(text.as_bytes()) {
        // The reader, such as `head`, has seen enough.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => Ok(outcome?),
    }
}

/// A remark that is no part of the result.
pub(crate) fn note(text: &str) {
    let _ = writeln!(io::stderr(), "{}", plain(text));
}

/// Escapes whatever would control a terminal, or change the direction of the text.
pub(crate) fn plain(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            plain.extend(c.escape_default());
        } else {
            plain.push(c);
        }
    }
    plain
}

pub(crate) fn styled(style: Style, text: &str) -> String {
    if text.is_empty() { String::new() } else { format!("{style}{}{style:#}", plain(text)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_users_text_cannot_steer_the_terminal() {
        assert_eq!(plain("é\x1b[2J\t\n\u{9b}\u{202e}"), r"é\u{1b}[2J\t\n\u{9b}\u{202e}");
    }
}
