//! Which requests go through a proxy.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener};
use std::sync::mpsc::{Receiver, channel};

use super::{Home, assert_fails, kubeconfig};

/// A server that refuses every request, and reports the lines of its head.
fn refuser() -> (SocketAddr, Receiver<Vec<String>>) {
    let (listener, (report, heads)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            report.send(lines.take_while(|line| !line.is_empty()).collect()).ok();
            stream.write_all(b"HTTP/1.1 500 No\r\ncontent-length: 4\r\n\r\nmock").ok();
        }
    });
    (address, heads)
}

#[test]
fn a_proxy_from_the_environment_is_used_with_its_password() {
    let (proxy, heads) = refuser();
    let file = kubeconfig(proxy).replace(&format!("http://{proxy}"), "https://cluster.invalid");
    let variables = [("https_proxy", &*format!("me:secret@{proxy}")), ("NO_PROXY", "a.example, ")];
    let home = Home::with(&[("k", &file)]);
    let line =
        assert_fails(home.sluice("queues --kubeconfig k").envs(variables), &["cannot reach"]);
    assert!(!line.contains("secret"), "{line}");
    let head = heads.try_recv().unwrap();
    assert_eq!(head[0], "CONNECT cluster.invalid:443 HTTP/1.1");
    assert!(head.iter().any(|line| line.ends_with("Basic bWU6c2VjcmV0")), "{head:?}");
}

#[test]
fn only_a_kubeconfig_sends_loopback_through_a_proxy() {
    let ((server, _), (proxy, heads)) = (refuser(), refuser());
    let direct = kubeconfig(server);
    let proxied = direct.replace("{server:", &format!("{{proxy-url: 'http://{proxy}', server:"));
    let home = Home::with(&[("direct", &direct), ("proxied", &proxied)]);

    let variables = ["HTTP_PROXY", "HTTPS_PROXY"].map(|name| (name, format!("http://{proxy}")));
    assert_fails(home.sluice("queues --kubeconfig direct").envs(variables), &["mock"]);
    assert!(heads.try_recv().is_err());

    assert_fails(
        home.sluice("queues --kubeconfig proxied").env("NO_PROXY", "*"),
        &["cannot reach"],
    );
    assert_eq!(heads.try_recv().unwrap()[0], format!("CONNECT {server} HTTP/1.1"));
}
