//! Times the turns of the main loop, and logs each that is longer than all before it.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use tokio::time::Instant;
use tracing::info;

/// No turn of up to this long is logged.
const USUAL: Duration = Duration::from_millis(20);

pub(crate) struct Turns {
    longest: Duration,
    most_cpu: Duration,
}

pub(crate) struct Turn {
    began: Instant,
    cpu_before: Duration,
}

impl Turn {
    pub(crate) fn begin() -> Self {
        Self { began: Instant::now(), cpu_before: thread_cpu_time() }
    }
}

impl Turns {
    pub(crate) fn new() -> Self {
        Self { longest: USUAL, most_cpu: USUAL }
    }

    /// A turn that takes much longer than its CPU time has waited for a core.
    pub(crate) fn end(&mut self, turn: &Turn) {
        let (took, cpu) = (turn.began.elapsed(), thread_cpu_time().saturating_sub(turn.cpu_before));
        if took > self.longest || cpu > self.most_cpu {
            (self.longest, self.most_cpu) = (self.longest.max(took), self.most_cpu.max(cpu));
            let (ms, cpu_ms) = (took.as_millis() as u64, cpu.as_millis() as u64);
            info!(ms, cpu_ms, "the longest turn of the main loop so far");
        }
    }
}

fn thread_cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}
