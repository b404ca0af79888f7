//! Asks the API server who a caller is, and what they may do.

use std::collections::BTreeMap;

use http::HeaderMap;
use http::header::AUTHORIZATION;
use k8s_openapi::api::authentication::v1::TokenReview;
use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use kube::Client;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sluice_controllers::model::object::Kind;

use crate::api;

/// Is read as a TokenReview gives it, and written as a SubjectAccessReview takes it.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Caller {
    #[serde(alias = "username")]
    pub(crate) user: String,
    pub(crate) uid: String,
    pub(crate) groups: Vec<String>,
    pub(crate) extra: BTreeMap<String, Vec<String>>,
}

pub fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    Some(token).filter(|it| scheme.eq_ignore_ascii_case("Bearer") && !it.is_empty())
}

/// `None` if the API server does not know the token.
pub(crate) async fn holder_of(client: &Client, token: &str) -> kube::Result<Option<Caller>> {
    let question = json!({"spec": {"token": token}});
    let status = api::review(client, Kind::of::<TokenReview>(), question).await?;
    Ok(Caller::deserialize(&status["user"]).ok().filter(|_| status["authenticated"] == true))
}

/// `request` has the `resourceAttributes` or the `nonResourceAttributes`.
pub(crate) async fn may(
    client: &Client,
    caller: &Caller,
    mut request: Value,
) -> kube::Result<bool> {
    json_patch::merge(&mut request, &json!(caller));
    let question = json!({"spec": request});
    Ok(api::review(client, Kind::of::<SubjectAccessReview>(), question).await?["allowed"] == true)
}
