use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::process::empty_folder;

/// The folder of one sandbox's data, credentials and logs. It is emptied when claimed and not when
/// released, so that the logs can be read afterwards.
pub struct StateFolder {
    path: PathBuf,
    _lock: File,
}

impl StateFolder {
    /// Claims and empties `path`, or gives `None` if a running sandbox has it.
    pub fn claim(path: &Path) -> Result<Option<Self>> {
        let path = std::path::absolute(path)?;
        fs::create_dir_all(&path)
            .with_context(|| format!("failed to create {}", path.display()))?;
        let lock = path.with_added_extension("lock");
        // In this order, since somebody else may be creating the lock just now.
        ensure!(
            fs::read_dir(&path)?.next().is_none() || lock.exists(),
            "{} holds files that are not a sandbox's; name an empty folder",
            path.display()
        );
        let lock = File::create(lock)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(error.into()),
        }
        empty_folder(&path)?;
        Ok(Some(Self { path, _lock: lock }))
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Writes a file that only this user can read.
    pub(crate) fn write(&self, name: &str, contents: &str) -> Result<PathBuf> {
        let path = self.join(name);
        let file = File::options().create(true).write(true).truncate(true).mode(0o600).open(&path);
        file.and_then(|mut file| file.write_all(contents.as_bytes()))
            .with_context(|| format!("failed to write {}", path.display()))?;
        Ok(path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_in_use_or_with_other_files_is_not_emptied() -> Result<()> {
        let root = tempfile::tempdir()?;
        let state = StateFolder::claim(&root.path().join("state"))?.unwrap();
        let file = state.write("kubeconfig", "")?;
        assert!(StateFolder::claim(state.path())?.is_none());
        assert!(StateFolder::claim(root.path()).is_err());
        assert!(file.exists());
        Ok(())
    }
}
