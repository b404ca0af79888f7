//! Judging and issuing the webhooks' certificate and the authority that signs it.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::Offset;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::RootCertStore;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use sluice_crds::config::Tls;
use x509_parser::time::ASN1Time;

/// A handshake with rcgen's default, P-384, takes several times as long.
const ALGORITHM: &rcgen::SignatureAlgorithm = &rcgen::PKCS_ECDSA_P256_SHA256;
const DAY: Duration = Duration::from_hours(24);
const LIFETIME: Duration = DAY.saturating_mul(3650);
/// A certificate with less time left than this is replaced.
const RENEWAL_MARGIN: Duration = DAY.saturating_mul(90);

/// Everything in PEM, as stored. A part that is missing is empty.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Bundle {
    /// All the trusted authorities. `authority_key` is the first one's.
    pub(super) authority: Vec<u8>,
    pub(super) authority_key: Vec<u8>,
    pub(super) certificate: Vec<u8>,
    pub(super) key: Vec<u8>,
}

impl Bundle {
    /// This bundle if it serves `host`, else one that does. The authority is kept whenever it can
    /// be, because the API server trusts it already.
    pub(super) fn repaired(&self, host: &str, now: Timestamp) -> Result<Self, rcgen::Error> {
        if self.serves(host, now) {
            return Ok(self.clone());
        }
        match self.with_new_certificate(host, now) {
            Ok(reissued) if reissued.serves(host, now) => Ok(reissued),
            _ => self.with_new_authority(now)?.with_new_certificate(host, now),
        }
    }

    /// One step of a renewal, for a bundle whose authorities the API server trusts. A new authority
    /// signs nothing in the step that adds it, and the old one stays, so no request fails meanwhile.
    pub(super) fn renewed(&self, host: &str, now: Timestamp) -> Result<Self, rcgen::Error> {
        let lasts =
            |bundle: &Self| [now, now + RENEWAL_MARGIN].iter().all(|&it| bundle.serves(host, it));
        if lasts(self) {
            return Ok(self.clone());
        }
        match self.with_new_certificate(host, now) {
            Ok(reissued) if lasts(&reissued) => Ok(reissued),
            _ => self.with_new_authority(now),
        }
    }

    pub(super) fn serves(&self, host: &str, time: Timestamp) -> bool {
        super::tls::server_config(&Tls::default(), &self.certificate, &self.key).is_ok()
            && self.verify(host, time).is_some()
    }

    /// Checks the certificate as the API server would at `time`.
    fn verify(&self, host: &str, time: Timestamp) -> Option<()> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(self.authorities(time));
        let provider = Arc::new(super::tls::provider());
        let verifier = WebPkiServerVerifier::builder_with_provider(Arc::new(roots), provider);
        let certificate = CertificateDer::from_pem_slice(&self.certificate).ok()?;
        let name = ServerName::try_from(host).ok()?;
        let at = UnixTime::since_unix_epoch(time.as_duration().unsigned_abs());
        let verdict = verifier.build().ok()?.verify_server_cert(&certificate, &[], &name, &[], at);
        verdict.ok().map(drop)
    }

    /// The authorities that are valid at `time`. rustls does not check an authority's dates, and the API server does.
    fn authorities(&self, time: Timestamp) -> impl Iterator<Item = CertificateDer<'static>> {
        let at = ASN1Time::from_timestamp(time.as_second()).ok();
        CertificateDer::pem_slice_iter(&self.authority).map_while(Result::ok).filter(move |der| {
            let parsed = x509_parser::parse_x509_certificate(der).ok().zip(at);
            parsed.is_some_and(|((_, it), at)| it.validity().is_valid_at(at))
        })
    }

    fn with_new_authority(&self, now: Timestamp) -> Result<Self, rcgen::Error> {
        let mut params = params("kueue-ca", Vec::new(), now)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let key = KeyPair::generate_for(ALGORITHM)?;
        let mut authority = params.self_signed(&key)?.pem().into_bytes();
        if self.authorities(now).next().is_some() {
            authority.extend(&self.authority);
        }
        Ok(Self { authority, authority_key: key.serialize_pem().into_bytes(), ..self.clone() })
    }

    fn with_new_certificate(&self, host: &str, now: Timestamp) -> Result<Self, rcgen::Error> {
        let authority_key = KeyPair::from_pem(&String::from_utf8_lossy(&self.authority_key))?;
        let issuer =
            Issuer::from_ca_cert_pem(&String::from_utf8_lossy(&self.authority), authority_key)?;
        let mut params = params("kueue-webhook-server", vec![host.to_owned()], now)?;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = KeyPair::generate_for(ALGORITHM)?;
        Ok(Self {
            certificate: params.signed_by(&key, &issuer)?.pem().into_bytes(),
            key: key.serialize_pem().into_bytes(),
            ..self.clone()
        })
    }
}

fn params(
    name: &str,
    hosts: Vec<String>,
    now: Timestamp,
) -> Result<CertificateParams, rcgen::Error> {
    let midnight_before = |time: Timestamp| {
        let date = Offset::UTC.to_datetime(time);
        let [month, day] = [date.month(), date.day()].map(i8::unsigned_abs);
        rcgen::date_time_ymd(date.year().into(), month, day)
    };
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name.push(DnType::CommonName, name);
    // Backdated, for an API server whose clock is behind.
    params.not_before = midnight_before(now - DAY);
    params.not_after = midnight_before(now + LIFETIME);
    Ok(params)
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOST: &str = "hooks.queues.svc";
    const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

    fn issued() -> Bundle {
        Bundle::default().repaired(HOST, NOW).unwrap()
    }

    #[test]
    fn a_sound_bundle_is_kept_even_without_the_authority_key() {
        let stored = Bundle { authority_key: Vec::new(), ..issued() };
        assert!(stored.renewed(HOST, NOW + DAY * 3000).unwrap() == stored);
    }

    #[test]
    fn each_step_of_a_rotation_is_served_under_the_trust_of_the_one_before_and_after() {
        let (old, now) = (issued(), NOW + DAY * 3600);
        let announced = old.renewed(HOST, now).unwrap();
        assert!(announced.certificate == old.certificate && announced.serves(HOST, now));
        let new = announced.renewed(HOST, now).unwrap();
        assert!(new.authority == announced.authority && new.serves(HOST, now + DAY * 3000));
        assert!(new.renewed(HOST, now).unwrap() == new);
    }

    #[test]
    fn a_new_host_or_a_wrong_key_gets_a_new_certificate_from_the_same_authority() {
        let wrong_key = Bundle { key: issued().key, ..issued() };
        for (stored, host) in [(issued(), "127.0.0.1"), (issued(), "::1"), (wrong_key, HOST)] {
            assert!(!stored.serves(host, NOW));
            let renewed = stored.repaired(host, NOW).unwrap();
            assert!(renewed.serves(host, NOW));
            assert_eq!(renewed.authority, stored.authority);
        }
    }

    #[test]
    fn an_authority_that_is_garbled_or_expired_is_replaced() {
        let garbled = Bundle { authority: b"\xff-----BEGIN".to_vec(), ..issued() };
        let mismatched = Bundle { authority: issued().authority, ..issued() };
        for (stored, now) in [(garbled, NOW), (mismatched, NOW), (issued(), NOW + DAY * 3700)] {
            let renewed = stored.repaired(HOST, now).unwrap();
            assert!(renewed.serves(HOST, now));
            assert_ne!(renewed.authority, stored.authority);
        }
    }
}
