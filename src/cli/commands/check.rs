//! `nodeaddr check`: whether the controller would work with these flags and credentials.

use std::{collections::BTreeMap, process::ExitCode};

use kube::Client;
use nodeaddr_core::{Check, ErrorKind, Lookup};
use serde::Serialize;

use super::{
    access,
    survey::{self, Survey, Surveyed},
    terminal::{self, Page, Progress, Tone},
};
use crate::{
    cli::invocation::Report,
    config::{Options, Settings, process_environment},
    decide::{assess::State, pools::pool_of, words::listed},
};

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    Warning,
    Failed,
    Skipped,
}

#[derive(Serialize)]
struct Finding {
    area: &'static str,
    subject: String,
    status: Status,
    detail: String,
    fix: Option<String>,
}

#[derive(Default, Serialize)]
struct Output {
    checks: Vec<Finding>,
}

impl Output {
    fn add(&mut self, area: &'static str, subject: &str, status: Status, detail: impl ToString, fix: &str) {
        let fix = Some(fix.to_owned()).filter(|fix| status != Status::Ok && !fix.is_empty());
        self.checks.push(Finding { area, subject: subject.into(), status, detail: detail.to_string(), fix });
    }

    fn add_cloud(&mut self, area: &'static str, check: Check) {
        let status = if check.optional { Status::Warning } else { Status::Failed };
        match check.result {
            Ok(detail) => self.add(area, &check.subject, Status::Ok, detail, ""),
            Err(error) if matches!(error.kind, ErrorKind::Unavailable | ErrorKind::Timeout) => {
                self.add(
                    area,
                    &check.subject,
                    status,
                    error,
                    "Check the endpoint, the way to it, its CA and the proxy variables.",
                );
            }
            Err(error) => self.add(area, &check.subject, status, error, &check.fix),
        }
    }

    fn count(&self, status: Status) -> usize {
        self.checks.iter().filter(|finding| finding.status == status).count()
    }
}

fn warn_if(condition: bool) -> Status {
    if condition { Status::Warning } else { Status::Ok }
}

pub async fn run(Report { output, options }: Report) -> anyhow::Result<ExitCode> {
    let options = options.to_options();
    let mut report = Output::default();
    let settings = check_config(&mut report, &options);
    if let Some(settings) = &settings {
        let progress = Progress::start();
        progress.update("Trying the cloud".into());
        settings
            .cloud
            .resolver
            .check(&survey::calls(settings, &options))
            .await
            .into_iter()
            .for_each(|check| report.add_cloud("cloud", check));
    }
    let cluster = async {
        let api = survey::connect(&options).await?;
        check_access(
            &mut report,
            &api.client,
            &options,
            settings.as_ref().is_some_and(|it| !it.policy.pools.is_empty()),
        )
        .await?;
        let nodes = survey::list_nodes(&api).await?;
        let Some(settings) = &settings else { return anyhow::Ok(()) };
        let survey = survey::survey(&api, &options, settings, nodes, |_| true).await;
        check_nodes(&mut report, &survey.nodes);
        check_pools(&mut report, &survey, settings, &options).await;
        Ok(())
    };
    if let Err(error) = cluster.await {
        report.add(
            "cluster",
            "API server",
            Status::Failed,
            format!("{error:#}"),
            "Check --kubeconfig, --context and --master.",
        );
    }
    terminal::show(output, &report, draw)?;
    Ok(u8::from(report.count(Status::Failed) > 0).into())
}

fn check_config(report: &mut Output, options: &Options) -> Option<Settings> {
    let loaded = Settings::load(options, &Default::default(), &process_environment());
    let file = options.cloud.file_names();
    let (errors, warnings, notices) = match &loaded {
        Ok(settings) => (&[][..], &settings.warnings, &settings.notices),
        Err(invalid) => (&invalid.report.errors[..], &invalid.report.warnings, &invalid.report.notices),
    };
    if errors.is_empty() {
        report.add("config", "cloud-config", Status::Ok, &file, "");
    }
    for (status, findings) in [(Status::Failed, errors), (Status::Warning, warnings), (Status::Ok, notices)] {
        findings.iter().for_each(|finding| {
            report.add(
                "config",
                "cloud-config",
                status,
                finding,
                &format!("Edit the configuration ({file}) as the message says."),
            )
        });
    }
    if loaded.is_err() {
        report.add("cloud", "permissions and Nodes", Status::Skipped, "the configuration is not valid", "");
    }
    loaded.ok()
}

async fn check_access(report: &mut Output, client: &Client, options: &Options, pools: bool) -> anyhow::Result<()> {
    for need in access::needs(options, pools) {
        let (status, detail) =
            if need.is_allowed(client).await? { (Status::Ok, "allowed") } else { (Status::Failed, "denied") };
        report.add(
            "rbac",
            &need.to_string(),
            status,
            detail,
            &format!("Grant `{need}` to this identity, as the chart's roles do."),
        );
    }
    Ok(())
}

