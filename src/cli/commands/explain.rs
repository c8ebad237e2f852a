//! `nodeaddr explain NODE`: how one Node's addresses come about, or why it is stuck.

use std::process::ExitCode;

use anyhow::Context;
use jiff::Timestamp;
use k8s_openapi::api::{coordination::v1::Lease, events::v1::Event};
use kube::{Api, Client, api::ListParams};
use nodeaddr_core::{AddressKind, Gone, Lookup, Match, Power};
use serde::Serialize;

use super::{
    survey::{self, Advice, Surveyed},
    terminal::{self, Page, Tone},
};
use crate::{
    cli::invocation::Report,
    cluster::error::call,
    config::{Options, Settings},
    decide::{
        addresses::{RankedAddress, order},
        assess::State,
        node::{Condition, FIELD_MANAGER, Node, NodeAddress},
        pools::StaticIp,
        problem::Reason,
        words::listed,
    },
};

/// Other Nodes that are looked up too, to see whether the credentials find anything at all.
const WITNESSES: usize = 3;
const LATEST_EVENTS: usize = 10;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Output {
    node: String,
    initialized: bool,
    ready: bool,
    #[serde(rename = "providerID")]
    provider_id: Option<String>,
    current_addresses: Vec<NodeAddress>,
    condition: Option<Condition>,
    leaders: Vec<Leader>,
    events: Vec<Happening>,
    #[serde(flatten)]
    cloud: Cloud,
}

/// What needs the cloud. All of it is empty, with the reason in `note`, if the instance was not found.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Cloud {
    state: Option<State>,
    note: Option<String>,
    instance: Option<String>,
    matched_by: Option<Match>,
    r#override: Option<String>,
    pool: Option<String>,
    addresses: Vec<Row>,
    changes: Vec<String>,
    problem: Option<Advice>,
}

#[derive(Serialize)]
struct Row {
    r#type: AddressKind,
    address: String,
    interface: String,
    outcome: &'static str,
    why: String,
}

#[derive(Serialize)]
struct Leader {
    lease: String,
    holder: String,
    renewed: Option<Timestamp>,
}

#[derive(Serialize)]
struct Happening {
    time: Option<Timestamp>,
    r#type: String,
    reason: String,
    note: String,
}

pub async fn run(name: &str, Report { output, options }: Report) -> anyhow::Result<ExitCode> {
    let options = options.to_options();
    let api = survey::connect(&options).await?;
    let nodes = survey::list_nodes(&api).await?;
    let node = nodes.iter().find(|node| node.name == name).cloned();
    let node =
        node.with_context(|| format!("there is no Node {name:?} among the {} that the flags select", nodes.len()))?;
    let mut cloud = match options.cloud.provider.as_ref().map(|_| survey::settings(&options)) {
        None => Cloud {
            note: Some("not asked; add --cloud-provider and --cloud-config for the cloud's side".into()),
            ..Cloud::default()
        },
        Some(Err(error)) => {
            Cloud { note: Some(format!("not asked, as {}", error.to_string().replace("\n ", ""))), ..Cloud::default() }
        }
        Some(Ok(settings)) => {
            let others = nodes.iter().filter(|other| other.ready && other.provider_id.is_some() && !node.ready);
            let few: Vec<_> = others.take(WITNESSES).chain([&node]).map(|node| node.uid.clone()).collect();
            let pick = |survey: survey::Survey| survey.nodes.into_iter().find(|it| it.node.uid == node.uid);
            let is_among_few = |node: &Node| few.contains(&node.uid);
            let mut surveyed = pick(survey::survey(&api, &options, &settings, nodes.clone(), is_among_few).await);
            // A move and a pool's next address depend on all the other Nodes.
            if surveyed.as_ref().is_some_and(|it| it.assessment.primary_move.is_some() || it.pool.is_some()) {
                surveyed = pick(survey::survey(&api, &options, &settings, nodes, |_| true).await);
            }
            surveyed.map(|it| cloud_side(&it, &settings)).unwrap_or_default()
        }
    };
    // What the controller last said stands in for what could not be worked out here.
    if cloud.problem.is_none() && cloud.instance.is_none() {
        cloud.problem = node.condition.as_ref().and_then(|it| {
            let reason: Reason = it.reason.parse().ok()?;
            Some(Advice { reason, message: it.message.clone(), fix: reason.fix() })
        });
    }
    let report = Output {
        leaders: leaders(&api.client, &options).await,
        events: events(&api.client, &node).await,
        initialized: node.is_initialized(),
        ready: node.ready,
        condition: node.condition.map(|condition| *condition),
        node: node.name,
        provider_id: node.provider_id,
        current_addresses: node.addresses,
        cloud,
    };
    terminal::show(output, &report, draw)?;
    Ok(ExitCode::SUCCESS)
}

