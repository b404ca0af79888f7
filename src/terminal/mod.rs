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

/// A duration in its two largest units, as kubectl shows an age.
pub(crate) fn format_duration(seconds: f64) -> String {
    let whole = seconds.max(0.0) as u64;
    let (large, small) = match whole {
        0..60 => return format!("{}s", (seconds.max(0.0) * 10.0).round() / 10.0),
        60..3600 => ((whole / 60, 'm'), (whole % 60, 's')),
        3600..86_400 => ((whole / 3600, 'h'), (whole % 3600 / 60, 'm')),
        _ => ((whole / 86_400, 'd'), (whole % 86_400 / 3600, 'h')),
    };
    [large, small].iter().filter(|(n, _)| *n > 0).map(|(n, unit)| format!("{n}{unit}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_users_text_cannot_steer_the_terminal() {
        assert_eq!(plain("é\x1b[2J\t\n\u{9b}\u{202e}"), r"é\u{1b}[2J\t\n\u{9b}\u{202e}");
    }

    #[test]
    fn a_span_has_at_most_two_units() {
        let spans = [0.0, 1.25, 60.0, 3599.0, 3660.0, 90_000.0].map(format_duration);
        assert_eq!(spans, ["0s", "1.3s", "1m", "59m59s", "1h1m", "1d1h"]);
    }
}
