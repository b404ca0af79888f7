//! The value of `--webhook-url`.

use std::fmt;
use std::str::FromStr;

use http::uri::{Authority, Scheme, Uri};
use rustls::pki_types::ServerName;

/// An address, `https://HOST:PORT`, at which the API server can reach the operator.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WebhookUrl(Authority);

impl WebhookUrl {
    pub(super) fn host(&self) -> &str {
        self.0.host().trim_matches(['[', ']'])
    }

    pub(super) fn port(&self) -> Option<u16> {
        self.0.port_u16()
    }
}

impl FromStr for WebhookUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const INVALID: &str = "expected https://HOST:PORT, with no user, path or query";
        let uri: Uri = text.parse().map_err(|_| INVALID)?;
        let authority = uri.authority().ok_or(INVALID)?;
        let url = Self(authority.clone());
        let has_valid_port = url.port().is_some_and(|port| port != 0);
        let valid = uri.scheme() == Some(&Scheme::HTTPS)
            && uri.path() == "/"
            && !text.contains(['@', '?', '#'])
            && (has_valid_port || authority == authority.host())
            && ServerName::try_from(url.host()).is_ok();
        valid.then_some(url).ok_or(INVALID)
    }
}

impl fmt::Display for WebhookUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "https://{}", self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_an_https_host_and_port() {
        let url: WebhookUrl = "https://[::1]:8443/".parse().unwrap();
        assert_eq!((url.host(), url.port()), ("::1", Some(8443)));
        assert_eq!(url.to_string(), "https://[::1]:8443");
        assert_eq!("https://a.example".parse::<WebhookUrl>().unwrap().port(), None);

        for text in [
            "",
            "a:1",
            "http://a:1",
            "https://:1",
            "https://a:0",
            "https://a:70000",
            "https://a:x",
            "https://a:1/path",
            "https://a:1?q",
            "https://user@a:1",
        ] {
            assert!(text.parse::<WebhookUrl>().is_err(), "{text}");
        }
    }
}
