//! Reads the input files, and splits them into YAML documents or the rows of a trace.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::UserMessageFormatter;
use sluice_crds::validation::FieldError;

use super::document::Document;
use super::traces::{Fault, Trace};
use super::{Error, MAX_BYTES, locate, progress};

/// The limit on alias expansion in one document. It is enough for a List of 100,000 jobs that share a pod template.
const MAX_ALIASED_EVENTS: usize = 5_000_000;

/// The bytes are kept, so that the line of a fault can be found when there is one.
pub(super) struct Input {
    files: Vec<(PathBuf, Vec<u8>)>,
    /// Each with the index of its file, whose bytes are not kept.
    pub(super) traces: Vec<(usize, Trace)>,
}

/// Where an object is in the input.
#[derive(Clone, Copy)]
pub(super) struct Origin {
    file: usize,
    /// The line, in a trace.
    document: usize,
    /// The object's index, if the document is a List.
    item: Option<usize>,
}

impl Origin {
    pub(super) fn in_trace(file: usize, line: u64) -> Self {
        Self { file, document: line as usize, item: None }
    }
}

/// Manifests and traces, each with the name under which a fault in it is reported.
#[derive(Clone, Default)]
pub struct Files(Vec<(PathBuf, Vec<u8>)>);

impl Files {
    pub fn add(&mut self, name: &str, bytes: Vec<u8>) -> Result<(), Error> {
        self.0.push((name.into(), bytes));
        self.room().map(drop)
    }

    /// `argument` is a file, a folder of manifests, or `-` for standard input.
    pub fn read(&mut self, argument: &Path) -> Result<(), Error> {
        let mut room = self.room()?;
        for path in expand(argument)? {
            let unreadable = |source| Error::Read { path: path.clone(), source };
            let bytes = read_up_to(&path, room + 1).map_err(unreadable)?;
            room = room.checked_sub(bytes.len() as u64).ok_or(Error::TooLarge)?;
            self.0.push((path, bytes));
        }
        Ok(())
    }

    /// Takes out the files that hold the operator's Configuration.
    pub fn take_configurations(&mut self) -> Vec<(PathBuf, Vec<u8>)> {
        let is_one = |bytes: &[u8]| {
            documents::<Document>(&mut &*bytes)
                .flatten()
                .next()
                .is_some_and(|it| it.head["kind"] == "Configuration")
        };
        self.0.extract_if(.., |(_, bytes)| is_one(bytes)).collect()
    }

    pub fn extend(&mut self, more: Self) -> Result<(), Error> {
        self.0.extend(more.0);
        self.room().map(drop)
    }

    fn room(&self) -> Result<u64, Error> {
        MAX_BYTES
            .checked_sub(self.0.iter().map(|it| it.1.len() as u64).sum())
            .ok_or(Error::TooLarge)
    }
}

impl Input {
    pub(super) fn new(Files(files): Files) -> Result<Self, Error> {
        let mut input = Self { files, traces: Vec::new() };
        for file in 0..input.files.len() {
            let (path, bytes) = &input.files[file];
            if let Some(trace) = Trace::parse(bytes, path.extension().is_some_and(|it| it == "swf"))
            {
                input.traces.push((file, trace.map_err(|fault| input.trace_fault(file, fault))?));
                input.files[file].1 = Vec::new();
            }
        }
        Ok(input)
    }

    pub(super) fn trace_fault(&self, file: usize, (line, message): Fault) -> Error {
        Error::Manifest { place: self.place(file, line), message }
    }

    /// Calls `visit` for each object, with the items of a List in place of the List.
    pub(super) fn visit(
        &self,
        mut visit: impl FnMut(Origin, Value) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let bar = progress("Reading", self.files.iter().map(|(_, bytes)| bytes.len()).sum());
        for (file, (_, bytes)) in self.files.iter().enumerate() {
            for (document, parsed) in
                documents::<Document>(&mut bar.wrap_read(&bytes[..])).enumerate()
            {
                let Document { head, items } = parsed.map_err(|error| Error::Manifest {
                    place: self.place(file, error.location().map_or(1, |it| it.line())),
                    message: error.without_snippet().render_with_formatter(&UserMessageFormatter),
                })?;
                let Some(items) = items else {
                    visit(Origin { file, document, item: None }, head)?;
                    continue;
                };
                for (index, item) in items.lines().enumerate() {
                    let item = serde_json::from_str(item).unwrap_or_default();
                    visit(Origin { file, document, item: Some(index) }, item)?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn fault(&self, origin: Origin, object: &Value, fault: &FieldError) -> Error {
        let path =
            origin.item.map_or(fault.path.clone(), |item| format!("items[{item}].{}", fault.path));
        let mut bytes = &self.files[origin.file].1[..];
        let document = documents(&mut bytes).nth(origin.document).and_then(Result::ok);
        let is_trace = self.traces.iter().any(|(file, _)| *file == origin.file);
        let line = document.map_or(if is_trace { origin.document as u64 } else { 1 }, |document| {
            locate::line(&document, &path)
        });
        let what = object["kind"].as_str().zip(object["metadata"]["name"].as_str());
        let what = what.map(|(kind, name)| format!("{kind:.64} {name:.253}: ")).unwrap_or_default();
        Error::Manifest { place: self.place(origin.file, line), message: format!("{what}{fault}") }
    }

    fn place(&self, file: usize, line: u64) -> String {
        let path = &self.files[file].0;
        let name = if is_stdin(path) { Path::new("standard input") } else { path };
        format!("{}:{line}", name.display())
    }
}

/// The limit on the input's size stands in for the parser's own, which suit small files.
fn documents<'a, T: DeserializeOwned + 'a>(
    reader: &'a mut impl Read,
) -> impl Iterator<Item = Result<T, serde_saphyr::Error>> {
    let options = serde_saphyr::options! {
        legacy_octal_numbers: true,
        emit_comments: false,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_ALIASED_EVENTS },
        budget: serde_saphyr::budget! {
            max_events: usize::MAX,
            max_nodes: usize::MAX,
            max_aliases: usize::MAX,
            max_anchors: usize::MAX,
            max_merge_keys: usize::MAX,
            max_documents: usize::MAX,
            max_total_scalar_bytes: MAX_BYTES as usize,
            enforce_alias_anchor_ratio: false,
        },
    };
    serde_saphyr::read_with_options(reader, options)
}

fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

/// A folder stands for what `kubectl apply -f` would read of it.
fn expand(argument: &Path) -> Result<Vec<PathBuf>, Error> {
    if is_stdin(argument) || !argument.is_dir() {
        return Ok(vec![argument.to_owned()]);
    }
    let entries = fs::read_dir(argument).and_then(|it| it.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> =
        entries.map_err(|source| Error::Read { path: argument.into(), source })?;
    files.retain(|it| {
        !it.is_dir() && it.extension().is_some_and(|it| it == "yaml" || it == "yml" || it == "json")
    });
    files.sort();
    if files.is_empty() { Err(Error::EmptyFolder(argument.into())) } else { Ok(files) }
}

fn read_up_to(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let source: Box<dyn Read> =
        if is_stdin(path) { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    source.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}
