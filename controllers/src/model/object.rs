//! References to API objects.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Mutex, PoisonError};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use sluice_crds::config::Framework;
use sluice_engine::{Name, ObjectKey};

use super::digest::short_sha1;

/// Leaves room for a dash and the hash in a name of 253 characters.
const MAX_NAME_PREFIX: usize = 247;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Kind {
    pub name: &'static str,
    pub group: &'static str,
    pub api_version: &'static str,
    pub plural: &'static str,
}

impl Kind {
    pub const fn of<K: k8s_openapi::Resource>() -> &'static Self {
        const {
            &Self {
                name: K::KIND,
                group: K::GROUP,
                api_version: K::API_VERSION,
                plural: K::URL_PATH_SEGMENT,
            }
        }
    }

    /// A kind that is known only at run time. Each is kept once, for the life of the process.
    pub fn named(name: &str, group: &str, version: &str, plural: &str) -> &'static Self {
        static KNOWN: Mutex<BTreeSet<&Kind>> = Mutex::new(BTreeSet::new());
        let api_version = format!("{group}/{version}");
        let api_version = api_version.trim_start_matches('/');
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        let is_it =
            |it: &&Self| [it.name, it.api_version, it.plural] == [name, api_version, plural];
        known.iter().copied().find(is_it).unwrap_or_else(|| {
            let [name, group, api_version, plural] =
                [name, group, api_version, plural].map(|it| &*it.to_owned().leak());
            let kind = &*Box::leak(Box::new(Self { name, group, api_version, plural }));
            known.insert(kind);
            kind
        })
    }

    /// Whether the kind comes from a CRD.
    pub fn is_custom(&self) -> bool {
        is_custom(self.group)
    }

    /// See [`unique_name`].
    pub fn unique_name(&self) -> Name {
        unique_name(self.name, self.group)
    }

    /// Whether an object with this `apiVersion` and `kind` is of this kind, in any version.
    pub fn is(&self, api_version: &str, kind: &str) -> bool {
        kind == self.name && group_of(api_version) == self.group
    }

    /// The URL path of the kind's objects in a namespace, or in all if that is empty.
    pub fn path(&self, namespace: &str) -> String {
        let Self { group, api_version, plural, .. } = self;
        let root = if group.is_empty() { "api" } else { "apis" };
        match namespace {
            "" => format!("/{root}/{api_version}/{plural}"),
            _ => format!("/{root}/{api_version}/namespaces/{namespace}/{plural}"),
        }
    }

    pub fn is_target_of(&self, reference: &OwnerReference) -> bool {
        self.is(&reference.api_version, &reference.kind)
    }

    pub fn version(&self) -> &'static str {
        self.api_version.rsplit('/').next().unwrap_or_default()
    }
}

/// Whether an API group may have CRDs. Some projects have theirs under `k8s.io`, beside Kubernetes' own groups.
pub(crate) fn is_custom(group: &str) -> bool {
    #[rustfmt::skip]
    const OWN: [&str; 16] = [
        "admissionregistration", "apiextensions", "apiregistration", "authentication", "authorization", "certificates",
        "coordination", "discovery", "events", "flowcontrol.apiserver", "networking", "node", "rbac.authorization",
        "resource", "scheduling", "storage",
    ];
    group.contains('.') && !group.strip_suffix(".k8s.io").is_some_and(|it| OWN.contains(&it))
}

/// A kind's name, as `Job.batch.volcano.sh` if Sluice knows nothing of its group, since it may be another kind's too.
pub fn unique_name(kind: &str, group: &str) -> Name {
    let mut known =
        Framework::ALL.iter().map(|it| it.group).chain([sluice_crds::GROUP, "sluice.dev"]);
    if is_custom(group) && !known.any(|it| it == group) {
        format!("{kind}.{group}").into()
    } else {
        kind.into()
    }
}

pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// One version of one object. The namespace is empty for cluster-scoped kinds.
#[derive(Clone, Debug, PartialEq)]
pub struct ObjectRef {
    pub kind: &'static Kind,
    pub key: ObjectKey,
    pub uid: Name,
    pub version: Name,
}

impl ObjectRef {
    pub fn new(kind: &'static Kind, metadata: &ObjectMeta) -> Self {
        let (uid, version) = (text(&metadata.uid), text(&metadata.resource_version));
        Self { kind, key: key_of(metadata), uid, version }
    }

    pub fn of<K: k8s_openapi::Metadata<Ty = ObjectMeta>>(object: &K) -> Self {
        Self::new(Kind::of::<K>(), object.metadata())
    }

    /// An object that is known by name alone.
    pub fn by_name(kind: &'static Kind, key: ObjectKey) -> Self {
        Self { kind, key, uid: Name::default(), version: Name::default() }
    }

    pub fn collection_path(&self) -> String {
        self.kind.path(&self.key.namespace)
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.key.namespace {
            "" => write!(f, "{} {}", self.kind.name, self.key.name),
            _ => write!(f, "{} {}", self.kind.name, self.key),
        }
    }
}

/// The name that Kueue would give an owner's Workload, so that each finds the other's Workloads.
pub(crate) fn workload_name(owner: &ObjectRef, slice: Option<&str>) -> String {
    let ObjectRef { kind, key, uid, .. } = owner;
    let mut prefix = format!("{}-{}", kind.name.to_lowercase(), key.name);
    prefix.truncate(prefix.floor_char_boundary(MAX_NAME_PREFIX));
    let fields: Vec<&str> =
        [kind.name, kind.group, &key.name, uid].into_iter().chain(slice).collect();
    format!("{}-{}", prefix.trim_end_matches('.'), short_sha1(&fields, 5))
}

pub fn key_of(metadata: &ObjectMeta) -> ObjectKey {
    ObjectKey { namespace: text(&metadata.namespace), name: text(&metadata.name) }
}

/// A label's value. An empty one counts as absent.
pub(crate) fn label<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.labels.as_ref()?.get(key).map(String::as_str).filter(|value| !value.is_empty())
}

/// An annotation's value. An empty one counts as absent.
pub(crate) fn annotation<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.annotations.as_ref()?.get(key).map(String::as_str).filter(|value| !value.is_empty())
}

pub fn controller(metadata: &ObjectMeta) -> Option<&OwnerReference> {
    metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true))
}

fn text(field: &Option<String>) -> Name {
    field.as_deref().map(Name::from).unwrap_or_default()
}

/// Reads a boolean in any of the spellings that Go accepts, since Kueue does.
pub(crate) fn parse_bool(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}
