//! A control plane takes seconds to start, so the tests of one process take turns on a few.

use std::sync::{Mutex, OnceLock, PoisonError};

use anyhow::{Context, Result};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::shared;
use crate::{Programs, Sandbox, StateFolder, workspace_path};

/// A scenario spends half of its time waiting, so two cores keep four going.
static PERMITS: Semaphore = Semaphore::const_new(4);
/// Never dropped: these sandboxes' processes end with this one.
static IDLE: Mutex<Vec<Sandbox>> = Mutex::new(Vec::new());

pub(super) struct SandboxPermit {
    _permit: SemaphorePermit<'static>,
}

pub(super) async fn take() -> Result<(Sandbox, SandboxPermit)> {
    let permit = SandboxPermit { _permit: PERMITS.acquire().await? };
    let idle = IDLE.lock().unwrap_or_else(PoisonError::into_inner).pop();
    match idle {
        Some(sandbox) => Ok((sandbox, permit)),
        None => Ok((start().await?, permit)),
    }
}

/// Three new sandboxes, which are not reused.
pub(super) async fn take_three() -> Result<([Sandbox; 3], SandboxPermit)> {
    let permit = SandboxPermit { _permit: PERMITS.acquire_many(2).await? };
    Ok((tokio::try_join!(start(), start(), start())?.into(), permit))
}

impl SandboxPermit {
    pub(super) fn give_back(self, sandbox: Sandbox) {
        IDLE.lock().unwrap_or_else(PoisonError::into_inner).push(sandbox);
    }
}

async fn start() -> Result<Sandbox> {
    static PROGRAMS: OnceLock<Result<Programs>> = OnceLock::new();
    let programs = shared(PROGRAMS.get_or_init(Programs::locate))?.clone();
    let claim =
        |slot| StateFolder::claim(&workspace_path(&format!("target/e2e/{slot}"))).transpose();
    let state = (0..u8::MAX).find_map(claim).context("every state folder is in use")??;
    Sandbox::start(programs, state).await
}