fn cloud_side(surveyed: &Surveyed, settings: &Settings) -> Cloud {
    let Surveyed { node, lookup, facts, assessment, pool, static_ip } = surveyed;
    let withheld = assessment
        .deletion
        .and_then(Result::err)
        .map(|why| format!("; the Node stays, as {}", why.describe()))
        .unwrap_or_default();
    let mut cloud = Cloud {
        state: Some(assessment.state),
        note: match lookup {
            Some(Lookup::Found(_)) if node.paused => Some("nodeaddr.io/paused stops all writes to the Node".into()),
            Some(Lookup::Found(_)) if matches!(facts.power, Power::Running | Power::Unknown) => None,
            Some(Lookup::Found(_)) => Some(format!("the instance is {}", facts.state)),
            Some(Lookup::Gone(Gone::Terminated)) => Some(format!("the instance is terminated{withheld}")),
            Some(Lookup::Gone(Gone::NotFound)) => Some(format!("the instance is not found{withheld}")),
            Some(Lookup::Unknown(error)) => Some(format!("no instance could be read: {error}")),
            Some(Lookup::OutOfScope(why)) => Some(format!("left alone, as {why}")),
            None => Some(
                "left alone: it has neither a providerID nor the uninitialized taint, or is labelled as unmanaged"
                    .into(),
            ),
        },
        changes: surveyed.changes(),
        // A failure to reach the cloud from here says nothing about the controller.
        problem: assessment.problem.as_ref().filter(|_| surveyed.cloud_error().is_none()).map(Advice::from),
        ..Cloud::default()
    };
    if let Some(instance) = lookup.as_ref().and_then(Lookup::instance) {
        let ordered = order(node, instance, &settings.policy.addresses);
        let row = |it: RankedAddress| Row {
            r#type: it.kind,
            interface: it.interface.name.to_string(),
            outcome: it.placement.outcome(),
            why: it.placement.to_string(),
            address: it.value,
        };
        cloud.addresses = ordered.addresses.into_iter().map(row).collect();
        cloud.r#override = ordered.applied.map(|it| it.to_string());
        (cloud.instance, cloud.matched_by) = (Some(instance.provider_id.clone()), Some(instance.matched_by));
        cloud.pool = pool.as_ref().map(|pool| match static_ip {
            StaticIp::Attached(ip) => format!("{pool}, holding {ip}"),
            _ => format!("{pool}, holding none of its addresses"),
        });
    }
    cloud
}

/// The chart names the Lease after its release, so any with nodeaddr in its name counts.
async fn leaders(client: &Client, options: &Options) -> Vec<Leader> {
    let api = Api::<Lease>::namespaced(client.clone(), &options.lease.namespace);
    let named = options.lease.name.clone();
    let leases = match call(api.get(&named)).await {
        Ok(lease) => vec![lease],
        Err(_) => call(api.list(&ListParams::default())).await.map(|list| list.items).unwrap_or_default(),
    };
    let leader = |lease: Lease| {
        let name = lease
            .metadata
            .name
            .filter(|name| *name == named || name.contains("nodeaddr") && !name.ends_with("-standby"))?;
        let spec = lease.spec?;
        Some(Leader {
            lease: name,
            holder: spec.holder_identity.filter(|holder| !holder.is_empty())?,
            renewed: spec.renew_time.map(|time| time.0),
        })
    };
    leases.into_iter().filter_map(leader).collect()
}

