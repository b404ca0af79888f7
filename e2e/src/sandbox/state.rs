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
        let (parent, lock) = (path.with_file_name(""), path.with_added_extension("lock"));
        fs::create_dir_all(&parent)
            .with_context(|| format!("failed to create {}", parent.display()))?;
        // Somebody else may be creating the lock just now, and then removing the folder to empty it.
        let has_files = fs::read_dir(&path).is_ok_and(|mut files| files.next().is_some());
        ensure!(
            !has_files || lock.exists(),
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
    fn of_several_that_claim_a_new_folder_at_once_exactly_one_gets_it() -> Result<()> {
        let (root, start) = (tempfile::tempdir()?, std::sync::Barrier::new(8));
        for round in 0..300 {
            let claim = || {
                start.wait();
                StateFolder::claim(&root.path().join(round.to_string()))
            };
            let claims = std::thread::scope(|scope| {
                [(); 8].map(|()| scope.spawn(claim)).map(|it| it.join().unwrap())
            });
            let claims = claims.into_iter().collect::<Result<Vec<_>>>()?;
            assert_eq!(claims.iter().flatten().count(), 1);
        }
        Ok(())
    }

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
