//! How a command's failure reaches the terminal.

use std::error::Error;
use std::io::{self, Write};
use std::iter;
use std::process::ExitCode;

pub(crate) fn exit_code(outcome: Result<(), impl Error>) -> ExitCode {
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    // With standard error closed, the status is all that is left to report with.
    let _ = writeln!(io::stderr(), "error: {}", one_line(&error));
    ExitCode::FAILURE
}

/// An error and its causes, with control characters escaped.
fn one_line(error: &dyn Error) -> String {
    let mut line = String::new();
    for cause in iter::successors(Some(error), |&error| error.source()) {
        // Further lines quote the input, which in a kubeconfig holds credentials.
        let text = cause.to_string();
        let text = text.lines().next().unwrap_or_default();
        if line.is_empty() {
            line.push_str(text);
        } else if !line.ends_with(text) {
            // Some libraries put a cause in their own message as well.
            line = format!("{line}: {text}");
        }
    }
    super::plain(&line)
}
