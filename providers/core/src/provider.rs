//! What a provider is given at start-up, and what it returns.

use std::{
    collections::BTreeMap,
    fs::File,
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, Read},
    path::{Component, Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use ipnet::IpNet;
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretSlice};

use crate::{
    config::{Config, Document},
    instance::Family,
    resolver::Resolver,
    scope::ScopeConfig,
    static_ips::StaticIps,
    vetting::{Vetting, given},
};

pub type Environment = BTreeMap<String, String>;

/// All that nodeaddr knows of a cloud.
#[derive(Clone, Copy)]
pub struct Provider {
    /// Also the scheme of its providerIDs.
    pub name: &'static str,
    /// Reads a cloud's configuration. `None` means that it reported an error.
    pub setup: fn(&Context<'_>) -> Option<Setup>,
    pub adapt_to_scope: fn(&mut ScopeConfig<'_>),
    /// Cuts a release's config down to what a command may use, and returns the environment to use with it.
    pub vet: fn(&Vetting<'_>, &mut Document, &Environment) -> Result<Environment, String>,
    /// The one file of the user's that a vetted config may read, and the variable that names it.
    pub users_file: fn(&Environment) -> Option<(&'static str, PathBuf)>,
}

/// Where addresses come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Api,
    Metadata,
}

/// A provider's inputs. It reports mistakes to `config`, and makes no network call.
pub struct Context<'a> {
    pub config: &'a Config,
    pub source: Source,
    pub files: &'a Files,
    pub environment: &'a BTreeMap<String, String>,
    /// Instances need their tags and [`Details`](crate::Details): for pools, labels, groups or certificates.
    pub needs_details: bool,
}

impl Context<'_> {
    /// An environment variable that is set and not empty.
    pub fn env(&self, name: &str) -> Option<&str> {
        given(self.environment, name)
    }
}

/// The cloud's own address settings, which `[NodeAddresses]` overrides.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AddressDefaults {
    pub families: Vec<Family>,
    pub sort_order: Vec<IpNet>,
}

impl Default for AddressDefaults {
    fn default() -> Self {
        Self { families: vec![Family::V4, Family::V6], sort_order: Vec::new() }
    }
}

/// A configured cloud.
pub struct Setup {
    pub resolver: Arc<dyn Resolver>,
    pub static_ips: Option<Arc<dyn StaticIps>>,
    pub addresses: AddressDefaults,
    /// The cloud-config's own deadline for a call.
    pub timeout: Option<Duration>,
    /// Nodes on which this label is `true` are left alone.
    pub unmanaged_label: Option<&'static str>,
}

impl Setup {
    pub fn new(resolver: impl Resolver + 'static, addresses: AddressDefaults) -> Self {
        Self { resolver: Arc::new(resolver), static_ips: None, addresses, timeout: None, unmanaged_label: None }
    }
}

/// Reads configuration files, and remembers them so that a change can be noticed.
#[derive(Debug, Default)]
pub struct Files {
    digests: Mutex<BTreeMap<PathBuf, Option<u64>>>,
    fingerprint: Mutex<DefaultHasher>,
    /// If set, these are all the files that there are.
    provided: Option<BTreeMap<PathBuf, SecretSlice<u8>>>,
}

impl Files {
    pub const MAX_BYTES: u64 = 1 << 20;

    /// Files that come from elsewhere, such as a pod's volumes. The disk is never read.
    pub fn provided(files: impl IntoIterator<Item = (PathBuf, Vec<u8>)>) -> Self {
        let files = files.into_iter().map(|(path, contents)| (path, contents.into()));
        Self { provided: Some(files.collect()), ..Self::default() }
    }

    /// Whether these are [provided](Self::provided). A path that they name must then not be opened in any other way.
    pub fn are_provided(&self) -> bool {
        self.provided.is_some()
    }

    pub fn read(&self, path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
        let path = path.as_ref();
        let contents = match &self.provided {
            Some(files) => files
                .get(&without_parent_steps(path))
                .map(|file| file.expose_secret().to_vec())
                .ok_or(io::ErrorKind::NotFound.into()),
            None => Self::read_once(path),
        };
        let digest = digest(&contents);
        self.digests.lock().insert(path.to_owned(), digest);
        (path, digest).hash(&mut *self.fingerprint.lock());
        contents
    }

    /// Stands for all that was read since the last call.
    pub fn take_fingerprint(&self) -> u64 {
        std::mem::take(&mut *self.fingerprint.lock()).finish()
    }

    /// Remembers a file that a library reads by itself. It need not exist.
    pub fn watch(&self, path: impl AsRef<Path>) {
        let _ = self.read(path);
    }

    /// Compares contents, since a Secret volume swaps a symbolic link and keeps no useful time.
    pub fn changed(&self) -> bool {
        // A pipe, as from `<(...)`, can be read only once.
        let rereadable = |path: &Path| !path.metadata().is_ok_and(|file| !file.is_file());
        self.digests.lock().iter().any(|(path, known)| rereadable(path) && digest(&Self::read_once(path)) != *known)
    }

    /// Reads a file of at most [`Self::MAX_BYTES`] without remembering it.
    pub fn read_once(path: &Path) -> io::Result<Vec<u8>> {
        let mut contents = Vec::new();
        File::open(path)?.take(Self::MAX_BYTES + 1).read_to_end(&mut contents)?;
        if contents.len() as u64 > Self::MAX_BYTES {
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, "the file is over the limit of 1 MiB"));
        }
        Ok(contents)
    }
}

/// Among provided files there are no links, so `..` can be resolved by the text alone.
fn without_parent_steps(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(plain.pop()),
            other => plain.push(other),
        }
    }
    plain
}

fn digest(contents: &io::Result<Vec<u8>>) -> Option<u64> {
    let mut hasher = DefaultHasher::new();
    contents.as_ref().ok()?.hash(&mut hasher);
    Some(hasher.finish())
}
