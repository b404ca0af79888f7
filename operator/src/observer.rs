//! The operator's watches, for another program that follows a cluster.

use futures::stream::{self, BoxStream, StreamExt};
use kube::Client;
use sluice_controllers::model::object::Kind;

use crate::Error;
use crate::connection::{ApiServer, ConnectionState};
pub use crate::watch::SourceEvent as Observed;
use crate::watch::{PartialMeta, Source};

pub struct Observer {
    server: ApiServer,
    client: Client,
}

impl Observer {
    /// Its connections belong to the current runtime.
    pub fn new(config: kube::Config) -> Result<Self, Error> {
        let server = ApiServer::new(config);
        Ok(Self { client: server.client()?, server })
    }

    /// Lists and watches without end, in one namespace or, if that is empty, in all.
    pub fn follow(&self, kind: &Kind, namespace: &str) -> BoxStream<'static, Observed> {
        let source = Source::within(self.client.clone(), kind, namespace, self.server.clone());
        let events = stream::unfold(source, async |mut source| {
            let event = source.next().await;
            if let Observed::Changed(text) | Observed::Deleted(text) = &event {
                source.advance(PartialMeta::of(text).resource_version.as_deref());
            }
            Some((event, source))
        });
        events.boxed()
    }

    /// Whether a watch is failing, so that what it has delivered may be out of date.
    pub fn is_interrupted(&self) -> bool {
        self.server.connection_health().connection_state() != ConnectionState::Good
    }
}
