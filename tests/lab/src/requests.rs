//! Requests for serving certificates, made and submitted as a kubelet does it.

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::certificates::v1::{CertificateSigningRequest, CertificateSigningRequestCondition};
use k8s_openapi::api::core::v1::Node;
use kube::{Api, Client};
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair, PublicKeyData, SanType, SigningKey};
use serde_json::json;

use crate::NodeExt;
use crate::pki::der;

pub const SIGNER: &str = "kubernetes.io/kubelet-serving";
pub const NODES_GROUP: &str = "system:nodes";
const PATH: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests";

/// The user that a Node's kubelet logs in as.
pub fn kubelet_user(node: &str) -> String {
    format!("system:node:{node}")
}

/// A request in the making. It starts as a kubelet's, and any part can be changed.
#[derive(Clone)]
pub struct ServingRequest {
    pub user: String,
    pub group: String,
    pub signer: String,
    pub usages: Vec<&'static str>,
    /// The subject and the names.
    pub contents: CertificateParams,
}

impl ServingRequest {
    /// A name that reads as an IP becomes an IP, and any other a DNS name.
    pub fn new(node: &str, names: &[impl AsRef<str>]) -> Result<Self> {
        let mut names: Vec<_> = names.iter().map(|name| name.as_ref().to_owned()).collect();
        names.sort();
        names.dedup();
        let mut contents = CertificateParams::new(names)?;
        contents.distinguished_name = DistinguishedName::new();
        contents.distinguished_name.push(DnType::OrganizationName, NODES_GROUP);
        contents.distinguished_name.push(DnType::CommonName, kubelet_user(node));
        Ok(Self {
            user: kubelet_user(node),
            group: NODES_GROUP.to_owned(),
            signer: SIGNER.to_owned(),
            usages: vec!["digital signature", "server auth"],
            contents,
        })
    }

    /// What the Node's kubelet asks for: all of `status.addresses`.
    pub fn of(node: &Node) -> Result<Self> {
        let addresses = node.addresses();
        let names: Vec<_> = addresses.iter().filter_map(|entry| Some(entry.split_once('=')?.1)).collect();
        Self::new(node.metadata.name.as_deref().context("the Node has no name")?, &names)
    }

    pub fn with_organization(mut self, organization: &str) -> Self {
        self.contents.distinguished_name.push(DnType::OrganizationName, organization);
        self
    }

    pub fn with_email(mut self, address: &str) -> Result<Self> {
        self.contents.subject_alt_names.push(SanType::Rfc822Name(address.try_into()?));
        Ok(self)
    }

    pub fn with_uri(mut self, uri: &str) -> Result<Self> {
        self.contents.subject_alt_names.push(SanType::URI(uri.try_into()?));
        Ok(self)
    }

    /// Signed with a fresh P-256 key.
    /// Signed with a key that the API server takes, and nodeaddr's parser does not know.
    pub fn pem_on_p521(&self) -> Result<String> {
        Ok(self.contents.serialize_request(&KeyPair::generate_for(&rcgen::PKCS_ECDSA_P521_SHA512)?)?.pem()?)
    }

    pub fn pem(&self) -> Result<String> {
        Ok(self.contents.serialize_request(&KeyPair::generate()?)?.pem()?)
    }
}

/// A validly signed request for 192.0.2.1 whose subject has these common names, after the Nodes' organization.
/// `None` stands for an empty set, at which some parsers stop reading. rcgen makes no such subject.
pub fn pem_with_common_names(names: &[Option<&str>]) -> Result<String> {
    const SEQUENCE: u8 = 0x30;
    const SET: u8 = 0x31;
    let oid = |bytes: &[u8]| der(0x06, &[bytes]);
    let field = |id, text: &str| der(SET, &[&der(SEQUENCE, &[&oid(&[0x55, 4, id]), &der(0x0c, &[text.as_bytes()])])]);
    let mut subject = field(10, NODES_GROUP);
    subject.extend(names.iter().flat_map(|name| name.map_or(der(SET, &[]), |name| field(3, name))));

    let ips = der(SEQUENCE, &[&der(0x87, &[&[192, 0, 2, 1]])]);
    let extensions = der(SEQUENCE, &[&der(SEQUENCE, &[&oid(&[0x55, 29, 17]), &der(0x04, &[&ips])])]);
    let extension_request = oid(&[0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 1, 9, 14]);
    let attributes = der(0xa0, &[&der(SEQUENCE, &[&extension_request, &der(SET, &[&extensions])])]);

    let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
    let version = der(0x02, &[&[0]]);
    let info = der(SEQUENCE, &[&version, &der(SEQUENCE, &[&subject]), &key.subject_public_key_info(), &attributes]);
    let ecdsa_with_sha256 = der(SEQUENCE, &[&oid(&[0x2a, 0x86, 0x48, 0xce, 0x3d, 4, 3, 2])]);
    let request = der(SEQUENCE, &[&info, &ecdsa_with_sha256, &der(0x03, &[&[0], &key.sign(&info)?])]);
    let text = BASE64_STANDARD.encode(request);
    Ok(format!("-----BEGIN CERTIFICATE REQUEST-----\n{text}\n-----END CERTIFICATE REQUEST-----\n"))
}

/// The cluster's requests, read as admin and submitted in the requester's name.
#[derive(Clone)]
pub struct Requests {
    pub api: Api<CertificateSigningRequest>,
    client: Client,
}

impl Requests {
    /// `client` must be an admin's.
    pub fn new(client: Client) -> Self {
        Self { api: Api::all(client.clone()), client }
    }

    /// Returns the name of the new object.
    pub async fn submit(&self, request: &ServingRequest) -> Result<String> {
        self.submit_pem(request, &request.pem()?).await
    }

    /// The same with the text given. The Node authorizer and NodeRestriction apply, as they do to a kubelet.
    pub async fn submit_pem(&self, request: &ServingRequest, pem: &str) -> Result<String> {
        let object = json!({
            "metadata": {"generateName": "csr-"},
            "spec": {"request": BASE64_STANDARD.encode(pem), "signerName": request.signer, "usages": request.usages},
        });
        let post = http::Request::post(PATH)
            .header("content-type", "application/json")
            .header("impersonate-user", &request.user)
            .header("impersonate-group", &request.group)
            .body(serde_json::to_vec(&object)?)?;
        let created: CertificateSigningRequest = self.client.request(post).await?;
        created.metadata.name.context("the request got no name")
    }

    /// Its `Approved` or `Denied` condition. `None` means that it is pending.
    pub async fn decision(&self, name: &str) -> Result<Option<CertificateSigningRequestCondition>> {
        Ok(decision(&self.api.get(name).await?).cloned())
    }
}

pub fn decision(request: &CertificateSigningRequest) -> Option<&CertificateSigningRequestCondition> {
    let conditions = request.status.as_ref()?.conditions.as_ref()?;
    conditions.iter().find(|condition| matches!(condition.type_.as_str(), "Approved" | "Denied"))
}
