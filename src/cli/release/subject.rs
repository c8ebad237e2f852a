//! What a command is about: the installed release with the typed flags on top, or the typed flags alone.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use kube::Client;
use nodeaddr_core::{CloudError, Files, Source, vetting::Vetting};

use super::{
    installed::{self, PodData, Release},
    pod::Contents,
    pulse::Pulse,
};
use crate::{
    cli::invocation::Report,
    cluster::{connect, error::Error, node_facts, watch::Selection, workloads::LABEL},
    config::{BROKEN_SCOPE, Invalid, Options, Settings, process_environment, providers},
    decide::words::listed,
};

pub struct Subject {
    pub options: Options,
    /// With a `lack`, every lookup fails with its text.
    pub settings: Settings,
    pub lack: Option<Lack>,
    pub release: Option<(Release, Pulse)>,
    /// The flags and files are the release's.
    pub follows_release: bool,
    /// The pod's cloud credentials gave way to the user's, so the answers may differ from the controller's.
    pub uses_own_credentials: bool,
    /// Some of the pod's Secrets or ConfigMaps could not be read.
    pub is_partial: bool,
    /// What is missing or different, for the user to know.
    pub notes: Vec<String>,
    /// The errors of scopes whose cloud is not asked.
    refusals: Vec<String>,
}

/// Why there is no configuration to go by.
pub enum Lack {
    Invalid(Invalid),
    /// The release needs something that does not exist.
    Absent(String),
    /// It may well be in order, but cannot be had from here.
    OutOfReach(String),
    NoRelease(String),
}

impl std::fmt::Display for Lack {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Invalid(invalid) => f.write_str(&invalid.to_string().replace("\n ", "")),
            Self::Absent(why) | Self::OutOfReach(why) | Self::NoRelease(why) => f.write_str(why),
        }
    }
}

impl Subject {
    /// With `--cloud-provider` this makes no call.
    pub async fn find(report: &Report) -> anyhow::Result<Self> {
        let typed = report.options.to_options();
        if typed.cloud.provider.is_some() {
            let loaded = Settings::load(&typed, &Files::default(), &process_environment());
            return Ok(Self::new(typed, loaded.map_err(Lack::Invalid)));
        }
        let client = connect::client(connect::config(&typed.api_server).await?)?;
        let place = report.namespace.as_ref().map(|name| format!(" in the namespace {name}")).unwrap_or_default();
        let why = match installed::candidates(&client, report).await {
            Ok(found) if !found.is_empty() => {
                let release = installed::choose(&client, found, &report.nodes).await?;
                return Self::following(&client, release, report).await;
            }
            Ok(_) => format!("no Deployment or DaemonSet{place} has the label {LABEL}"),
            Err(Error::Refused(why)) => format!("{why}; --namespace looks in one namespace only"),
            Err(error) => return Err(error).context("cannot look for the release"),
        };
        if let Some(name) = &report.release {
            bail!("the release {name:?} was not found: {why} and that name");
        }
        let why = format!("no release was found ({why}); without one, give --cloud-provider and --cloud-config");
        Ok(Self::new(typed, Err(Lack::NoRelease(why))))
    }

    fn new(options: Options, loaded: Result<Settings, Lack>) -> Self {
        let mut refusals = vec![BROKEN_SCOPE.to_owned()];
        let (settings, lack) = match loaded {
            Ok(settings) => (settings, None),
            Err(lack) => {
                refusals.push(lack.to_string());
                (Settings::without_cloud(&options, &lack.to_string()), Some(lack))
            }
        };
        Self {
            options,
            settings,
            lack,
            release: None,
            follows_release: false,
            uses_own_credentials: false,
            is_partial: false,
            notes: Vec::new(),
            refusals,
        }
    }

