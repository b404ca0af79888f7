//! Routes, and the checks that every request passes.
//!
//! A browser keeps the token in storage that only this origin can read, and sends it in a header. A cookie would also
//! go to every other port of the host, and with requests that other pages cause.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use http::header::{self, CONTENT_DISPOSITION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method, StatusCode, Uri};
use serde::Deserialize;
use sluice_crds::StopPolicy;
use sluice_engine::ObjectKey;
use sluice_views::stop::{DryRun, Stopper};

use crate::pages::{self, Context, Page, Problem};
use crate::state::States;
use crate::viewer::Viewers;

/// Where oauth2-proxy and OpenShift's proxy put the person's token.
const PROXY_TOKEN: &str = "x-forwarded-access-token";
/// A page of another origin cannot send this header, whatever a proxy adds to its requests.
const OWN_PAGE: &str = "x-sluice-dashboard";
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

struct Server {
    states: States,
    viewers: Viewers,
}

pub(crate) fn router(states: States, viewers: Viewers) -> Router {
    let asset = |kind: &'static str, text: &'static str| {
        get(move || async move { ([(CONTENT_TYPE, kind)], text) })
    };
    Router::new()
        .route(
            "/assets/dashboard.css",
            asset("text/css; charset=utf-8", include_str!("../assets/dashboard.css")),
        )
        .route(
            "/assets/dashboard.js",
            asset("text/javascript; charset=utf-8", include_str!("../assets/dashboard.js")),
        )
        .route("/assets/icon.svg", asset("image/svg+xml", include_str!("../assets/icon.svg")))
        .route("/healthz", asset("text/plain", "ok"))
        .fallback(answer)
        .layer(axum::middleware::map_response(with_safeguards))
        .with_state(Arc::new(Server { states, viewers }))
}

async fn with_safeguards(mut response: Response) -> Response {
    let safeguards = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response
        .headers_mut()
        .extend(safeguards.map(|(name, it)| (name, HeaderValue::from_static(it))));
    response
}

async fn answer(
    State(server): State<Arc<Server>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
) -> Response {
    #[derive(Default, Deserialize)]
    struct Query {
        token: Option<String>,
    }

    let ((state, estimates), query) = (server.states.latest(), uri.query().unwrap_or_default());
    let is_team = server.viewers.secret().is_none();
    // A token of the cluster is never taken from an address, where logs would keep it.
    let in_address =
        serde_urlencoded::from_str::<Query>(query).unwrap_or_default().token.filter(|_| !is_team);
    let from_proxy = headers.get(PROXY_TOKEN).and_then(|it| it.to_str().ok());
    let token = in_address.as_deref().or(from_proxy).or(sluice_operator::bearer_token(&headers));
    let viewer = match token {
        Some(token) => server.viewers.identify(token, &state).await,
        None => Ok(None),
    };
    let viewer = match viewer {
        Ok(Some(viewer)) => viewer,
        Ok(None) => return html(pages::sign_in(is_team, token.is_some()), None),
        Err(error) => return html(Problem::from(error).into(), None),
    };
    let context = Context {
        state: &state,
        estimates: &estimates,
        viewer: &viewer,
        now: jiff::Timestamp::now(),
    };
    let path = Vec::from_iter(uri.path().split('/').filter(|it| !it.is_empty()));
    let page = match (method, &path[..]) {
        (Method::POST, ["workloads", namespace, name, verb @ ("stop" | "resume")])
            if headers.contains_key(OWN_PAGE) =>
        {
            let outcome =
                set_active(&context, &ObjectKey::new(namespace, name), *verb == "resume").await;
            return outcome.map_err(|it| (it.status, it.message)).into_response();
        }
        (Method::GET, []) => Ok(pages::overview(&context)),
        (Method::GET, ["queues", name]) => pages::queue(&context, name),
        (Method::GET, ["workloads"]) => pages::workloads(&context, query),
        (Method::GET, ["workloads", namespace, name]) => {
            pages::workload(&context, &ObjectKey::new(namespace, name)).await
        }
        (Method::GET, ["nodes"]) => pages::nodes(&context, query),
        (Method::GET, ["usage"]) => pages::usage(&context, query),
        (Method::GET, ["usage.csv"]) => match pages::usage_csv(&context, query) {
            Ok(text) => {
                let headers = [
                    (CONTENT_TYPE, "text/csv; charset=utf-8"),
                    (CONTENT_DISPOSITION, "attachment; filename=usage.csv"),
                ];
                return (headers, text).into_response();
            }
            Err(problem) => Err(problem),
        },
        (Method::GET, _) => Err(Problem::not_found("There is no such page.")),
        _ => {
            return (StatusCode::FORBIDDEN, "Only the dashboard's own pages may change anything.")
                .into_response();
        }
    };
    html(page.unwrap_or_else(Page::from), Some(&context))
}

fn html(page: Page, context: Option<&Context<'_>>) -> Response {
    (page.status, Html(page.document(context).into_string())).into_response()
}

async fn set_active(
    context: &Context<'_>,
    key: &ObjectKey,
    is_active: bool,
) -> Result<&'static str, Problem> {
    context.row(key)?;
    let policy = if is_active { StopPolicy::None } else { StopPolicy::HoldAndDrain };
    Stopper::new(&context.viewer.cluster, policy, DryRun::None).await?.workload(key, false).await?;
    Ok(if is_active { "Resumed." } else { "Stopped." })
}
