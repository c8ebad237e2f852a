//! Running the nodeaddr binary, as a controller or as a command.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use regex_lite::Regex;

use crate::audit::ApiCall;
use crate::cloud::Access;
use crate::control_plane::Token;
use crate::process::{Process, read_lossy};
use crate::{ControlPlane, Lab, Proxy, chart};

/// A command line in the making. The process gets no environment but what is set here.
pub struct Invocation<'a> {
    lab: &'a Lab,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    config: Option<Vec<u8>>,
    api_server: SocketAddr,
    token: Option<Token>,
    as_admin: bool,
}

impl<'a> Invocation<'a> {
    pub(crate) fn new(lab: &'a Lab) -> Self {
        let mut args = vec![format!("--cloud-provider={}", lab.cloud.kind())];
        args.extend(lab.nodes.selector().map(|selector| format!("--node-selector={selector}")));
        let chart_args = lab.release.iter().flat_map(|release| &release.args);
        args.extend(chart_args.filter(|arg| arg.starts_with("--leader-elect-resource-")).cloned());
        args.push("--metrics-bind-address=127.0.0.1:0".to_owned());
        let api_server = lab.plane.address();
        Self { lab, args, env: BTreeMap::new(), config: None, api_server, token: None, as_admin: false }
            .access(lab.cloud.access())
    }

    pub fn arg(mut self, arg: impl Into<String>) -> Self {
        self.args.push(arg.into());
        self
    }

    pub fn args(self, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        args.into_iter().fold(self, Self::arg)
    }

    pub fn env(mut self, key: &str, value: impl Into<String>) -> Self {
        self.env.insert(key.to_owned(), value.into());
        self
    }

    /// Replaces the cloud-config and the environment. An empty config is not passed at all.
    pub fn access(mut self, access: Access) -> Self {
        self.config = (!access.config.is_empty()).then(|| access.config.into_bytes());
        self.env = access.env;
        self
    }

    /// Appends lines to the cloud-config.
    pub fn config(mut self, lines: &str) -> Self {
        self.config.get_or_insert_default().extend(format!("{lines}\n").bytes());
        self
    }

    /// Replaces the cloud-config, byte for byte.
    pub fn config_file(mut self, contents: impl Into<Vec<u8>>) -> Self {
        self.config = Some(contents.into());
        self
    }

    /// With a kubeconfig and nothing else, as on a workstation.
    pub fn bare(self) -> Self {
        Self { args: Vec::new(), env: BTreeMap::new(), config: None, ..self }
    }

    /// Reaches the API server through `proxy`.
    pub fn through(mut self, proxy: &Proxy) -> Self {
        self.api_server = proxy.address();
        self
    }

    /// Uses this token, not a fresh one of the chart's service account.
    pub fn token(mut self, token: Token) -> Self {
        self.token = Some(token);
        self
    }

    pub fn as_admin(mut self) -> Self {
        self.as_admin = true;
        self
    }

    /// Starts the process and returns at once.
    pub async fn spawn(mut self) -> Result<Controller> {
        let lab = self.lab;
        if let (None, false, Some(release)) = (&self.token, self.as_admin, &lab.release) {
            self.token = Some(lab.plane.token(chart::NAMESPACE, &release.service_account, None).await?);
        }
        let log = lab.next_log();
        let name = log.file_stem().context("a log needs a name")?.display().to_string();
        let kubeconfig = lab.plane.kubeconfig(self.api_server, self.token.as_ref());
        let kubeconfig = lab.dir.write(&format!("{name}.kubeconfig"), kubeconfig)?;

        let mut command = Command::new(&lab.binary);
        command.env_clear().env("HOME", lab.dir.path()).envs(self.env).current_dir(lab.dir.path());
        command.args(self.args).arg("--kubeconfig").arg(kubeconfig);
        let config_name = format!("{name}.conf");
        if let Some(config) = self.config {
            command.arg("--cloud-config").arg(lab.dir.write(&config_name, config)?);
        }
        let stdout = log.with_extension("out");
        Ok(Controller {
            process: Process::spawn_with_stdout(&mut command, &stdout, &log)?,
            config_path: lab.dir.path().join(config_name),
            stdout,
            token: self.token,
            plane: lab.plane.clone(),
            http: reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?,
        })
    }

