//! What surrounds every page.

use http::StatusCode;
use maud::{DOCTYPE, Markup, html};

use super::context::{Context, Problem};

const SECTIONS: [(&str, &str); 4] =
    [("Overview", "/"), ("Workloads", "/workloads"), ("Nodes", "/nodes"), ("Usage", "/usage")];

pub(crate) struct Page {
    pub(crate) status: StatusCode,
    title: String,
    /// The name of the entry in the navigation that it belongs to.
    section: &'static str,
    body: Markup,
}

impl Page {
    pub(super) fn new(section: &'static str, title: &str, body: Markup) -> Self {
        Self { status: StatusCode::OK, title: title.into(), section, body }
    }

    pub(crate) fn document(&self, context: Option<&Context<'_>>) -> Markup {
        html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) " · Sluice" }
                    link rel="icon" href="/assets/icon.svg";
                    link rel="stylesheet" href="/assets/dashboard.css";
                    script type="module" src="/assets/dashboard.js" {}
                }
                body {
                    a.skip href="#main" { "Skip to the content" }
                    div #page {
                        header {
                            a.brand href="/" { img src="/assets/icon.svg" alt="" width="22" height="22"; "Sluice" }
                            nav aria-label="Sections" {
                                @for (name, address) in SECTIONS {
                                    a href=(address) aria-current=[(name == self.section).then_some("page")] { (name) }
                                }
                            }
                            span.viewer { @if let Some(it) = context { bdi { (it.viewer.name) } } }
                        }
                        main #main tabindex="-1" data-status=(self.status.as_u16()) {
                            div {
                                @if context.is_some_and(|it| it.state.is_interrupted) {
                                    p.notice.warning { "The cluster does not answer, so this may be out of date." }
                                }
                            }
                            (self.body)
                        }
                    }
                    footer { button #sign-out hidden { "Sign out" } }
                    p #message role="status" {}
                }
            }
        }
    }
}

impl From<Problem> for Page {
    fn from(Problem { status, message }: Problem) -> Self {
        let title = match status {
            StatusCode::NOT_FOUND => "Not found",
            StatusCode::FORBIDDEN => "Not allowed",
            StatusCode::BAD_REQUEST => "That cannot be shown",
            _ => "The cluster cannot be read",
        };
        let body = html! { section.alone { h1 { (title) } p { (message) } p { a href="/" { "Go to the overview" } } } };
        Self { status, ..Self::new("", title, body) }
    }
}

pub(crate) fn sign_in(is_team: bool, was_refused: bool) -> Page {
    let body = html! {
        section.alone.sign-in {
            h1 { "Sign in" }
            @if is_team {
                @if was_refused { p.notice.bad { "The cluster does not accept that token. It may have expired." } }
                form #sign-in method="post" {
                    label { "Your bearer token for the cluster" input type="password" name="token" autocomplete="off" required; }
                    button.primary { "Sign in" }
                }
                p.quiet { "It stays in this tab. You see and do what Kubernetes allows you." }
            } @else {
                p { "Open the address that " code { "sluice dashboard" } " printed. It has a secret, which changes at each start." }
            }
        }
    };
    Page { status: StatusCode::UNAUTHORIZED, ..Page::new("", "Sign in", body) }
}
