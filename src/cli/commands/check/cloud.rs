//! Each scope's identity, permissions and pools.

use futures::future::join_all;
use nodeaddr_core::{Check, static_ips::Reserved};

use super::findings::{Findings, Status, warn_if};
use crate::{
    cli::{
        commands::{
            diagnosis, pool_table,
            survey::{self, Pools, Survey, Surveyed},
            terminal::Progress,
        },
        release::{Lack, Subject},
    },
    config::{Options, ScopeSetup},
    decide::{
        pools::{Pool, Usage},
        words::{counted, listed},
    },
};

const HOLDERS_SHOWN: usize = 10;

/// With one scope, nothing names it.
fn prefix(setup: &ScopeSetup, subject: &Subject) -> String {
    if subject.settings.scopes.len() > 1 { format!("scope {}: ", setup.scope.name) } else { String::new() }
}

/// All scopes at once, so that one that hangs costs one deadline.
pub async fn check_scopes(findings: &mut Findings, subject: &Subject) {
    if let Some(lack) = &subject.lack {
        let why =
            if let Lack::Invalid(_) = lack { "the configuration is not valid" } else { "there is no configuration" };
        return findings.add("cloud", "permissions and Nodes", Status::Skipped, why, "");
    }
    if subject.uses_own_credentials {
        let why = "they exist only in the pod, so the cloud's answers below are about your own";
        findings.add("cloud", "the pod's credentials", Status::Skipped, why, "");
    }
    let progress = Progress::start();
    progress.update("Trying the cloud".into());
    let is_broken = |setup: &&ScopeSetup| subject.settings.broken.iter().any(|(name, _)| *name == setup.scope.name);
    let (broken, usable): (Vec<_>, Vec<_>) = subject.settings.scopes.iter().partition(is_broken);
    let results = join_all(usable.iter().map(|setup| try_cloud(setup, &subject.options))).await;
    for (setup, checks) in usable.iter().zip(results) {
        let prefix = prefix(setup, subject);
        if setup.cloud.is_none() {
            findings.add("cloud", &format!("{prefix}bare metal"), Status::Ok, "there is no cloud to ask", "");
        }
        for check in checks {
            match &check.result {
                Err(error) if subject.did_not_ask(error) => {
                    findings.add("cloud", &format!("{prefix}permissions"), Status::Skipped, error, &check.fix);
                }
                _ => findings.add_cloud("cloud", &prefix, check),
            }
        }
    }
    for setup in broken {
        let name = format!("{}permissions", prefix(setup, subject));
        findings.add("cloud", &name, Status::Skipped, "its configuration cannot be used", "");
    }
}

async fn try_cloud(setup: &ScopeSetup, options: &Options) -> Vec<Check> {
    let Some(cloud) = &setup.cloud else { return Vec::new() };
    let calls = survey::calls(setup, options);
    let mut checks = cloud.resolver.check(&calls).await;
    if options.periods.change_poll.is_some() {
        checks.extend(cloud.resolver.check_polling(&calls).await);
    }
    checks
}

pub fn check_overlaps(findings: &mut Findings, survey: &Survey) {
    if survey.scopes.len() < 2 {
        return;
    }
    let pairs = survey.scopes.iter().filter_map(|it| Some((&it.scope.name, it.overlaps.as_ref()?)));
    let overlaps: Vec<_> =
        pairs.map(|(later, earlier)| format!("{later} finds instances that {earlier} has")).collect();
    let fix = "Remove the later scope, or correct its region, project or credentials. The earlier one keeps the Nodes.";
    findings.add("cloud", "overlapping scopes", warn_if(!overlaps.is_empty()), listed(&overlaps), fix);
}

pub async fn check_pools(findings: &mut Findings, survey: &Survey, subject: &Subject) {
    for pool in subject.settings.policy.pools.iter().filter(|pool| pool.members.instances.is_none()) {
        let detail = "it has no instance-selector, and a kubelet can set its own labels";
        findings.add("pools", &format!("pool {}", pool.name), Status::Warning, detail, "Add an instance-selector.");
    }
    let holders = pool_table::addresses(survey);
    for (setup, report) in subject.settings.scopes.iter().zip(&survey.scopes) {
        let Some(read) = &report.pools else { continue };
        let prefix = prefix(setup, subject);
        let listing = Check::permission("listing reserved addresses", read.as_ref().map_err(Clone::clone));
        findings.add_cloud("pools", &prefix, listing);
        let Ok(pools) = read else { continue };
        for pool in &setup.scope.policy.pools {
            let is_member = |it: &&Surveyed| {
                it.pool.as_ref() == Some(&pool.name) && it.scope.as_ref().is_some_and(|it| it.name == setup.scope.name)
            };
            let slot =
                survey.nodes.iter().filter(is_member).find_map(|it| diagnosis::instance(it)?.public_slot.as_ref());
            let has_addresses = pools.addresses.iter().any(|address| pool.contains(address));
            // A pool need not reach into every scope.
            if slot.is_none() && !has_addresses && !prefix.is_empty() {
                continue;
            }
            let name = format!("{prefix}pool {}", pool.name);
            if let Some(usage) = pools.allocation.usage.get(&pool.name) {
                let own = holders.iter().filter(|it| it.pool == pool.name && *it.scope == *setup.scope.name);
                check_usage(findings, &name, usage, own.map(|it| format!("{}: {}", it.ip, it.describe_holder())));
            }
            let checks = try_pool(setup, &subject.options, pool, pools, slot.map(String::as_str)).await;
            if checks.is_empty() {
                let why = "the right to attach cannot be tried without an address and a Node";
                findings.add("pools", &name, Status::Skipped, why, "");
            }
            checks.into_iter().for_each(|check| findings.add_cloud("pools", &prefix, check));
        }
    }
}

fn check_usage(findings: &mut Findings, name: &str, usage: &Usage, holders: impl Iterator<Item = String>) {
    let spare = usage.free.saturating_sub(usage.waiting);
    let mut detail = format!(
        "{} used, {} free, {} waiting: {} spare for a rollout",
        usage.used,
        usage.free,
        counted(usage.waiting, "Node"),
        if spare == 0 { "no".into() } else { spare.to_string() }
    );
    if usage.free == 0 && usage.used > 0 {
        let more = if usage.used > HOLDERS_SHOWN { ", ..." } else { "" };
        detail += &format!(" ({}{more})", listed(holders.take(HOLDERS_SHOWN)));
    }
    let fix = "Reserve another address and tag it for the pool: a new Node needs one before the old one leaves.";
    findings.add("pools", name, warn_if(spare == 0), detail, fix);
}

/// `slot` is that of one of the pool's Nodes.
async fn try_pool(setup: &ScopeSetup, options: &Options, pool: &Pool, pools: &Pools, slot: Option<&str>) -> Vec<Check> {
    let addresses: Vec<&Reserved> = pools.addresses.iter().filter(|address| pool.contains(address)).collect();
    let cloud = setup.cloud.as_ref().and_then(|cloud| cloud.static_ips.as_ref());
    let (Some(cloud), Some(first), Some(slot)) = (cloud, addresses.first(), slot) else { return Vec::new() };
    let calls = survey::calls(setup, options);
    let mut checks = cloud.check(first, slot, &calls).await;
    if pool.reclaim {
        // EC2 judges a detachment only of an address that is attached.
        let attached = addresses.iter().find(|address| address.holder.is_some());
        checks.extend(cloud.check_detach(attached.unwrap_or(first), slot, &calls).await);
    }
    checks
}