    /// Runs a subcommand such as `["explain", "node-1"]` to its end. With no words, it runs a
    /// controller that is expected to stop by itself.
    pub async fn run(mut self, subcommand: &[&str]) -> Result<Output> {
        self.args.splice(..0, subcommand.iter().map(|&word| word.to_owned()));
        let run = self.spawn().await?;
        let code = run.exited().await?.code().with_context(|| format!("killed by a signal\n{}", run.log()))?;
        let api_calls = if run.token.is_some() { run.api_calls()? } else { Vec::new() };
        Ok(Output { code, stdout: read_lossy(&run.stdout), stderr: run.log(), api_calls })
    }
}

pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
    pub api_calls: Vec<ApiCall>,
}

impl std::fmt::Display for Output {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}{}(exit code {})", self.stdout, self.stderr, self.code)
    }
}

/// A running nodeaddr. It is also a [`Process`], with a log and signals; dropping it kills it.
pub struct Controller {
    process: Process,
    pub config_path: PathBuf,
    stdout: PathBuf,
    token: Option<Token>,
    plane: std::sync::Arc<ControlPlane>,
    http: reqwest::Client,
}

impl Deref for Controller {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl Controller {
    /// Where it serves metrics and health. An error until it has logged that.
    pub fn address(&self) -> Result<SocketAddr> {
        let log = self.log();
        let line = log.lines().find(|line| line.contains("serving metrics")).context("it serves no metrics yet")?;
        let address = Regex::new(r"127\.0\.0\.1:\d+")?.find(line).context("no loopback address is logged")?;
        Ok(address.as_str().parse()?)
    }

    /// The body of a path such as `/readyz`. Any status but 200 is an error.
    pub async fn get(&self, path: &str) -> Result<String> {
        let reply = self.http.get(format!("http://{}{path}", self.address()?)).send().await?;
        ensure!(reply.status() == 200, "{path} answered {}", reply.status());
        Ok(reply.text().await?)
    }

    /// The sum of the series that match a selector such as `nodeaddr_nodes{state="synced"}`.
    /// It is an error if there are none, or a misspelled name would pass for a zero.
    pub async fn metric(&self, selector: &str) -> Result<f64> {
        let samples = self.samples(selector).await?;
        ensure!(!samples.is_empty(), "there is no series {selector}");
        Ok(samples.iter().sum())
    }

    /// The value of each series that matches.
    pub async fn samples(&self, selector: &str) -> Result<Vec<f64>> {
        let (name, labels) = split_series(selector);
        let exposition = self.get("/metrics").await?;
        let samples = exposition.lines().filter_map(|line| line.rsplit_once(' '));
        let matching = samples.filter(|(series, _)| {
            let (actual_name, actual_labels) = split_series(series);
            actual_name == name && labels.iter().all(|label| actual_labels.contains(label))
        });
        matching.map(|(_, value)| Ok(value.parse()?)).collect()
    }

    /// Its requests to the API server. It must run under a service account.
    pub fn api_calls(&self) -> Result<Vec<ApiCall>> {
        self.plane.calls_by(self.token.as_ref().context("only service accounts are audited")?)
    }

    pub fn node_writes(&self) -> Result<Vec<ApiCall>> {
        Ok(self.api_calls()?.into_iter().filter(ApiCall::is_node_write).collect())
    }

    /// Swaps the cloud-config in one step.
    pub fn replace_config(&self, contents: &str) -> Result<()> {
        let draft = self.config_path.with_extension("draft");
        std::fs::write(&draft, contents)?;
        Ok(std::fs::rename(draft, &self.config_path)?)
    }
}

fn split_series(series: &str) -> (&str, Vec<&str>) {
    match series.split_once('{') {
        Some((name, labels)) => (name, labels.trim_end_matches('}').split(',').collect()),
        None => (series, Vec::new()),
    }
}
