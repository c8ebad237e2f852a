//! The cloud-config and environment that point a controller at a simulated cloud, and nowhere else.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{Cloud, Kind, Site, aws, gce, openstack};

/// Every password, secret key and login token of the lab. It must never show in a log.
pub const SECRET: &str = "lab-s3cret-Zq7";

#[derive(Clone, Debug)]
pub struct Access {
    pub config: String,
    pub env: BTreeMap<String, String>,
}

impl Access {
    fn var(mut self, key: &str, value: impl Into<String>) -> Self {
        self.env.insert(key.to_owned(), value.into());
        self
    }

    fn line(mut self, line: &str) -> Self {
        self.config = format!("{}{line}\n", self.config);
        self
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Login {
    AccessKey,
    CredentialsFile,
    AssumeRole,
    WebIdentity,
    InstanceProfile,
    Sso,
    /// `aws login`.
    Console,

    Password,
    ApplicationCredential,
    ApplicationCredentialName,
    Trust,
    Token,
    CloudsYaml,

    MetadataToken,
    TokenUrl,
    ServiceAccountKey,
    AuthorizedUser,
    ExternalAccount,
}

impl Login {
    /// The logins of a cloud, its default first.
    pub fn of(kind: Kind) -> &'static [Self] {
        use Login::*;
        kind.pick::<&[Self]>(
            &[AccessKey, CredentialsFile, AssumeRole, WebIdentity, InstanceProfile, Sso, Console],
            &[Password, ApplicationCredential, ApplicationCredentialName, Trust, Token, CloudsYaml],
            &[MetadataToken, TokenUrl, ServiceAccountKey, AuthorizedUser, ExternalAccount],
        )
    }
}

impl Cloud {
    /// Access by the default login. The config ends inside its `[Global]` section.
    pub fn access(&self) -> Access {
        self.access_by(Login::of(self.kind())[0]).expect("the default logins need no file")
    }

    /// Access with credentials that work, but for another account or project.
    pub fn access_to_other_account(&self) -> Access {
        let other = self.kind().other_account();
        self.access().line(&match self.kind() {
            Kind::Aws => format!("RoleARN = arn:aws:iam::{other}:role/nodeaddr"),
            Kind::OpenStack => format!("tenant-id = {other}"),
            Kind::Gce => format!("project-id = {other}"),
        })
    }

    /// A `[Scope]` section for this cloud, which needs nothing of the process's environment.
    /// It names the [`Self::login_file`] `scope.conf`. Further keys may be appended.
    pub fn scope(&self, name: &str) -> Result<String> {
        let kind = self.kind();
        let access = self.access_by(kind.pick(Login::CredentialsFile, Login::Password, Login::ServiceAccountKey))?;
        let config = self.dir.write("scope.conf", access.config)?;
        let mut section = format!("[Scope \"{name}\"]\ncloud-provider = {kind}\ncloud-config = {}\n", config.display());
        if kind == Kind::Aws {
            // A cloud-config has no key for the endpoint of STS.
            let keys = std::fs::read_to_string(self.login_file("credentials"))?;
            let credentials = self.dir.write("scope-credentials", format!("{keys}endpoint_url = {}\n", self.url()))?;
            section += &format!("credentials-file = {}\n", credentials.display());
        } else if kind == Kind::Gce {
            section += &format!("credentials-file = {}\n", self.login_file("google.json").display());
        }
        Ok(section)
    }

    /// The endpoints, with no credentials.
    pub fn endpoints(&self) -> Access {
        let (kind, url) = (self.kind(), self.url());
        let Site { region, zones, account, .. } = self.site();
        let mut access = self.metadata_endpoints();
        if let Some(ca_file) = &self.ca_file {
            access = match kind {
                Kind::Aws => access.var("AWS_CA_BUNDLE", ca_file),
                Kind::OpenStack => access.line(&format!("[Global]\nca-file = {ca_file}")),
                Kind::Gce => access.var("SSL_CERT_FILE", ca_file),
            };
        }
        match kind {
            Kind::Aws => access
                .line(&format!("[ServiceOverride \"lab\"]\nService = EC2\nRegion = {region}\nURL = {url}"))
                .line(&format!("SigningRegion = {region}"))
                .line(&format!("[Global]\nRegion = {region}\nKubernetesClusterID = {}", aws::CLUSTER))
                // With these two, the official controller does not look for its own instance.
                .line(&format!("VPC = {}\nSubnetID = {}", aws::VPC, aws::SUBNET))
                .var("AWS_REGION", region)
                .var("AWS_ENDPOINT_URL", url),
            Kind::OpenStack => access.line(&format!("[Global]\nauth-url = {url}/identity/v3\nregion = {region}")),
            Kind::Gce => access
                .line(&format!("[Global]\napi-endpoint = {url}/compute/v1/\nproject-id = {account}"))
                .line(&format!("local-zone = {}\nnetwork-name = cluster", zones[0])),
        }
    }

    fn metadata_endpoints(&self) -> Access {
        Access { config: String::new(), env: BTreeMap::new() }
            .var("AWS_EC2_METADATA_SERVICE_ENDPOINT", self.metadata_url())
            .var("GCE_METADATA_HOST", self.metadata_address.to_string())
    }

