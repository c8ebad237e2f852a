//! Each client trusts and presents the certificates that a Go program does, and no others.

use std::sync::Arc;

use nodeaddr_lab::pki::{Flaw, Pki, SelfSigned, V1Certificate};
use nodeaddr_lab::stub::Stub;
use rustls::ServerConfig;

use super::peers::{Kubeconfig, access_at};
use crate::support::*;

#[derive(Clone, Copy)]
enum Peer {
    Cloud(Kind),
    ApiServer,
}

macro_rules! for_every_peer {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            use super::{Kind, Peer, Result};

            #[tokio::test]
            async fn aws() -> Result<()> {
                super::$name(Peer::Cloud(Kind::Aws)).await
            }

            #[tokio::test]
            async fn openstack() -> Result<()> {
                super::$name(Peer::Cloud(Kind::OpenStack)).await
            }

            #[tokio::test]
            async fn gce() -> Result<()> {
                super::$name(Peer::Cloud(Kind::Gce)).await
            }

            #[tokio::test]
            async fn api_server() -> Result<()> {
                super::$name(Peer::ApiServer).await
            }
        }
    )+};
}

for_every_peer!(
    a_certificate_that_is_the_ca_file_is_trusted,
    a_flaw_in_a_pinned_certificate_is_refused,
    a_server_with_no_common_suite_is_explained,
);

struct Visit {
    requests: usize,
    output: String,
}

impl Peer {
    async fn lab(self) -> Result<Lab> {
        match self {
            Self::Cloud(kind) => lab(kind).await,
            Self::ApiServer => lab(Kind::OpenStack).await,
        }
    }

    /// Runs a command against a server that refuses whatever gets through TLS.
    async fn visit(self, lab: &Lab, server: Arc<ServerConfig>, ca_pem: &str) -> Result<Visit> {
        let stub = refusing(server).await?;
        let output = match self {
            Self::ApiServer => Kubeconfig::for_stub(lab, &stub, ca_pem)?.plan(lab, &[]).await?.unwrap_err(),
            Self::Cloud(kind) => {
                let ca_file = lab.dir.write("ca.pem", ca_pem)?.display().to_string();
                let check = lab.nodeaddr().access(access_at(lab, &stub.url()));
                let check = match kind {
                    Kind::Aws => check.env("AWS_CA_BUNDLE", ca_file),
                    Kind::OpenStack => check.config(&format!("ca-file = {ca_file}")),
                    Kind::Gce => check.env("SSL_CERT_FILE", ca_file),
                };
                check.run(&["check"]).await?.to_string()
            }
        };
        Ok(Visit { requests: stub.requests().len(), output })
    }
}

async fn refusing(server: Arc<ServerConfig>) -> Result<Stub> {
    Stub::start(Some(server), |_| (403, String::new())).await
}

async fn a_certificate_that_is_the_ca_file_is_trusted(peer: Peer) -> Result<()> {
    let server = SelfSigned::new(None)?;
    let visit = peer.visit(&peer.lab().await?, server.server_config, &server.ca_pem).await?;
    assert!(visit.requests > 0, "{}", visit.output);
    Ok(())
}

async fn a_flaw_in_a_pinned_certificate_is_refused(peer: Peer) -> Result<()> {
    let lab = peer.lab().await?;
    for (flaw, cause) in [
        (Flaw::WrongName, "not valid for name"),
        (Flaw::Expired, "Expired"),
        (Flaw::NotValidYet, "NotValidYet"),
        (Flaw::ForClientsOnly, "serverAuth"),
        (Flaw::OtherCertificate, "must itself be in the CA file"),
        (Flaw::OtherKey, "another key"),
        (Flaw::OtherKeyInTls12, "another key"),
    ] {
        let server = SelfSigned::new(Some(flaw))?;
        let visit = peer.visit(&lab, server.server_config, &server.ca_pem).await?;
        assert_eq!(visit.requests, 0, "{flaw:?}");
        assert_mentions(visit.output, &[cause]);
    }
    Ok(())
}

async fn a_server_with_no_common_suite_is_explained(peer: Peer) -> Result<()> {
    let pki = Pki::new()?;
    let visit = peer.visit(&peer.lab().await?, pki.server_config_with_no_common_suite()?, &pki.ca_pem()).await?;
    assert_mentions(visit.output, &["HandshakeFailure", "CBC"]);
    Ok(())
}

#[tokio::test]
async fn a_version_1_client_certificate_reaches_the_api_server() -> Result<()> {
    let lab = lab(Kind::OpenStack).await?;
    let pki = Pki::new()?;
    let client = V1Certificate::new()?;
    let stub = refusing(pki.server_config_for(&client)?).await?;
    let mut kubeconfig = Kubeconfig::for_stub(&lab, &stub, &pki.ca_pem())?;
    assert!(kubeconfig.plan(&lab, &[]).await?.is_err());
    assert!(stub.requests().is_empty());

    *kubeconfig.user() = json!({
        "client-certificate": lab.dir.write("client.crt", client.pem())?,
        "client-key": lab.dir.write("client.key", &client.key_pem)?,
    });
    let output = kubeconfig.plan(&lab, &[]).await?;
    assert!(!stub.requests().is_empty(), "{output:?}");
    Ok(())
}

#[tokio::test]
async fn a_version_1_client_certificate_reaches_keystone() -> Result<()> {
    let lab = lab(Kind::OpenStack).await?;
    let pki = Pki::new()?;
    let client = V1Certificate::new()?;
    let stub = refusing(pki.server_config_for(&client)?).await?;
    let mut check = lab.nodeaddr().access(access_at(&lab, &stub.url()));
    for (key, pem) in [("ca-file", pki.ca_pem()), ("cert-file", client.pem()), ("key-file", client.key_pem)] {
        check = check.config(&format!("{key} = {}", lab.dir.write(key, pem)?.display()));
    }
    let output = check.run(&["check"]).await?;
    assert!(!stub.requests().is_empty(), "{output}");
    Ok(())
}
