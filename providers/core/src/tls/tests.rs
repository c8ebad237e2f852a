use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, ExtendedKeyUsagePurpose, IsCa, KeyPair};
use rustls::{
    CertificateError, Error,
    pki_types::{CertificateDer, UnixTime},
};

use super::*;

const NAME: &str = "keystone.test";

/// As `openssl req -x509` makes it, marked as a CA.
fn self_signed(adjust: impl FnOnce(&mut CertificateParams)) -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::new([NAME.to_owned()]).unwrap();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    adjust(&mut params);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

fn issued_by(issuer: &CertifiedIssuer<'_, KeyPair>) -> rcgen::Certificate {
    CertificateParams::new([NAME.to_owned()]).unwrap().signed_by(&KeyPair::generate().unwrap(), issuer).unwrap()
}

fn verify(ca_file: &str, leaf: &CertificateDer<'_>, name: &str) -> Result<(), Error> {
    let algorithms = aws_lc_rs::default_provider().signature_verification_algorithms;
    let roots = Roots::from_pem(ca_file.as_bytes()).unwrap();
    roots.verify(leaf, &[], &name.try_into().unwrap(), UnixTime::now(), &algorithms)
}

fn verify_pinned(adjust: impl FnOnce(&mut CertificateParams)) -> Result<(), Error> {
    let server = self_signed(adjust);
    verify(&server.pem(), server.der(), NAME)
}

#[test]
fn a_certificate_that_is_in_the_ca_file_is_trusted() {
    assert_eq!(verify_pinned(|_| {}), Ok(()));
    assert_eq!(verify_pinned(|params| params.is_ca = IsCa::ExplicitNoCa), Ok(()));
    assert_eq!(verify_pinned(|params| params.extended_key_usages = vec![ExtendedKeyUsagePurpose::Any]), Ok(()));
    let without_its_issuer = issued_by(&self_signed(|_| {}));
    assert_eq!(verify(&without_its_issuer.pem(), without_its_issuer.der(), NAME), Ok(()));
}

#[test]
fn a_pinned_certificate_for_another_name_is_refused() {
    let server = self_signed(|_| {});
    let error = verify(&server.pem(), server.der(), "nova.test").unwrap_err();
    assert!(error.to_string().contains("not valid for name"), "{error}");
}

#[test]
fn a_pinned_certificate_is_refused_outside_its_dates() {
    let expired = verify_pinned(|params| params.not_after = rcgen::date_time_ymd(2001, 1, 1));
    assert_eq!(expired, Err(CertificateError::Expired.into()));
    let future = verify_pinned(|params| params.not_before = rcgen::date_time_ymd(3001, 1, 1));
    assert_eq!(future, Err(CertificateError::NotValidYet.into()));
}

#[test]
fn a_pinned_certificate_for_clients_only_is_refused() {
    let verdict = verify_pinned(|params| params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth]);
    assert_eq!(verdict, Err(CertificateError::InvalidPurpose.into()));
}

#[test]
fn the_same_subject_with_another_key_is_refused() {
    let pinned = self_signed(|_| {});
    for is_ca in [IsCa::Ca(BasicConstraints::Unconstrained), IsCa::NoCa] {
        let other = self_signed(|params| params.is_ca = is_ca);
        assert!(verify(&pinned.pem(), other.der(), NAME).is_err());
    }
}

#[test]
fn only_a_ca_vouches_for_other_certificates() {
    let ca = self_signed(|_| {});
    assert_eq!(verify(&ca.pem(), issued_by(&ca).der(), NAME), Ok(()));
    let server = self_signed(|params| params.is_ca = IsCa::ExplicitNoCa);
    assert_eq!(verify(&server.pem(), issued_by(&server).der(), NAME), Err(CertificateError::UnknownIssuer.into()));
}

#[test]
fn a_ca_file_is_read_however_it_was_saved() {
    let server = self_signed(|_| {});
    let pem = server.pem();
    for file in [
        format!("\u{feff}{}", pem.replace('\n', "\r\n")),
        format!("subject=CN = keystone\n{}", pem.trim_end()),
        format!("{}{pem}", server.key().serialize_pem()),
        format!("-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n{pem}"),
    ] {
        assert_eq!(verify(&file, server.der(), NAME), Ok(()), "{file}");
    }
    assert_eq!(Roots::from_pem(b"hello").unwrap_err(), "it holds no PEM certificate");
    assert!(Roots::from_pem(&pem.as_bytes()[..100]).unwrap_err().contains("cut short"));
}

#[test]
fn an_unusable_client_key_is_explained() {
    let client = self_signed(|_| {});
    let load = |key: &str| Identity::from_pem(client.pem().as_bytes(), key.as_bytes());
    let own_key = client.key().serialize_pem();
    assert!(load(&own_key).is_ok());
    assert!(load(&KeyPair::generate().unwrap().serialize_pem()).unwrap_err().contains("does not belong"));
    assert!(load(&own_key.replace("PRIVATE", "ENCRYPTED PRIVATE")).unwrap_err().contains("passphrase"));
    assert!(load(&client.pem()).unwrap_err().contains("no PEM private key"));
}
