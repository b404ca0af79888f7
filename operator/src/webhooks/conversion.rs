//! The conversion webhook: its answers, and its address in the CRDs.

use std::convert::Infallible;
use std::mem;

use axum::Json;
use futures::{StreamExt, future};
use http::StatusCode;
use k8s_openapi::ByteString;
use kube::Api;
use kube::api::{Patch, PatchParams};
use kube::core::conversion::{ConversionRequest, ConversionResponse, ConversionReview};
use kube::core::{ApiResource, DynamicObject, GroupVersionKind, Status};
use serde_json::{Value, json};
use sluice_crds::{GROUP, v1beta1};
use tokio::time;

use super::registrar::{PAUSE_AFTER_WRITE, Registrar};
use super::{Error, Settings, api};
use crate::watch::changes;
use crate::with_causes;

/// One review may hold every object of a list.
pub(super) const MAX_BODY_BYTES: usize = 64 << 20;

pub(super) async fn handle(
    Json(review): Json<ConversionReview>,
) -> Result<Json<ConversionReview>, (StatusCode, &'static str)> {
    let request = review.request.ok_or((StatusCode::BAD_REQUEST, "the review has no request"))?;
    Ok(Json(answer(request).into_review()))
}

fn answer(mut request: ConversionRequest) -> ConversionResponse {
    let mut objects = mem::take(&mut request.objects);
    let outcome =
        objects.iter_mut().try_for_each(|it| v1beta1::convert(it, &request.desired_api_version));
    let response = ConversionResponse::for_request(request);
    match outcome {
        Ok(()) => response.success(objects),
        Err(error) => response.failure(Status::failure(&error.to_string(), "BadRequest")),
    }
}

impl Registrar {
    /// Keeps the CRDs pointing at this server, for as long as the process leads.
    ///
    /// This task must not wait for the lists: objects that are still stored as v1beta1 cannot be listed
    /// until it has patched the CRDs.
    pub(crate) async fn keep_conversion(self) -> Infallible {
        let names = v1beta1::CONVERTED_PLURALS.map(|plural| format!("{plural}.{GROUP}"));
        let kept = names.iter().map(|name| Box::pin(self.keep_definition(name)));
        future::select_all(kept).await.0
    }

    async fn keep_definition(&self, name: &str) -> Infallible {
        let kind = GroupVersionKind::gvk("apiextensions.k8s.io", "v1", "CustomResourceDefinition");
        let definitions = Api::all_with(self.client.clone(), &ApiResource::from_gvk(&kind));
        let (mut edits, mut bundles) =
            (changes(definitions.clone(), name).boxed(), self.serving_cert.bundles());
        loop {
            self.wait_for_lease().await;
            let authority = bundles.borrow_and_update().authority.clone();
            if let Err(error) = self.patch_definition(&definitions, name, &authority).await {
                let error = with_causes(&error);
                tracing::warn!(error, "failed to register the conversion webhook; retrying");
                time::sleep(api::RETRY_DELAY).await;
                continue;
            }
            time::sleep(PAUSE_AFTER_WRITE).await;
            tokio::select! {
                _ = edits.next() => {}
                Ok(()) = bundles.changed() => {}
            }
        }
    }

    async fn patch_definition(
        &self,
        definitions: &Api<DynamicObject>,
        name: &str,
        authority: &[u8],
    ) -> Result<(), Error> {
        let stored = api::call(format!("read {name}"), definitions.get_opt(name)).await?;
        let patch = stored.and_then(|it| patch(&it.data["spec"], &self.settings, authority));
        let Some(patch) = patch else { return Ok(()) };
        let params =
            PatchParams { field_manager: api::own_write().field_manager, ..Default::default() };
        self.wait_for_lease().await;
        api::call(format!("write {name}"), definitions.patch(name, &params, &Patch::Merge(patch)))
            .await?;
        tracing::info!("wrote {name}");
        Ok(())
    }
}

/// What a CRD with this spec lacks. An empty `authority` leaves `caBundle` to the certificate's issuer.
fn patch(spec: &Value, settings: &Settings, authority: &[u8]) -> Option<Value> {
    // Each write ends every watch of the kind, and a CRD with one version never calls the conversion webhook.
    spec["versions"].get(1)?;
    let stored = spec.pointer("/conversion/webhook/clientConfig")?;
    let mut wanted = json!({"url": null, "service": null});
    for (field, value) in settings.address(v1beta1::PATH).as_object()? {
        wanted[field] = value.clone();
    }
    if !authority.is_empty() {
        wanted["caBundle"] = json!(ByteString(authority.to_vec()));
    }
    let differs = wanted.as_object()?.iter().any(|(field, value)| stored[field] != *value);
    differs.then(|| json!({"spec": {"conversion": {"webhook": {"clientConfig": wanted}}}}))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shipped(kind: &str) -> Value {
        let mut specs = sluice_crds::definitions().into_iter().map(|it| it.spec);
        json!(specs.find(|spec| spec.names.kind == kind))
    }

    fn settings(url: Option<&str>) -> Settings {
        let (namespace, url) = ("kueue-system".to_owned(), url.map(|it| it.parse().unwrap()));
        Settings { namespace, url, config: Default::default(), published: None }
    }

    #[test]
    fn a_crd_is_written_once_and_keeps_an_outside_issuers_bundle() {
        let mut definition = json!({"spec": shipped("ClusterQueue")});
        assert_eq!(patch(&definition["spec"], &settings(None), b""), None);
        let mut decide_with_lookups = |url, authority: &[u8]| {
            let change = patch(&definition["spec"], &settings(url), authority).unwrap();
            json_patch::merge(&mut definition, &change);
            assert_eq!(patch(&definition["spec"], &settings(url), authority), None);
            definition["spec"]["conversion"]["webhook"]["clientConfig"].clone()
        };
        let at_url = json!({"url": "https://a:1/convert", "caBundle": "Y2E="});
        assert_eq!(decide_with_lookups(Some("https://a:1"), b"ca"), at_url);
        let at_service = decide_with_lookups(None, b"");
        assert_eq!((&at_service["caBundle"], at_service.get("url")), (&at_url["caBundle"], None));
    }

    #[test]
    fn a_crd_with_one_version_is_left_alone() {
        assert_eq!(patch(&shipped("Workload"), &settings(None), b"ca"), None);
    }

    #[test]
    fn what_is_no_object_of_a_known_version_fails_the_review() {
        for object in [json!(1), json!({"apiVersion": "kueue.x-k8s.io/v1"})] {
            let response = answer(ConversionRequest {
                types: None,
                uid: "u".into(),
                desired_api_version: v1beta1::API_VERSION.into(),
                objects: vec![object],
            });
            assert!(response.result.is_failure() && response.uid == "u", "{response:?}");
        }
    }
}
