//! Which proxy a server is reached through. The rules are Go's, and so kubectl's.

use std::net::IpAddr;

use http::Uri;
use ipnet::IpNet;

use super::Error;

/// A kubeconfig's `proxy-url` overrides the environment. `variable` reads an environment variable.
pub(super) fn choose(
    server: &Uri,
    proxy_url: Option<&str>,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Option<Uri>, Error> {
    if let Some(url) = proxy_url.filter(|url| !url.is_empty()) {
        return parse(url, "proxy-url").map(Some);
    }
    let in_either_case = |name: &str| {
        let values = [name, &name.to_lowercase()].map(&variable);
        values.into_iter().flatten().find(|value| !value.is_empty())
    };
    let (name, usual_port) = match server.scheme_str() {
        Some("http") => ("HTTP_PROXY", 80),
        _ => ("HTTPS_PROXY", 443),
    };
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']).to_lowercase();
    let port = server.port_u16().unwrap_or(usual_port);
    let exceptions = in_either_case("NO_PROXY").unwrap_or_default().to_lowercase();
    let is_direct = host == "localhost"
        || address(&host).is_some_and(|it| it.is_loopback())
        || exceptions.split(',').any(|entry| exempts(entry.trim(), &host, port));
    in_either_case(name).filter(|_| !is_direct).map(|url| parse(&url, name)).transpose()
}

/// The error does not quote the URL, which may hold a password.
fn parse(url: &str, origin: &'static str) -> Result<Uri, Error> {
    let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
    let uri: Uri = format!("{scheme}://{rest}").parse().map_err(|_| Error::Proxy(origin))?;
    match uri.authority().filter(|it| scheme.starts_with("socks5") && it.port().is_none()) {
        Some(authority) => parse(&format!("{scheme}://{authority}:1080"), origin),
        None => Ok(uri),
    }
}

/// Whether one entry of `NO_PROXY` covers the server. A malformed entry covers nothing.
fn exempts(entry: &str, host: &str, port: u16) -> bool {
    if let Ok(network) = entry.parse::<IpNet>() {
        return address(host).is_some_and(|host| network.contains(&host));
    }
    let (name, only_port) = match entry.rsplit_once(':') {
        Some((name, port)) if address(entry).is_none() => (name, Some(port)),
        _ => (entry, None),
    };
    let covers_host = match (address(host), address(name.trim_matches(['[', ']']))) {
        (None, None) if name.starts_with("*.") => host.ends_with(&name[1..]),
        (None, None) if name.starts_with('.') => host.ends_with(name),
        (None, None) => !name.is_empty() && format!(".{host}").ends_with(&format!(".{name}")),
        (host, entry) => host == entry,
    };
    entry == "*" || (covers_host && only_port.is_none_or(|only| only.parse() == Ok(port)))
}

fn address(text: &str) -> Option<IpAddr> {
    text.parse().ok().map(|address: IpAddr| address.to_canonical())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proxy(server: &str, proxy_url: Option<&str>, variables: &[(&str, &str)]) -> Option<String> {
        let variable = |name: &str| variables.iter().find(|it| it.0 == name).map(|it| it.1.into());
        let chosen = choose(&server.parse().unwrap(), proxy_url, variable).unwrap();
        chosen.map(|uri| uri.to_string())
    }

    #[test]
    fn the_variable_goes_by_the_servers_scheme_and_upper_case_wins() {
        let variables = [("https_proxy", "low:1"), ("HTTP_PROXY", "up:2"), ("http_proxy", "x:3")];
        assert_eq!(proxy("https://k.example", None, &variables).unwrap(), "http://low:1/");
        assert_eq!(proxy("http://k.example", None, &variables).unwrap(), "http://up:2/");
        assert_eq!(proxy("http://k.example", None, &variables[..1]), None);
    }

    #[test]
    fn a_kubeconfigs_proxy_holds_even_for_loopback_and_against_no_proxy() {
        let variables = [("HTTPS_PROXY", "other:1"), ("NO_PROXY", "*")];
        let chosen = proxy("https://127.0.0.1", Some("socks5://own"), &variables);
        assert_eq!(chosen.unwrap(), "socks5://own:1080/");
    }

    #[test]
    fn loopback_and_what_no_proxy_covers_are_reached_directly() {
        for (server, no_proxy, is_direct) in [
            ("localhost:6443", "", true),
            ("127.0.0.9", "", true),
            ("[::1]:6443", "", true),
            ("k.example", "", false),
            ("k.example", "a,*", true),
            ("api.K.example", " a b,, k.EXAMPLE ,", true),
            ("ak.example", "k.example", false),
            ("k.example", ".k.example", false),
            ("api.k.example", "*.k.example", true),
            ("k.example", "k.example:443", true),
            ("k.example:6443", "k.example:443", false),
            ("192.0.2.1", "192.0.2.0/24", true),
            ("192.0.2.1:6443", "192.0.2.1:6443", true),
            ("192.0.2.1", "2.1", false),
            ("[2001:db8::1]", "2001:db8::/32", true),
            ("[2001:db8::1]", "2001:db8::1", true),
            ("[2001:db8::1]:1", "[2001:db8::1]:2", false),
        ] {
            let variables = [("HTTPS_PROXY", "p:1"), ("no_proxy", no_proxy)];
            let chosen = proxy(&format!("https://{server}"), None, &variables);
            assert_eq!(chosen.is_none(), is_direct, "{server} under {no_proxy:?}");
        }
    }
}