    async fn following(client: &Client, release: Release, report: &Report) -> anyhow::Result<Self> {
        let mut options = release.arguments.options(&report.typed)?;
        let (data, pulse) = tokio::join!(release.pod_data(client), Pulse::of(client, &release));
        let PodData { mut contents, unread } = data?;
        let own = &release.options.cloud;
        let typed = &report.options;
        if let Some(path) = &typed.cloud_config {
            options.cloud.config = Some(put_in_pod(path, own.config.as_deref(), &mut contents)?);
        }
        if let Some(path) = &typed.extra_config {
            options.cloud.extra_config = Some(put_in_pod(path, own.extra_config.as_deref(), &mut contents)?);
        }

        let (pod, user) = (contents.to_pod(), process_environment());
        let mut vetting = Vetting::new(&pod, &user, providers::ALL);
        vetting.config_is_typed = typed.cloud_config.is_some();
        vetting.home = home(client, &release, &pulse).await;
        let loaded = require_files(&options, &contents).and_then(|()| {
            let vet = |provider, document: &mut _, environment: &mut _| vetting.vet(provider, document, environment);
            Settings::load_vetted(&options, &vetting.files(), &contents.environment, &vet).map_err(Lack::Invalid)
        });

        let mut subject = Self::new(options, loaded);
        subject.follows_release = true;
        subject.uses_own_credentials = vetting.uses_own_credentials.get();
        subject.is_partial = !unread.is_empty();
        subject.refusals.extend(vetting.refusals.take());
        subject.notes.clone_from(&release.arguments.notes);
        if subject.lack.is_none() {
            subject.notes.extend(unread.iter().map(|(source, error)| format!("{source} cannot be read: {error}")));
        }
        subject.notes.extend(vetting.notes.take());
        if vetting.config_is_typed {
            let note = "your --cloud-config stands in for the pod's, so the paths in it are the pod's too; \
                        add --cloud-provider for this machine's";
            subject.notes.push(note.into());
        }
        subject.release = Some((release, pulse));
        Ok(subject)
    }

    /// With `--cloud-provider`, notes where the installed release differs. Not finding one is no error.
    pub async fn compare(&mut self, client: &Client, report: &Report) {
        if report.options.cloud_provider.is_none() {
            return;
        }
        let found = installed::candidates(client, report).await.unwrap_or_default();
        let Some(release) = installed::counterpart(client, found, &self.options).await else {
            self.notes.extend(report.release.iter().map(|name| format!("the release {name:?} was not found")));
            return;
        };
        let differences = release.arguments.differences(&report.typed);
        if !differences.is_empty() {
            self.notes.push(format!(
                "the release {} runs {}; leave out --cloud-provider to follow it",
                release.workload,
                listed(differences)
            ));
        }
        if report.release.is_some() || release.is_described_by(&self.options) {
            let pulse = Pulse::of(client, &release).await;
            self.release = Some((release, pulse));
        }
    }

    /// Whether the error says only that this command did not ask.
    pub fn did_not_ask(&self, error: &CloudError) -> bool {
        self.lack.is_some() || self.refusals.iter().any(|refusal| error.message.contains(refusal))
    }
}

/// A typed file takes the place of the pod's, so that the paths in it mean what they would mean there.
fn put_in_pod(typed: &Path, pods: Option<&Path>, contents: &mut Contents) -> anyhow::Result<PathBuf> {
    let file = Files::read_once(typed).with_context(|| format!("cannot read {}", typed.display()))?;
    let path = pods.zip(typed.file_name()).map_or_else(|| typed.to_owned(), |(pods, name)| pods.with_file_name(name));
    contents.files.insert(path.clone(), file);
    Ok(path)
}

fn require_files(options: &Options, contents: &Contents) -> Result<(), Lack> {
    if !contents.absent.is_empty() {
        return Err(Lack::Absent(format!("the release's pods need what does not exist: {}", listed(&contents.absent))));
    }
    if options.cloud.source == Source::Metadata {
        return Err(Lack::OutOfReach(
            "each pod reads its own instance's metadata, which cannot be done from here".into(),
        ));
    }
    let paths = options.cloud.config.iter().chain(&options.cloud.extra_config);
    let Some(path) = paths.into_iter().find(|path| !contents.files.contains_key(*path)) else { return Ok(()) };
    Err(match contents.why_unseen(path) {
        Some(why) => Lack::OutOfReach(format!("the release's {} is out of reach: {why}", path.display())),
        None => Lack::OutOfReach(format!("no Secret or ConfigMap of the release has {}", path.display())),
    })
}

/// The providerID of the leader's Node, or else of any Node that the release serves.
async fn home(client: &Client, release: &Release, pulse: &Pulse) -> Option<String> {
    let leaders = pulse.leader.as_ref().and_then(|leader| leader.node());
    let by_name = leaders.map(|name| Selection { name: Some(name.into()), labels: None });
    for selection in by_name.iter().chain([&release.options.selection]) {
        if let Ok(Some(node)) = node_facts::first(client, selection).await
            && node.provider_id.is_some()
        {
            return node.provider_id;
        }
    }
    None
}
