//! Logs of other schedulers, as Jobs.

mod sacct;
mod swf;

use serde_json::{Value, json};
use sluice_crds::keys;

use super::schema::text;

const GZIP: &[u8] = &[0x1f, 0x8b];
/// As when the command that made the file is pasted above it.
const MAX_TITLE_LINES: usize = 3;

/// How the jobs of a trace are submitted.
#[derive(Clone, Debug, Default)]
pub struct TraceOptions {
    /// The LocalQueue of every job, as `NAME` or `NAMESPACE/NAME`.
    pub queue: Option<String>,
    pub ignores_time_limits: bool,
}

/// One job of a trace. Times are in seconds.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Row {
    pub(super) line: u64,
    id: String,
    /// From any origin that is the same for the whole trace.
    submitted: i64,
    length: u64,
    limit: Option<u64>,
    user: Option<String>,
    /// What the job's queue may be called.
    queues: Vec<String>,
    pods: u64,
    /// Of all pods together: cores, bytes and devices.
    requests: Vec<(&'static str, u64)>,
}

/// The line of a fault, and the fault.
pub(super) type Fault = (u64, String);

#[derive(Debug, Default)]
pub(super) struct Trace {
    pub(super) rows: Vec<Row>,
    /// Rows that are no job that ran.
    pub(super) skipped: usize,
}

/// What the manifests say of where a trace's jobs can go.
#[derive(Default)]
pub(super) struct Queues {
    /// Each with its namespace.
    local: Vec<(String, String)>,
    covered: Vec<String>,
}

impl Trace {
    /// `None` if the text is in neither format.
    pub(super) fn parse(bytes: &[u8], has_swf_name: bool) -> Option<Result<Self, Fault>> {
        if bytes.starts_with(GZIP) {
            return Some(Err((1, "the file is compressed; unpack it with gunzip".into())));
        }
        let (text, ..) = encoding_rs::UTF_8.decode(bytes);
        let lines =
            text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
        let first = lines.clone().next().unwrap_or_default();
        if has_swf_name || swf::is_first_line(first) {
            return Some(swf::parse(&text));
        }
        lines.take(MAX_TITLE_LINES + 1).any(sacct::is_header).then(|| sacct::parse(&text))
    }

    /// The earliest job arrives at once.
    pub(super) fn jobs<'a>(
        &'a self,
        queues: &'a Queues,
        options: &'a TraceOptions,
    ) -> impl Iterator<Item = Result<(u64, Value), Fault>> + 'a {
        let origin = self.rows.iter().map(|it| it.submitted).min().unwrap_or(0);
        self.rows.iter().map(move |row| {
            row.job(origin, queues, options)
                .map(|job| (row.line, job))
                .map_err(|why| (row.line, why))
        })
    }
}

impl Queues {
    pub(super) fn learn(&mut self, object: &Value) {
        let (metadata, spec) = (&object["metadata"], &object["spec"]);
        if object["kind"] == "LocalQueue" {
            let queue =
                (text(&metadata["name"]).to_owned(), text(&metadata["namespace"]).to_owned());
            self.local.extend((!self.local.contains(&queue)).then_some(queue));
        }
        let groups = spec["resourceGroups"].as_array().into_iter().flatten();
        let covered = groups.filter_map(|it| it["coveredResources"].as_array()).flatten();
        self.covered.extend(covered.map(|it| text(it).to_owned()));
    }

    fn choose(&self, row: &Row, asked: Option<&str>) -> Result<&(String, String), String> {
        let named = |wanted: &str| {
            self.local.iter().find(|(name, namespace)| {
                wanted == name || wanted.split_once('/') == Some((namespace, name))
            })
        };
        match (asked, &self.local[..]) {
            (Some(asked), _) => named(asked).ok_or_else(|| format!("the input has no LocalQueue {asked:.253}, which --trace-queue names")),
            (_, []) => Err("a trace needs a file with the queues too".into()),
            (_, [only]) => Ok(only),
            _ => row.queues.iter().find_map(|it| named(it)).ok_or_else(|| "no LocalQueue is named after the job's account or partition; choose one with --trace-queue".into()),
        }
    }
}

impl Row {
    /// A resource that no queue covers is left out, but for CPU.
    fn job(&self, origin: i64, queues: &Queues, options: &TraceOptions) -> Result<Value, String> {
        let (queue, namespace) = queues.choose(self, options.queue.as_deref())?;
        let requests = self.requests.iter().filter(|(name, amount)| {
            *amount > 0 && (*name == "cpu" || queues.covered.iter().any(|it| it == name))
        });
        // Pods are alike, so a job whose devices cannot be shared out evenly is one pod.
        let pods = if requests
            .clone()
            .all(|(name, amount)| !name.contains('/') || amount % self.pods == 0)
        {
            self.pods
        } else {
            1
        };
        let each = Value::from_iter(requests.map(|&(name, amount)| match name {
            "cpu" => (name, format!("{}m", amount.saturating_mul(1000) / pods)),
            _ => (name, (amount / pods).to_string()),
        }));
        let mut metadata = json!({
            "name": format!("job-{}", self.id.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-")),
            "namespace": namespace,
            "labels": {keys::QUEUE_NAME: queue},
            "annotations": {
                keys::SUBMIT_AFTER: format!("{}s", self.submitted.abs_diff(origin)),
                keys::RUN_FOR: format!("{}s", self.length.min(self.limit.unwrap_or(u64::MAX))),
            },
        });
        if let Some(user) = &self.user {
            metadata["annotations"][keys::SUBMITTER] =
                json!(json!({"user": user, "groups": []}).to_string());
        }
        if let Some(limit) = self.limit.filter(|_| !options.ignores_time_limits) {
            metadata["labels"][keys::MAX_EXEC_TIME] =
                json!(limit.min(i32::MAX.unsigned_abs().into()).to_string());
        }
        let container = json!({"name": "main", "image": "trace", "resources": {"limits": each}});
        let template = json!({"spec": {"restartPolicy": "Never", "containers": [container]}});
        let spec = json!({"parallelism": pods, "completions": pods, "template": template});
        Ok(json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}))
    }
}