fn check_nodes(report: &mut Output, nodes: &[Surveyed]) {
    let managed: Vec<_> =
        nodes.iter().filter(|it| it.assessment.state != State::Ignored && it.lookup.is_some()).collect();
    let unmatched: Vec<_> =
        managed.iter().filter(|it| !matches!(it.lookup, Some(Lookup::Found(_)))).map(|it| &it.node.name).collect();
    let matched = managed.len() - unmatched.len();
    let mut detail =
        format!("{matched} of {} match an instance, and {} are left alone", managed.len(), nodes.len() - managed.len());
    if !unmatched.is_empty() {
        detail += &format!(
            "; no match: {}{}",
            listed(unmatched.iter().take(5)),
            if unmatched.len() > 5 { ", ..." } else { "" }
        );
    }
    let status = if matched == 0 && !managed.is_empty() {
        Status::Failed
    } else {
        warn_if(!unmatched.is_empty() || matched == 0 && !nodes.is_empty())
    };
    report.add(
        "nodes",
        "matching",
        status,
        detail,
        "Check the account, project and region; `nodeaddr explain NODE` gives each cause.",
    );

    let forms = nodes
        .iter()
        .filter_map(|it| Some((it.node.provider_id.as_ref()?, &it.lookup.as_ref()?.instance()?.provider_id)));
    let differing: Vec<_> = forms.filter(|(present, written)| present != written).collect();
    let detail =
        differing.first().map_or("new Nodes get the form that existing ones have".into(), |(present, written)| {
            format!("{} Nodes have another form than nodeaddr writes, such as {present} for {written}", differing.len())
        });
    let fix = "Existing values stay and work. Tools that compare providerIDs need one form; on OpenStack, OS_CCM_REGIONAL=true selects the regional one.";
    report.add("nodes", "providerID form", warn_if(!differing.is_empty()), detail, fix);

    let mut writers = BTreeMap::<_, usize>::new();
    managed
        .iter()
        .filter_map(|it| it.node.other_writer.as_ref())
        .for_each(|name| *writers.entry(name).or_default() += 1);
    let detail =
        listed(writers.iter().map(|(name, count)| format!("\"{name}\" has set the addresses of {count} Nodes")));
    let fix = "If it still runs, give it --controllers=*,-cloud-node-controller,-cloud-node-lifecycle-controller before nodeaddr starts.";
    report.add("nodes", "other writers", warn_if(!writers.is_empty()), detail, fix);
}

async fn check_pools(report: &mut Output, survey: &Survey, settings: &Settings, options: &Options) {
    let (Some(pools), Some(cloud)) = (&survey.pools, &settings.cloud.static_ips) else { return };
    report.add_cloud("pools", Check::permission("listing reserved addresses", pools.as_ref().map_err(Clone::clone)));
    for pool in &settings.policy.pools {
        let name = format!("pool {}", pool.name);
        if pool.instances.is_none() {
            report.add(
                "pools",
                &name,
                Status::Warning,
                "it has no instance-selector, and a kubelet can set its own labels",
                "Add an instance-selector.",
            );
        }
        let Ok(pools) = pools else { continue };
        if let Some(usage) = pools.allocation.usage.get(&pool.name) {
            let spare = usage.free.saturating_sub(usage.waiting);
            let detail = format!(
                "{} used, {} free, {} Nodes waiting: {} spare for a rollout",
                usage.used,
                usage.free,
                usage.waiting,
                if spare == 0 { "no".into() } else { spare.to_string() }
            );
            report.add(
                "pools",
                &name,
                warn_if(spare == 0),
                detail,
                "Reserve another address and tag it for the pool: a new Node needs one before the old one leaves.",
            );
        }
        let instances = survey.nodes.iter().filter_map(|it| Some((&it.node, it.lookup.as_ref()?.instance()?)));
        let slot = instances
            .filter(|(node, it)| pool_of(std::slice::from_ref(pool), node, it).is_some())
            .find_map(|(_, it)| it.public_slot.as_ref());
        match pools.addresses.iter().find(|address| pool.contains(address)).zip(slot) {
            Some((address, slot)) => {
                for check in cloud.check_all(address, slot, &survey::calls(settings, options)).await {
                    report.add_cloud("pools", check);
                }
            }
            None => report.add(
                "pools",
                &name,
                Status::Skipped,
                "the right to attach cannot be tried without an address and a Node",
                "",
            ),
        }
    }
}

fn draw(report: &Output, page: &mut Page) {
    for finding in &report.checks {
        let (tone, word) = match finding.status {
            Status::Ok => (Tone::Plain, "ok"),
            Status::Warning => (Tone::Caution, "warning"),
            Status::Failed => (Tone::Bad, "FAILED"),
            Status::Skipped => (Tone::Faint, "skipped"),
        };
        page.row(tone, [word, finding.area, &finding.subject, &finding.detail]);
        finding.fix.iter().for_each(|fix| page.row(Tone::Plain, ["", "", "", &format!("Fix: {fix}")]));
    }
    let [ok, warnings, failed] = [Status::Ok, Status::Warning, Status::Failed].map(|status| report.count(status));
    page.paragraph(
        if failed > 0 { Tone::Bad } else { Tone::Good },
        &format!("ok: {ok}, warnings: {warnings}, failed: {failed}"),
    );
}
