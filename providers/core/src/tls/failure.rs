//! Why a connection failed, in an operator's words.

use std::{error::Error, io, iter};

use rustls::{AlertDescription, CertificateError};

use crate::error::error_chain;

/// An error and all that it wraps. `source` alone would skip the error inside an [`io::Error`].
pub fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    iter::successors(Some(error), |&error| match error.downcast_ref::<io::Error>().and_then(io::Error::get_ref) {
        Some(inner) => Some(inner as &(dyn Error + 'static)),
        None => error.source(),
    })
}

/// The error on one line, with its likely cause if it is a refusal by TLS.
pub fn describe_failure(error: &(dyn Error + 'static)) -> String {
    let text = error_chain(error);
    match causes(error).find_map(|cause| cause.downcast_ref()).and_then(likely_cause) {
        Some(cause) => format!("{text} ({cause})"),
        None => text,
    }
}

fn likely_cause(error: &rustls::Error) -> Option<&'static str> {
    use rustls::Error::{AlertReceived, InvalidCertificate, PeerIncompatible};
    Some(match error {
        AlertReceived(AlertDescription::HandshakeFailure | AlertDescription::InsufficientSecurity) => {
            "the server wants a client certificate, or has no cipher suite in common: nodeaddr needs TLS 1.3, or TLS 1.2 \
             with ECDHE and AES-GCM or ChaCha20, and refuses CBC suites as unsafe"
        }
        AlertReceived(AlertDescription::ProtocolVersion) | PeerIncompatible(_) => "nodeaddr needs TLS 1.2 or 1.3",
        AlertReceived(AlertDescription::CertificateRequired) => "the server wants a client certificate",
        InvalidCertificate(CertificateError::UnknownIssuer) => {
            "neither the server's certificate nor its issuer is in the CA file"
        }
        // rustls has no variant for this error.
        InvalidCertificate(CertificateError::Other(other)) if other.to_string().contains("CaUsedAsEndEntity") => {
            "the server's certificate is marked as a CA, so it must itself be in the CA file"
        }
        InvalidCertificate(CertificateError::BadSignature) => "it was signed with another key than the trusted one",
        InvalidCertificate(CertificateError::InvalidPurpose) => "its extended key usage lacks serverAuth",
        _ => return None,
    })
}
