//! A client certificate and its key.

use std::sync::Arc;

use rustls::{
    client::ResolvesClientCert,
    crypto::aws_lc_rs,
    sign::{CertifiedKey, SingleCertAndKey},
};

use super::pem;

#[derive(Clone, Debug)]
pub struct Identity(Arc<dyn ResolvesClientCert>);

impl Identity {
    /// Takes any X.509 version. rustls's own constructor refuses version 1, which only the server has to judge.
    pub fn from_pem(certificate: &[u8], key: &[u8]) -> Result<Self, String> {
        let chain = pem::certificates(certificate).map_err(|why| format!("the client certificate's file {why}"))?;
        let key = pem::private_key(key).map_err(|why| format!("the client key's file {why}"))?;
        let key = aws_lc_rs::sign::any_supported_type(&key)
            .map_err(|_| "the client key is not ECDSA, Ed25519, or RSA of at least 2048 bits")?;
        let (_, leaf) =
            x509_parser::parse_x509_certificate(&chain[0]).map_err(|_| "the client certificate is not valid X.509")?;
        if key.public_key().is_some_and(|public| public.as_ref() != leaf.public_key().raw) {
            return Err("the client key does not belong to the client certificate".into());
        }
        Ok(Self(Arc::new(SingleCertAndKey::from(CertifiedKey::new(chain, key)))))
    }

    /// An identity that another library has loaded.
    pub fn from_resolver(resolver: Arc<dyn ResolvesClientCert>) -> Self {
        Self(resolver)
    }

    pub(super) fn resolver(&self) -> Arc<dyn ResolvesClientCert> {
        self.0.clone()
    }
}
