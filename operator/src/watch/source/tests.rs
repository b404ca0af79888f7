//! Long lists, against an API server that is a function.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use http::Response;
use kube::client::Body;
use serde_json::{Value, json};

use super::*;

type Reply = (u16, Vec<Value>);

/// Also returns the query of each request.
fn source(answer: fn(&str) -> Reply) -> (Source, Arc<Mutex<Vec<String>>>) {
    let queries = Arc::<Mutex<Vec<String>>>::default();
    let log = queries.clone();
    let server = tower::service_fn(move |request: http::Request<Body>| {
        let query = request.uri().query().unwrap_or_default();
        log.lock().unwrap().push(query.to_owned());
        let (code, lines) = answer(query);
        let body: String = lines.iter().map(|it| it.to_string() + "\n").collect();
        let reply = Response::builder().status(code).body(Body::from(body.into_bytes()));
        std::future::ready(Ok::<_, Infallible>(reply.unwrap()))
    });
    let source = Source::new(Client::new(server, ""), "/api/v1/pods".into(), "pods".into());
    (Source { long_list: LongList::Stream, ..source }, queries)
}

fn object(name: &str) -> Value {
    json!({"metadata": {"name": name}})
}

fn page(names: &[&str], token: &str, version: &str) -> Reply {
    let items = Value::from_iter(names.iter().map(|it| object(it)));
    (
        200,
        vec![json!({"metadata": {"continue": token, "resourceVersion": version}, "items": items})],
    )
}

fn refusal(code: u16) -> Reply {
    (code, vec![json!({"kind": "Status", "status": "Failure", "code": code, "message": "no"})])
}

fn added(name: &str) -> Value {
    json!({"type": "ADDED", "object": object(name)})
}

fn bookmark(version: &str, annotations: Value) -> Value {
    json!({"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": version, "annotations": annotations}}})
}

/// The names since the last beginning, up to the next end.
async fn names(source: &mut Source) -> Vec<String> {
    let mut names = Vec::new();
    loop {
        match source.next().await {
            SourceEvent::ListBegins => names.clear(),
            SourceEvent::Listed(text) | SourceEvent::Changed(text) => {
                names.extend(PartialMeta::of(&text).name)
            }
            _ => return names,
        }
    }
}

#[tokio::test]
async fn a_list_of_several_pages_is_streamed() {
    let (mut source, queries) = source(|query| match query.contains("sendInitialEvents=true") {
        true => (
            200,
            vec![
                added("b"),
                bookmark("8", json!({})),
                added("c"),
                bookmark("9", json!({INITIAL_EVENTS_END: "true"})),
            ],
        ),
        false => page(&["a"], "more", "7"),
    });
    assert_eq!(names(&mut source).await, ["b", "c"]);
    assert_eq!((source.version.as_str(), queries.lock().unwrap().len()), ("9", 2));
}

#[tokio::test]
async fn a_list_ends_although_its_stream_is_refused_or_cut_and_every_token_expires() {
    fn without_stream(query: &str) -> Reply {
        match query {
            _ if query.contains("sendInitialEvents") => refusal(422),
            _ if query.contains("continue=") => refusal(410),
            _ if query.contains("limit=") => page(&["a"], "more", "7"),
            _ => page(&["a", "b"], "", "9"),
        }
    }
    let cut = |query: &str| match query.contains("sendInitialEvents") {
        true => (200, vec![added("a")]),
        false => without_stream(query),
    };
    for answer in [without_stream, cut] {
        let (mut source, _) = source(answer);
        assert_eq!(
            (names(&mut source).await, source.version.as_str()),
            (vec!["a".into(), "b".into()], "9")
        );
    }
}

#[tokio::test]
async fn a_source_catches_up_by_its_watch_or_else_by_a_list() {
    fn silent(query: &str) -> Reply {
        match query {
            _ if query.contains("watch=") => (200, Vec::new()),
            _ if query.contains("limit=1") => page(&[], "more", "10"),
            _ => page(&["listed"], "", "9"),
        }
    }
    let telling = |query: &str| match query.contains("watch=") {
        true => (200, vec![added("watched"), bookmark("10", json!({}))]),
        false => silent(query),
    };
    for (answer, expected) in [(silent as fn(&str) -> Reply, "listed"), (telling, "watched")] {
        let (mut source, _) = source(answer);
        names(&mut source).await;
        source.catch_up();
        assert_eq!(names(&mut source).await, [expected]);
    }
}
