//! Lets the servers read the cache, which the operator of the current term does for them between two steps.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use sluice_controllers::cache::Cache;
use tokio::sync::{mpsc, oneshot, watch};

/// Beyond these, a question gets no answer, so that no caller can keep the operator from its work.
const MAX_WAITING: usize = 64;

pub(crate) type Question = Box<dyn FnOnce(&Cache) + Send>;

#[derive(Clone)]
pub(crate) struct Questions {
    operator: watch::Sender<Option<mpsc::Sender<Question>>>,
    /// The operator has listed the AdmissionChecks, and none is MultiKueue's. Every new job depends on this, so it is not asked.
    pub(crate) lacks_multi_kueue: Arc<AtomicBool>,
}

impl Questions {
    pub(crate) fn new() -> Self {
        Self { operator: watch::Sender::new(None), lacks_multi_kueue: Arc::default() }
    }

    pub(crate) fn connect(&self) -> mpsc::Receiver<Question> {
        let (sender, receiver) = mpsc::channel(MAX_WAITING);
        self.lacks_multi_kueue.store(false, Ordering::Relaxed);
        self.operator.send_replace(Some(sender));
        receiver
    }

    /// `None` while the operator is too busy, or has not listed everything.
    pub(crate) async fn ask<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Cache) -> T + Send + 'static,
    ) -> Option<T> {
        let (reply, answer) = oneshot::channel();
        let question = move |cache: &Cache| {
            if !reply.is_closed() {
                reply.send(read(cache)).ok();
            }
        };
        self.operator.borrow().as_ref()?.try_send(Box::new(question)).ok()?;
        answer.await.ok()
    }
}
