//! What the operator remembers of Spark applications, beyond their pods. A restart may forget it all.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::ConfigMap;
use sluice_crds::validation::is_subdomain;
use sluice_engine::{Name, ObjectKey};

use super::drivers::Drivers;
use super::sizing::{Sizing, Template};
use super::spark_pod::Driver;
use crate::kinds::Pod;
use crate::kinds::pod::State;
use crate::model::object::{Kind, ObjectRef};
use crate::model::{Body, OwnerKey, OwnerKind};

/// `spark-submit` creates the ConfigMaps a second or two after the driver.
const CONFIG_MAP_WAIT: SignedDuration = SignedDuration::from_secs(10);
/// Spark replaces an executor within a second or three, and that must need no new admission.
const REPLACEMENT_WAIT: SignedDuration = SignedDuration::from_secs(5);
const PROPERTIES_KEY: &str = "spark.properties";
const TEMPLATE_KEY: &str = "podspec-configmap-key";

#[derive(Debug, Default)]
pub(crate) struct Applications {
    /// Keyed by the driver pod.
    states: HashMap<ObjectKey, ApplicationState>,
    pub(crate) drivers: Drivers,
}

#[derive(Debug)]
pub(crate) struct ApplicationState {
    uid: Name,
    pub(crate) sizing: ConfigMapFile<Sizing>,
    pub(crate) template: ConfigMapFile<Template>,
    /// From when a missing ConfigMap is worth a warning.
    overdue: Timestamp,
    /// Until when the place of each executor that has left is kept for a replacement.
    vacancies: Vec<Timestamp>,
    /// The driver has removed an executor, so it has stopped working towards its initial number.
    pub(crate) has_scaled_down: bool,
}

/// A file in a ConfigMap. Spark's ConfigMaps have no labels to watch them by, so each is read when it is needed.
#[derive(Debug)]
pub(crate) struct ConfigMapFile<T> {
    config_map: Option<ObjectRef>,
    content: Content<T>,
}

#[derive(Debug)]
enum Content<T> {
    Unread,
    Missing,
    Broken(String),
    Parsed(T),
}

impl Applications {
    /// Call with each change of a pod. Returns when an owner must be looked at again.
    pub(crate) fn observe(
        &mut self,
        old: Option<&Pod>,
        new: Option<&Pod>,
        now: Timestamp,
    ) -> Vec<(Timestamp, OwnerKey)> {
        let successor = |old: &Pod| new.filter(|new| new.object().uid == old.object().uid);
        let mut deadlines = Vec::new();
        if let Some(old) = old.filter(|old| old.spark.is_some()) {
            let (key, new) = (&old.object().key, successor(old));
            let has_left = old.is_alive() && !new.is_some_and(Pod::is_alive);
            if self.states.contains_key(key) {
                if new.is_none() {
                    self.states.remove(key);
                }
            } else if let Some(app_state) = self.states.get_mut(&old.owner.key)
                && app_state.uid == old.owner_uid
                && has_left
                && old.is_ungated()
            {
                app_state.has_scaled_down |= new.is_none_or(|new| new.state != State::Failed);
                app_state.vacancies.retain(|until| *until > now);
                app_state.vacancies.push(after(now, REPLACEMENT_WAIT));
                deadlines.push((after(now, REPLACEMENT_WAIT), old.owner.clone()));
            }
        }
        if let Some(pod) = new.filter(|pod| pod.is_alive() && pod.submission.wants_queue)
            && let Some(driver) = pod.spark.as_ref().and_then(|spark_pod| spark_pod.driver.as_ref())
            && !self.states.contains_key(&pod.object().key)
        {
            let app_state = ApplicationState::new(pod, driver);
            deadlines.push((app_state.overdue, pod.owner.clone()));
            self.states.insert(pod.object().key.clone(), app_state);
        }
        deadlines
    }