    /// Makes the metadata service describe this instance, and gives access to that service alone.
    pub fn access_from(&self, id: &str) -> Access {
        self.set(|settings| settings.local_instance = Some(id.to_owned()));
        let access = self.metadata_endpoints();
        if self.kind() != Kind::OpenStack {
            return access;
        }
        let drive = self.config_drive().display().to_string();
        access.line(&format!("[Metadata]\nservice-url = {}\nconfig-drive-path = {drive}", self.metadata_url()))
    }

    fn config_drive(&self) -> PathBuf {
        self.dir.path().join("drive")
    }

    /// Writes an OpenStack config drive for the instance as it is now, where
    /// [`Self::access_from`] points. Until then there is no drive.
    pub fn write_config_drive(&self, id: &str) -> Result<PathBuf> {
        let server = self.instance(id);
        for (name, contents) in openstack::config_drive(&self.shared.world(), &server) {
            self.dir.write(&format!("drive/{name}"), contents.to_string())?;
        }
        Ok(self.config_drive())
    }

    pub fn access_by(&self, login: Login) -> Result<Access> {
        let (kind, url) = (self.kind(), self.url());
        ensure!(Login::of(kind).contains(&login), "{kind} has no login by {login:?}");
        let access = self.endpoints();
        let file = |name, contents: &str| -> Result<String> {
            Ok(self.dir.write(name, contents)?.to_str().context("the path is not UTF-8")?.to_owned())
        };
        let default_credentials = |access: Access, credentials: Value| -> Result<Access> {
            let path = file("google.json", &credentials.to_string())?;
            Ok(access.line("token-url = nil").var("GOOGLE_APPLICATION_CREDENTIALS", path))
        };
        let at_home = |access: Access, files: aws::Home| -> Result<Access> {
            for (name, contents) in files {
                self.dir.write(name, contents)?;
            }
            Ok(access.var("HOME", self.dir.path().display().to_string()))
        };
        let role = format!("arn:aws:iam::{}:role/nodeaddr", self.site().account);
        let user = "username = nodeaddr\nuser-domain-name = Default";
        let project = "tenant-name = demo\ntenant-domain-name = Default";
        let token_url = format!("{url}/oauth2/token");

        Ok(match login {
            Login::AccessKey => access.var("AWS_ACCESS_KEY_ID", aws::ACCESS_KEY).var("AWS_SECRET_ACCESS_KEY", SECRET),
            Login::CredentialsFile => {
                let profile =
                    format!("[default]\naws_access_key_id = {}\naws_secret_access_key = {SECRET}\n", aws::ACCESS_KEY);
                access.var("AWS_SHARED_CREDENTIALS_FILE", file("credentials", &profile)?)
            }
            Login::AssumeRole => self.access().line(&format!("RoleARN = {role}")),
            Login::WebIdentity => {
                access.var("AWS_ROLE_ARN", role).var("AWS_WEB_IDENTITY_TOKEN_FILE", file("token", SECRET)?)
            }
            Login::Sso => at_home(access, aws::sso_home())?,
            Login::Console => at_home(access, aws::login_home())?,
            Login::InstanceProfile | Login::MetadataToken => access,

            Login::Password => access.line(&format!("{user}\npassword = {SECRET}\n{project}")),
            Login::ApplicationCredential => access
                .line(&format!("application-credential-id = {}", openstack::CREDENTIAL_ID))
                .line(&format!("application-credential-secret = {SECRET}")),
            Login::ApplicationCredentialName => access
                .line(&format!("{user}\napplication-credential-name = nodeaddr"))
                .line(&format!("application-credential-secret = {SECRET}")),
            Login::Trust => access
                .line(&format!("trust-id = {}\ntrustee-id = {}", openstack::TRUST_ID, openstack::USER_ID))
                .line(&format!("trustee-password = {SECRET}")),
            Login::Token => access.line(&format!("token = {SECRET}\n{project}")),
            Login::CloudsYaml => {
                let clouds = format!(
                    "clouds:\n  lab:\n    auth:\n      auth_url: {url}/identity\n      username: nodeaddr\n      \
                     password: {SECRET}\n      project_name: demo\n      user_domain_name: Default\n      \
                     project_domain_name: Default\n"
                );
                let config = access.config.lines().filter(|line| !line.starts_with("auth-url"));
                Access { config: config.flat_map(|line| [line, "\n"]).collect(), env: access.env }
                    .line(&format!("use-clouds = true\ncloud = lab\nclouds-file = {}", file("clouds.yaml", &clouds)?))
            }

            Login::TokenUrl => access.line(&format!("token-url = {url}/exchange\ntoken-body = {SECRET}")),
            Login::ServiceAccountKey => {
                let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256)?.serialize_pem();
                let credentials = json!({"type": "service_account", "project_id": self.site().account, "private_key_id": "1",
                    "private_key": key, "client_email": gce::SERVICE_ACCOUNT, "token_uri": token_url});
                default_credentials(access, credentials)?
            }
            Login::AuthorizedUser => {
                let credentials = json!({"type": "authorized_user", "client_id": "lab", "client_secret": SECRET,
                    "refresh_token": SECRET, "token_uri": token_url});
                default_credentials(access, credentials)?
            }
            Login::ExternalAccount => {
                let credentials = json!({"type": "external_account", "token_url": token_url,
                    "audience": "//iam.example.test/projects/1/locations/global/workloadIdentityPools/lab/providers/lab",
                    "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
                    "credential_source": {"file": file("token", SECRET)?}});
                default_credentials(access, credentials)?
            }
        })
    }

    /// Where the file of a login is, such as `clouds.yaml`, `credentials` or `google.json`.
    pub fn login_file(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }
}
