//! Certificates and keys out of PEM files. No message quotes a file, which may hold a key.

use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};

/// Windows editors put this before the first line.
fn without_byte_order_mark(pem: &[u8]) -> &[u8] {
    pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem)
}

/// At least one certificate. The error completes "it ...".
pub fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, &'static str> {
    let sections: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(without_byte_order_mark(pem)).collect();
    let certificates = sections.map_err(|_| "holds a PEM section that is damaged or cut short")?;
    if certificates.is_empty() {
        return Err("holds no PEM certificate");
    }
    Ok(certificates)
}

pub fn private_key(pem: &[u8]) -> Result<PrivateKeyDer<'static>, &'static str> {
    let text = String::from_utf8_lossy(pem);
    if text.contains("BEGIN ENCRYPTED PRIVATE KEY") || text.contains("Proc-Type: 4,ENCRYPTED") {
        return Err("is encrypted; remove its passphrase with `openssl pkey`");
    }
    PrivateKeyDer::from_pem_slice(without_byte_order_mark(pem)).map_err(|_| "holds no PEM private key")
}
