//! Reading the file that `--config` names.

use std::path::{Path, PathBuf};
use std::{fs, io};

use sluice_crds::config::{self, Configuration};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("failed to read the configuration file {path:?}")]
    Read { path: PathBuf, source: io::Error },
    #[error("invalid configuration file {path:?}")]
    Invalid { path: PathBuf, source: config::Error },
    #[error("invalid configuration file {path:?}: {why}")]
    Selector { path: PathBuf, why: String },
}

pub(crate) fn read(path: Option<&Path>) -> Result<Option<Configuration>, Error> {
    Ok(path.map(read_file).transpose()?.map(|(_, config)| config))
}

/// Returns the file's bytes too.
pub(crate) fn read_file(path: &Path) -> Result<(Vec<u8>, Configuration), Error> {
    let bytes = fs::read(path).map_err(|source| Error::Read { path: path.into(), source })?;
    parse(path, &bytes).map(|config| (bytes, config))
}

pub(crate) fn parse(path: &Path, bytes: &[u8]) -> Result<Configuration, Error> {
    let config = Configuration::parse(bytes)
        .map_err(|source| Error::Invalid { path: path.into(), source })?;
    sluice_controllers::check_counter_selectors(&config)
        .map_err(|why| Error::Selector { path: path.into(), why })?;
    Ok(config)
}