async fn events(client: &Client, node: &Node) -> Vec<Happening> {
    let params =
        ListParams::default().fields(&format!("regarding.uid={},reportingController={FIELD_MANAGER}", node.uid));
    let listed = call(Api::<Event>::namespaced(client.clone(), "default").list(&params)).await;
    let listed = listed.inspect_err(|error| terminal::aside(&format!("the Node's Events cannot be read: {error}")));
    let happening = |event: Event| Happening {
        time: event.event_time.map(|time| time.0),
        r#type: event.type_.unwrap_or_default(),
        reason: event.reason.unwrap_or_default(),
        note: event.note.unwrap_or_default(),
    };
    let mut events: Vec<_> = listed.into_iter().flatten().map(happening).collect();
    events.sort_by_key(|event| event.time);
    events.split_off(events.len().saturating_sub(LATEST_EVENTS))
}

fn ago(time: Option<Timestamp>) -> String {
    match time.map(|time| Timestamp::now().duration_since(time).as_secs().max(0)) {
        None => "at an unknown time".into(),
        Some(seconds @ ..120) => format!("{seconds}s ago"),
        Some(seconds @ ..7200) => format!("{}m ago", seconds / 60),
        Some(seconds) => format!("{}h ago", seconds / 3600),
    }
}

fn draw(report: &Output, page: &mut Page) {
    let cloud = &report.cloud;
    let standing = format!(
        "{}, {}",
        if report.initialized { "initialized" } else { "not initialized" },
        if report.ready { "Ready" } else { "not Ready" }
    );
    let leaders =
        report.leaders.iter().map(|it| format!("{} (Lease {}, renewed {})", it.holder, it.lease, ago(it.renewed)));
    for (label, value) in [
        ("Node:", Some(format!("{} ({standing})", report.node))),
        ("Addresses:", Some(listed(&report.current_addresses))),
        ("Instance:", cloud.instance.as_ref().zip(cloud.matched_by).map(|(id, how)| format!("{id}, matched by {how}"))),
        ("Cloud:", cloud.note.clone()),
        ("Override:", cloud.instance.as_ref().map(|_| listed(&cloud.r#override))),
        ("Pool:", cloud.pool.clone()),
        (
            "Condition:",
            report.condition.as_ref().map(|it| format!("{}, set {}: {}", it.reason, ago(it.since), it.message)),
        ),
        ("Leader:", Some(listed(leaders))),
    ] {
        value.inspect(|value| page.row(Tone::Plain, [label, value]));
    }
    if !cloud.addresses.is_empty() {
        page.row(Tone::Plain, [""]);
        page.row(Tone::Heading, ["TYPE", "ADDRESS", "INTERFACE", "OUTCOME", "WHY"]);
    }
    for row in &cloud.addresses {
        page.row(
            if row.outcome == "shown" { Tone::Plain } else { Tone::Faint },
            [row.r#type.as_str(), &row.address, &row.interface, row.outcome, &row.why],
        );
    }
    if let Some(problem) = &cloud.problem {
        page.paragraph(Tone::Bad, &format!("{}: {}", problem.reason, problem.message));
        page.row(Tone::Plain, [&format!("Fix: {}", problem.fix)]);
    }
    if !cloud.changes.is_empty() {
        page.paragraph(Tone::Heading, "Would change:");
        cloud.changes.iter().for_each(|change| page.row(Tone::Caution, ["", change]));
    } else if cloud.state == Some(State::Synced) {
        page.paragraph(Tone::Good, "The Node matches its instance.");
    }
    if !report.events.is_empty() {
        page.paragraph(Tone::Heading, "Events:");
    }
    for event in &report.events {
        page.row(
            if event.r#type == "Warning" { Tone::Caution } else { Tone::Plain },
            ["", &ago(event.time), &event.reason, &event.note],
        );
    }
}
