//! `sluice crds`.

use std::io::{self, Write};

#[derive(Debug, thiserror::Error)]
#[error("failed to print the CRDs")]
pub(crate) struct Error(#[from] io::Error);

pub(crate) fn main() -> Result<(), Error> {
    let yaml = sluice_crds::definitions_yaml();
    match io::stdout().write_all(yaml.as_bytes()) {
        // The reader, such as `head`, has seen enough.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => Ok(outcome?),
    }
}
