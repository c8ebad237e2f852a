//! Setting up the SDK's clients: the region, the credentials and the endpoint.

use std::{collections::HashMap, path::Path, time::SystemTime};

use aws_config::{BehaviorVersion, Region, retry::RetryConfig};
use aws_credential_types::{
    Credentials,
    provider::{ProvideCredentials, SharedCredentialsProvider, error::CredentialsError, future},
};
use aws_sdk_ec2::config::{
    IdentityCache, StalledStreamProtectionConfig,
    endpoint::{Endpoint, EndpointFuture, Params, ResolveEndpoint},
};
use aws_smithy_runtime_api::client::http::SharedHttpClient;
use aws_smithy_types::Document;
use nodeaddr_core::{Calls, CloudError, Context, ErrorKind, http, renewing::Renewing};
use serde::Deserialize;

use crate::{
    config::{Role, ServiceOverride, Settings},
    errors::classify,
    imds::Imds,
    transport,
};

pub struct Aws {
    pub settings: Settings,
    pub imds: Imds,
    http: SharedHttpClient,
    session: Renewing<Session>,
}

pub struct Session {
    pub region: String,
    pub ec2: aws_sdk_ec2::Client,
    pub sts: aws_sdk_sts::Client,
}

impl Aws {
    pub fn configure(context: &Context<'_>, settings: Settings, imds: Imds) -> Option<Self> {
        for (variable, usual) in
            [("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials"), ("AWS_CONFIG_FILE", ".aws/config")]
        {
            let path =
                context.env(variable).map(Into::into).or(context.env("HOME").map(|home| Path::new(home).join(usual)));
            path.inspect(|path| context.files.watch(path));
        }
        let http = transport::client(context).map_err(|why| context.config.error(why)).ok()?;
        Some(Self { settings, imds, http, session: Renewing::default() })
    }

    /// Made on first use, since the region may have to be discovered.
    pub async fn session(&self, calls: &Calls) -> Result<std::sync::Arc<Session>, CloudError> {
        self.session.get(|| async { Ok((Box::pin(self.connect(calls)).await?, std::time::Duration::MAX)) }).await
    }

    async fn connect(&self, calls: &Calls) -> Result<Session, CloudError> {
        let region = match &self.settings.region {
            Some(region) => region.clone(),
            None => self
                .discover_region(calls)
                .await
                .map_err(|error| error.during("Region is not set, and cannot be discovered"))?,
        };
        // Retries and deadlines are the sync manager's, so that they are counted and rate limited.
        let mut shared = aws_config::defaults(BehaviorVersion::latest())
            .region(Region::new(region.clone()))
            .http_client(self.http.clone())
            .retry_config(RetryConfig::disabled())
            .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
            .identity_cache(IdentityCache::lazy().load_timeout(calls.deadline()).build())
            .load()
            .await;
        if let Some(role) = self.settings.role.clone() {
            let assumed = SharedCredentialsProvider::new(AssumedRole { sts: aws_sdk_sts::Client::new(&shared), role });
            shared = shared.into_builder().credentials_provider(assumed).build();
        }
        let mut ec2 = aws_sdk_ec2::config::Builder::from(&shared);
        if let Some(endpoint) = self.settings.overrides.iter().find(|it| it.service == "ec2" && it.region == region) {
            ec2 = ec2.endpoint_resolver(endpoint.clone());
        }
        Ok(Session { region, ec2: aws_sdk_ec2::Client::from_conf(ec2.build()), sts: aws_sdk_sts::Client::new(&shared) })
    }

    async fn discover_region(&self, calls: &Calls) -> Result<String, CloudError> {
        #[derive(Deserialize)]
        struct Identity {
            region: String,
        }
        let document = self.imds.require("dynamic/instance-identity/document", calls).await?;
        Ok(http::parse_json::<Identity>(document.as_bytes())?.region)
    }
}

impl ResolveEndpoint for ServiceOverride {
    fn resolve_endpoint<'a>(&'a self, _: &'a Params) -> EndpointFuture<'a> {
        let signing = [
            ("name", "sigv4"),
            ("signingRegion", &self.signing_region),
            ("signingName", self.signing_name.as_deref().unwrap_or("ec2")),
        ];
        let signing: HashMap<String, Document> =
            signing.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        let endpoint =
            Endpoint::builder().url(self.url.to_string()).property("authSchemes", vec![Document::from(signing)]);
        EndpointFuture::ready(Ok(endpoint.build()))
    }
}

/// `RoleARN`, with the source headers that a role's trust policy may demand.
#[derive(Debug)]
struct AssumedRole {
    sts: aws_sdk_sts::Client,
    role: Role,
}

impl AssumedRole {
    async fn assume(&self) -> Result<Credentials, CloudError> {
        let role = self.role.clone();
        let request =
            self.sts.assume_role().role_arn(&role.arn).role_session_name("nodeaddr").customize().mutate_request(
                move |request| {
                    request.headers_mut().insert("x-amz-source-account", role.account.clone());
                    if let Some(arn) = &role.source_arn {
                        request.headers_mut().insert("x-amz-source-arn", arn.clone());
                    }
                },
            );
        let issued = request.send().await.map_err(classify)?.credentials;
        let issued = issued.ok_or_else(|| CloudError::new(ErrorKind::BadReply, "the reply has no credentials"))?;
        let expiry = SystemTime::try_from(issued.expiration).ok();
        Ok(Credentials::new(
            issued.access_key_id,
            issued.secret_access_key,
            Some(issued.session_token),
            expiry,
            "RoleARN",
        ))
    }
}

impl ProvideCredentials for AssumedRole {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::new(async {
            self.assume().await.map_err(|error| CredentialsError::provider_error(error.during("assuming RoleARN")))
        })
    }
}
