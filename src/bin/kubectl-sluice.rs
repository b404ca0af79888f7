//! Makes `kubectl sluice` work wherever `sluice` is installed beside it.

use std::env;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let run = |own: PathBuf| {
        let mut sluice = Command::new(own.with_file_name("sluice"));
        sluice.arg0("kubectl sluice").args(env::args_os().skip(1)).exec()
    };
    let error = env::current_exe().map_or_else(|it| it, run);
    eprintln!("error: failed to run the sluice beside this program: {error}");
    ExitCode::FAILURE
}
