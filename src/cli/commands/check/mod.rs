//! `nodeaddr check`: whether the release works, or whether the controller would with these flags and credentials.

mod cloud;
mod findings;
mod nodes;
mod release;
mod rights;

use std::process::ExitCode;

use self::findings::{Findings, Status};
use super::{look, survey, terminal};
use crate::cli::{
    invocation::Report,
    release::{Lack, Subject},
};

pub async fn run(report: &Report) -> anyhow::Result<ExitCode> {
    let mut findings = Findings::default();
    match look::find_subject(report).await {
        Ok(mut subject) => {
            check_config(&mut findings, &subject);
            if subject.options.moves.allow_all {
                let detail = "--allow-primary-ip-moves is set, so no move of a primary IP is held";
                findings.add("config", "moves", Status::Warning, detail, "Turn it off once the Nodes have moved.");
            }
            cloud::check_scopes(&mut findings, &subject).await;
            if let Err(error) = check_cluster(&mut findings, &mut subject, report).await {
                let fix = "Check --kubeconfig, --context and --master.";
                findings.add("cluster", "API server", Status::Failed, format!("{error:#}"), fix);
            }
            subject.notes.iter().for_each(|note| terminal::aside(note));
        }
        Err(error) => findings.add("release", "installation", Status::Failed, format!("{error:#}"), ""),
    }
    terminal::show(report.output, &findings, Findings::draw)?;
    Ok(u8::from(findings.count(Status::Failed) > 0).into())
}

fn check_config(findings: &mut Findings, subject: &Subject) {
    let files = subject.options.cloud.file_names();
    let settings = &subject.settings;
    let mut add = |status, detail: String, fix: &str| findings.add("config", "cloud-config", status, detail, fix);
    let (errors, warnings, notices): (Vec<_>, _, _) = match &subject.lack {
        None => (settings.broken.iter().flat_map(|(_, it)| it).collect(), &settings.warnings, &settings.notices),
        Some(Lack::Invalid(invalid)) => {
            (invalid.report.errors.iter().collect(), &invalid.report.warnings, &invalid.report.notices)
        }
        Some(Lack::Absent(why)) => {
            return add(Status::Failed, why.clone(), "Create it, or correct the release's values.");
        }
        Some(Lack::OutOfReach(why)) => return add(Status::Skipped, why.clone(), ""),
        Some(Lack::NoRelease(why)) => return add(Status::Failed, why.clone(), ""),
    };
    if errors.is_empty() {
        add(Status::Ok, files.clone(), "");
    }
    let fix = format!("Edit the configuration ({files}) as the message says.");
    for error in errors {
        if subject.is_partial && subject.lack.is_none() {
            add(
                Status::Warning,
                error.to_string(),
                "The cause may be only that a file is out of this command's reach.",
            );
        } else {
            add(Status::Failed, error.to_string(), &fix);
        }
    }
    warnings.iter().for_each(|warning| add(Status::Warning, warning.to_string(), &fix));
    notices.iter().for_each(|notice| add(Status::Ok, notice.to_string(), ""));
}

async fn check_cluster(findings: &mut Findings, subject: &mut Subject, report: &Report) -> anyhow::Result<()> {
    if matches!(subject.lack, Some(Lack::NoRelease(_))) {
        return Ok(());
    }
    let api = survey::connect(&subject.options).await?;
    rights::check(findings, &api.client, subject).await?;
    subject.compare(&api.client, report).await;
    release::check_life(findings, subject);
    let nodes = survey::list_nodes(&api).await?;
    if let Err(error) = look::require_named(report, &nodes) {
        findings.add("nodes", "names", Status::Failed, error, "");
    }
    if subject.follows_release {
        release::check_conditions(findings, nodes.iter().filter(|node| look::is_shown(report, node)));
    }
    if subject.lack.is_some() {
        return Ok(());
    }
    let survey = survey::survey(&api, &subject.options, &subject.settings, nodes, |_| true).await;
    let is_asked = |it: &&survey::Surveyed| it.cloud_error().is_none_or(|error| !subject.did_not_ask(error));
    let shown: Vec<_> = survey.nodes.iter().filter(|it| look::is_shown(report, &it.node)).filter(is_asked).collect();
    nodes::check(findings, &shown);
    cloud::check_overlaps(findings, &survey);
    cloud::check_pools(findings, &survey, subject).await;
    Ok(())
}
