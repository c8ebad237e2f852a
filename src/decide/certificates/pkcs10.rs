//! Reading a kubelet's PKCS#10 request.
//!
//! The signer reads it again with another parser. So whatever two parsers could read differently is refused:
//! a second PEM block, a second value of an attribute, a second list of names.

use std::net::IpAddr;

use nodeaddr_core::plain_text;
use x509_parser::{
    asn1_rs::Any,
    pem::parse_x509_pem,
    prelude::{
        AttributeTypeAndValue, FromDer, GeneralName, ParsedCriAttribute, ParsedExtension, X509CertificationRequest,
        X509Error,
    },
};

pub const MAX_BYTES: usize = 64 * 1024;
/// The one flaw that is nodeaddr's own, so that it denies nothing.
pub(super) const UNSUPPORTED: &str = "UnsupportedAlgorithm";
pub(super) const NODE_PREFIX: &str = "system:node:";
pub(super) const NODES_GROUP: &str = "system:nodes";

/// What a request asks for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Contents {
    /// The Node in its subject.
    pub node: String,
    pub ips: Vec<IpAddr>,
    /// In lower case.
    pub dns_names: Vec<String>,
}

/// Why a request can never be right.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Flaw {
    /// That of the `Denied` condition.
    pub reason: &'static str,
    pub message: String,
}

impl Flaw {
    pub(super) fn new(reason: &'static str, message: &str) -> Self {
        Self { reason, message: plain_text(message, 600) }
    }

    pub(super) fn malformed(message: &str) -> Self {
        Self::new("MalformedRequest", message)
    }

    pub(super) fn not_a_kubelets(message: &str) -> Self {
        Self::new("NotAKubeletRequest", message)
    }
}

/// Checks the size, the signature and the shape.
pub fn read(pem: &[u8]) -> Result<Contents, Flaw> {
    if pem.len() > MAX_BYTES {
        return Err(Flaw::malformed("the request is over the limit of 64 KiB"));
    }
    let der =
        decode(pem).ok_or_else(|| Flaw::malformed("the request is not one PEM block of a certificate request"))?;
    let Ok(([], request)) = X509CertificationRequest::from_der(&der) else {
        return Err(Flaw::malformed("the request is not valid PKCS#10"));
    };
    let is_verified = match request.verify_signature() {
        Ok(()) => true,
        Err(X509Error::SignatureUnsupportedAlgorithm) => false,
        Err(_) => return Err(Flaw::malformed("the request's signature cannot be verified")),
    };

    let mut contents = Contents { node: node_in_subject(&request)?.into(), ..Contents::default() };
    for name in alternative_names(&request)? {
        match name {
            GeneralName::DNSName(name) => contents.dns_names.push(dns_name(name)?),
            GeneralName::IPAddress(bytes) => contents.ips.push(ip(bytes)?),
            _ => return Err(Flaw::not_a_kubelets("the request names something other than IPs and DNS names")),
        }
    }
    if contents.ips.is_empty() && contents.dns_names.is_empty() {
        return Err(Flaw::not_a_kubelets("the request names no IP and no DNS name"));
    }
    if !is_verified {
        return Err(Flaw::new(UNSUPPORTED, "nodeaddr does not know the algorithm of the request's signature"));
    }
    Ok(contents)
}

fn decode(pem: &[u8]) -> Option<Vec<u8>> {
    let text = str::from_utf8(pem).ok().filter(|text| text.matches("-----BEGIN").count() == 1)?;
    let (_, block) = parse_x509_pem(text.as_bytes()).ok()?;
    (block.label == "CERTIFICATE REQUEST").then_some(block.contents)
}

fn node_in_subject<'a>(request: &'a X509CertificationRequest<'_>) -> Result<&'a str, Flaw> {
    fn only<'a>(mut values: impl Iterator<Item = &'a AttributeTypeAndValue<'a>>) -> Option<&'a str> {
        values.next().filter(|_| values.next().is_none())?.as_str().ok()
    }
    let subject = &request.certification_request_info.subject;
    // The parser stops without a word at a part that it cannot read, and the signer reads on.
    Any::from_der(subject.as_raw()).map_err(|_| Flaw::malformed("the subject cannot be read to its end"))?;
    let node = only(subject.iter_common_name()).and_then(|name| name.strip_prefix(NODE_PREFIX));
    node.filter(|_| only(subject.iter_organization()) == Some(NODES_GROUP))
        .ok_or_else(|| Flaw::not_a_kubelets("the subject is not CN=system:node:NAME, O=system:nodes"))
}

fn alternative_names<'a>(request: &'a X509CertificationRequest<'a>) -> Result<&'a [GeneralName<'a>], Flaw> {
    let mut lists = Vec::new();
    for attribute in request.certification_request_info.iter_attributes() {
        let ParsedCriAttribute::ExtensionRequest(requested) = attribute.parsed_attribute() else { continue };
        // `value` ends where its first member does, so it is a whole set only if there is no second.
        Any::from_der(attribute.value).map_err(|_| Flaw::malformed("an attribute has several values"))?;
        for extension in &requested.extensions {
            match extension.parsed_extension() {
                ParsedExtension::SubjectAlternativeName(names) => lists.push(names.general_names.as_slice()),
                ParsedExtension::ParseError { .. } => return Err(Flaw::malformed("an extension cannot be read")),
                ParsedExtension::BasicConstraints(constraints) if constraints.ca => {
                    return Err(Flaw::not_a_kubelets("the request is for a certificate authority"));
                }
                _ => {}
            }
        }
    }
    match lists[..] {
        [] => Ok(&[]),
        [names] => Ok(names),
        _ => Err(Flaw::malformed("the request has several lists of names")),
    }
}

fn dns_name(name: &str) -> Result<String, Flaw> {
    let name = name.to_ascii_lowercase();
    let bare = name.trim_end_matches('.');
    let is_api_server = ["kubernetes", "kubernetes.default", "kubernetes.default.svc"].contains(&bare)
        || bare.starts_with("kubernetes.default.svc.");
    if is_api_server {
        Err(Flaw::new("ForbiddenName", &format!("{name} is a name of the API server")))
    } else if name.contains('*') {
        Err(Flaw::new("ForbiddenName", &format!("{name} is a wildcard")))
    } else {
        Ok(name)
    }
}

fn ip(bytes: &[u8]) -> Result<IpAddr, Flaw> {
    let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
    let ip = v4.or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from));
    ip.map(|ip| ip.to_canonical()).map_err(|_| Flaw::malformed("an IP has neither 4 nor 16 bytes"))
}