    /// Takes in a ConfigMap that was read for a driver. Returns the owner that it concerns.
    pub(crate) fn learn(
        &mut self,
        driver: &ObjectRef,
        config_map: &ObjectRef,
        body: Option<Body>,
    ) -> Option<OwnerKey> {
        let app_state = self.states.get_mut(&driver.key)?;
        app_state.sizing.learn(config_map, body.as_ref(), PROPERTIES_KEY, Sizing::parse);
        app_state.template.learn(config_map, body.as_ref(), TEMPLATE_KEY, Template::parse);
        Some(OwnerKey { kind: OwnerKind::Pod, key: driver.key.clone() })
    }

    pub(crate) fn app_state(&self, driver: &ObjectKey) -> Option<&ApplicationState> {
        self.states.get(driver)
    }
}

impl ApplicationState {
    fn new(pod: &Pod, driver: &Driver) -> Self {
        let object = pod.object();
        let unmounted = "it has no ConfigMap volume spark-conf-volume-driver, which spark-submit adds in cluster mode";
        let no_properties = Content::Broken(unmounted.into());
        let no_template = Content::Parsed(Template::default());
        Self {
            uid: object.uid.clone(),
            sizing: ConfigMapFile::new(object, driver.properties.as_deref(), no_properties),
            template: ConfigMapFile::new(object, driver.template.as_deref(), no_template),
            overdue: after(pod.submission.created, CONFIG_MAP_WAIT),
            vacancies: Vec::new(),
            has_scaled_down: false,
        }
    }

    /// The ConfigMaps to read. One that is broken is among them, since it may be replaced.
    pub(crate) fn unread(&self) -> impl Iterator<Item = &ObjectRef> {
        self.sizing.unread().into_iter().chain(self.template.unread())
    }

    /// Why the application has no size, unless that is normal for now.
    pub(crate) fn obstacle(&self, now: Timestamp) -> Option<String> {
        let is_overdue = now >= self.overdue;
        self.sizing.obstacle(is_overdue).or_else(|| self.template.obstacle(is_overdue))
    }

    pub(crate) fn vacancies(&self, now: Timestamp) -> usize {
        self.vacancies.iter().filter(|until| **until > now).count()
    }
}

impl<T> ConfigMapFile<T> {
    fn new(driver: &ObjectRef, config_map: Option<&str>, otherwise: Content<T>) -> Self {
        match config_map {
            None => Self { config_map: None, content: otherwise },
            // A volume may name any text, and the name goes into a URL.
            Some(name) if !is_subdomain(name) => {
                let why = format!("no ConfigMap can have the name {name:?}");
                Self { config_map: None, content: Content::Broken(why) }
            }
            Some(name) => {
                let object = ObjectRef::by_name(Kind::of::<ConfigMap>(), driver.key.sibling(name));
                Self { config_map: Some(object), content: Content::Unread }
            }
        }
    }

    pub(crate) fn parsed(&self) -> Option<&T> {
        if let Content::Parsed(parsed) = &self.content { Some(parsed) } else { None }
    }

    fn unread(&self) -> Option<&ObjectRef> {
        self.config_map.as_ref().filter(|_| self.parsed().is_none())
    }

    fn learn(
        &mut self,
        config_map: &ObjectRef,
        body: Option<&Body>,
        key: &str,
        parse: fn(&str) -> Result<T, String>,
    ) {
        if self.unread() != Some(config_map) {
            return;
        }
        let read = |Body(json): &Body| {
            let object: ConfigMap =
                serde_json::from_str(json).map_err(|error| error.to_string())?;
            parse(object.data.unwrap_or_default().get(key).ok_or("there is no such key")?)
        };
        self.content = match body.map(read) {
            None => Content::Missing,
            Some(Ok(parsed)) => Content::Parsed(parsed),
            Some(Err(why)) => {
                Content::Broken(format!("{key} in {config_map} cannot be used: {why}"))
            }
        };
    }

    fn obstacle(&self, is_overdue: bool) -> Option<String> {
        match &self.content {
            Content::Missing if is_overdue => {
                Some(format!("{} does not exist", self.config_map.as_ref()?))
            }
            Content::Broken(why) => Some(why.clone()),
            _ => None,
        }
    }
}

fn after(time: Timestamp, wait: SignedDuration) -> Timestamp {
    time.checked_add(wait).unwrap_or(Timestamp::MAX)
}
