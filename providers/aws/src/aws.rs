//! Setting up the SDK on first use: the region, the credentials and the endpoint.

use std::{
    path::Path,
    sync::{Arc, OnceLock},
    time::Duration,
};

use aws_config::{
    BehaviorVersion, SdkConfig, meta::region::ProvideRegion, profile::ProfileFileRegionProvider,
    provider_config::ProviderConfig, retry::RetryConfig,
};
use aws_credential_types::Credentials;
use aws_sdk_ec2::config::{IdentityCache, StalledStreamProtectionConfig};
use aws_smithy_runtime_api::client::http::SharedHttpClient;
use nodeaddr_core::{Calls, CloudError, Context, renewing::Renewing};

use crate::{
    config::Settings,
    imds::Imds,
    login::{self, Login},
    login_failure::{LoginFailure, Meant},
    region::{self, Region},
    session::Session,
    transport,
};

/// A metadata service that gave no region is asked again after this long.
const USUAL_REGION_KEPT_FOR: Duration = Duration::from_secs(600);

pub struct Aws {
    pub settings: Settings,
    pub imds: Imds,
    http: SharedHttpClient,
    meant: Meant,
    environment_region: Option<String>,
    /// An instance never changes its region.
    instance_region: OnceLock<Region>,
    sdk: Renewing<Sdk>,
    session: Renewing<Session>,
}

/// All that a session needs, but for the credentials.
pub struct Sdk {
    pub region: Region,
    shared: SdkConfig,
    login: Login,
}

impl Sdk {
    pub async fn credentials(&self, calls: &Calls) -> Result<Credentials, LoginFailure> {
        self.login.credentials(&self.shared, calls).await
    }
}

impl Aws {
    pub fn configure(context: &Context<'_>, settings: Settings, imds: Imds) -> Option<Self> {
        let has_profiles = watch_profiles(context);
        let environment_region = region::from_environment(context);
        if settings.region.is_none() && imds.is_disabled() && environment_region.is_none() && !has_profiles {
            let why = "it is required while AWS_EC2_METADATA_DISABLED is set, unless AWS_REGION or a profile gives it";
            context.config.section("Global").error("Region", why);
        }
        let http = transport::client(context).map_err(|why| context.config.error(why)).ok()?;
        Some(Self {
            settings,
            imds,
            http,
            meant: Meant::read(context),
            environment_region,
            instance_region: OnceLock::new(),
            sdk: Renewing::default(),
            session: Renewing::default(),
        })
    }

    /// Clients with valid credentials, which are renewed well before they expire.
    pub async fn session(&self, calls: &Calls) -> Result<Arc<Session>, CloudError> {
        self.session.get(|| Box::pin(self.log_in(calls))).await
    }

    pub async fn sdk(&self, calls: &Calls) -> Result<Arc<Sdk>, CloudError> {
        self.sdk.get(|| Box::pin(self.set_up(calls))).await
    }

    async fn log_in(&self, calls: &Calls) -> Result<(Session, Duration), CloudError> {
        let sdk = self.sdk(calls).await?;
        let credentials = sdk.credentials(calls).await.map_err(LoginFailure::with_fix)?;
        let mut lifetime = login::lifetime(&credentials);
        if sdk.region.lacks_metadata {
            lifetime = lifetime.min(USUAL_REGION_KEPT_FOR);
        }
        let region = &sdk.region.name;
        let endpoint = self.settings.overrides.iter().find(|it| it.service == "ec2" && it.region == *region);
        Ok((Session::new(&sdk.shared, sdk.region.clone(), credentials, endpoint), lifetime))
    }

    async fn set_up(&self, calls: &Calls) -> Result<(Sdk, Duration), CloudError> {
        // Retries and deadlines are the sync manager's, so that they are counted and rate limited.
        let sources = ProviderConfig::without_region()
            .with_behavior_version(Some(BehaviorVersion::latest()))
            .with_http_client(self.http.clone())
            .with_retry_config(RetryConfig::disabled());
        // This also loads the profiles into `sources`, whose clients take their endpoints from them.
        let profile = ProfileFileRegionProvider::builder().configure(&sources).build();
        let profile_region = ProvideRegion::region(&profile).await.map(|region| region.to_string());
        let region = self.region(profile_region, calls).await?;
        let shared = aws_config::defaults(BehaviorVersion::latest())
            .region(aws_config::Region::new(region.name.clone()))
            .http_client(self.http.clone())
            .retry_config(RetryConfig::disabled())
            .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
            .no_credentials()
            .identity_cache(IdentityCache::no_cache())
            .load()
            .await;
        let login = Login::new(&shared, sources, self.settings.role.clone(), self.meant.clone(), calls).await;
        let lifetime = if region.lacks_metadata { USUAL_REGION_KEPT_FOR } else { Duration::MAX };
        Ok((Sdk { region, shared, login }, lifetime))
    }

    async fn region(&self, profile_region: Option<String>, calls: &Calls) -> Result<Region, CloudError> {
        if let Some(name) = self.settings.region.clone() {
            return Ok(Region { name, lacks_metadata: false });
        }
        if let Some(region) = self.instance_region.get() {
            return Ok(region.clone());
        }
        let region = region::discover(&self.imds, self.environment_region.clone().or(profile_region), calls).await?;
        if !region.lacks_metadata {
            self.instance_region.get_or_init(|| region.clone());
        }
        Ok(region)
    }
}

/// Has a change of the shared files noticed, and says whether there is one.
fn watch_profiles(context: &Context<'_>) -> bool {
    let mut exists = false;
    for (variable, usual) in [("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials"), ("AWS_CONFIG_FILE", ".aws/config")] {
        let in_home = context.env("HOME").map(|home| Path::new(home).join(usual));
        if let Some(path) = context.env(variable).map(Into::into).or(in_home) {
            context.files.watch(&path);
            exists |= path.exists();
        }
    }
    exists
}
