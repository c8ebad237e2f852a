//! The HTTP connector beneath the SDK: proxies, a private CA, and only whole, bounded replies.

use aws_smithy_http_client::{
    Connector,
    proxy::ProxyConfig,
    tls::{Provider, TlsContext, TrustStore, rustls_provider::CryptoMode},
};
use aws_smithy_runtime_api::client::{
    http::{HttpConnector, HttpConnectorFuture, SharedHttpClient, SharedHttpConnector, http_client_fn},
    orchestrator::HttpRequest,
    result::ConnectorError,
};
use aws_smithy_types::body::SdkBody;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use nodeaddr_core::{CloudError, Context, ErrorKind, error_chain, http};

use crate::trim;

#[derive(Debug)]
struct Transport {
    usual: Connector,
    /// For the credential endpoints of the instance or container, which no proxy can reach.
    local: Connector,
}

pub fn client(context: &Context<'_>) -> Result<SharedHttpClient, String> {
    let mut roots = TrustStore::default();
    if let Some(path) = context.env("AWS_CA_BUNDLE") {
        let pem = context.files.read(path).map_err(|error| format!("AWS_CA_BUNDLE: cannot read {path}: {error}"))?;
        // The SDK panics on a bad certificate, so another client tries them first.
        let certificates = reqwest::Certificate::from_pem_bundle(&pem).ok().filter(|all| !all.is_empty());
        let usable = certificates.is_some_and(|all| http::api_client().tls_certs_only(all).build().is_ok());
        if !usable {
            return Err(format!("AWS_CA_BUNDLE: {path} is not a bundle of PEM certificates"));
        }
        roots = TrustStore::empty().with_pem_certificate(pem);
    }
    let tls = TlsContext::builder().with_trust_store(roots).build().map_err(|error| error_chain(&error))?;
    let usual = Connector::builder()
        .proxy_config(ProxyConfig::from_env())
        .tls_provider(Provider::Rustls(CryptoMode::AwsLc))
        .tls_context(tls);
    let local = Connector::builder().proxy_config(ProxyConfig::disabled()).build_http();
    let connector = SharedHttpConnector::new(Transport { usual: usual.build(), local });
    Ok(http_client_fn(move |_, _| connector.clone()))
}

fn bad_reply(why: &str) -> ConnectorError {
    ConnectorError::io(CloudError::new(ErrorKind::BadReply, why).into())
}

impl HttpConnector for Transport {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        // EC2 and STS are called by POST.
        let api = request.method() == "POST";
        let local = !api && request.uri().starts_with("http://");
        let sending = if local { self.local.call(request) } else { self.usual.call(request) };
        HttpConnectorFuture::new(async move {
            let mut response = sending.await?;
            let body = Limited::new(response.take_body(), http::MAX_REPLY_BYTES).collect().await;
            let body = body.map_err(|error| {
                ConnectorError::io(if error.is::<LengthLimitError>() { http::reply_too_large().into() } else { error })
            })?;
            let body = body.to_bytes();
            // The SDK reads XML that is cut short as an instance with fewer addresses.
            if api && response.status().is_success() && !body.trim_ascii_end().ends_with(b"Response>") {
                return Err(bad_reply("the reply is cut short, or is not from AWS"));
            }
            *response.body_mut() = if trim::applies_to(&body) {
                trim::trim(&body).map_err(|_| bad_reply("the reply is not well-formed XML"))?.into()
            } else {
                SdkBody::from(body)
            };
            Ok(response)
        })
    }
}
