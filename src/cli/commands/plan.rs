//! `nodeaddr plan`: what the controller would change.

use std::{collections::BTreeMap, process::ExitCode};

use nodeaddr_core::Lookup;
use serde::Serialize;

use super::{
    survey::{self, Advice, Surveyed},
    terminal::{self, Page, Tone},
};
use crate::{
    cli::invocation::Report,
    decide::{
        assess::State,
        moves::PrimaryMove,
        node::NodeAddress,
        problem::Problem,
        words::{counted, listed},
    },
};

#[derive(Serialize)]
struct Output {
    /// Nodes with nothing to say are left out.
    nodes: Vec<Entry>,
    summary: Summary,
    errors: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    name: String,
    state: State,
    changes: Vec<String>,
    delete: bool,
    deletion_withheld: Option<&'static str>,
    initialize: bool,
    #[serde(rename = "primaryIP")]
    primary_ip: Option<PrimaryMove>,
    current_addresses: Vec<NodeAddress>,
    /// `None` if they stay as they are.
    addresses: Option<Vec<NodeAddress>>,
    #[serde(rename = "providerID")]
    provider_id: Option<String>,
    labels: BTreeMap<String, String>,
    problem: Option<Advice>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Summary {
    nodes: usize,
    changed: usize,
    #[serde(rename = "primaryIPMoves")]
    primary_ip_moves: usize,
    moves_held: usize,
    deletions: usize,
    initialized: usize,
    stuck: usize,
    unknown: usize,
    ignored: usize,
    /// Nodes that would get the account annotation, which does not count as a change.
    accounts_recorded: usize,
}

fn entry(surveyed: &Surveyed) -> Entry {
    let Surveyed { node, lookup, assessment, .. } = surveyed;
    let (patch, deletion) = (&assessment.patch, assessment.deletion);
    // The controller does not write a miss to a running Node, but here it is worth a line.
    let miss = match lookup {
        Some(Lookup::Unknown(error)) if error.is_miss() => Some(Problem::from(error)),
        _ => None,
    };
    Entry {
        name: node.name.clone(),
        state: assessment.state,
        changes: surveyed.changes(),
        delete: matches!(deletion, Some(Ok(_))),
        deletion_withheld: deletion.and_then(Result::err).map(|why| why.describe()),
        initialize: patch.initialize,
        primary_ip: assessment.primary_move,
        current_addresses: node.addresses.clone(),
        addresses: patch.addresses.clone(),
        provider_id: patch.provider_id.clone(),
        labels: patch.labels.iter().cloned().collect(),
        problem: assessment
            .problem
            .as_ref()
            .or(miss.as_ref())
            .filter(|_| surveyed.cloud_error().is_none() && !surveyed.static_ip.is_being_assigned())
            .map(Advice::from),
    }
}

pub async fn run(Report { output, options }: Report) -> anyhow::Result<ExitCode> {
    let options = options.to_options();
    let settings = survey::settings(&options)?;
    let api = survey::connect(&options).await?;
    let nodes = survey::list_nodes(&api).await?;
    let survey = survey::survey(&api, &options, &settings, nodes, |_| true).await;

    let mut nodes: Vec<_> = survey.nodes.iter().map(entry).collect();
    let count = |test: fn(&Entry) -> bool| nodes.iter().filter(|entry| test(entry)).count();
    let unread: Vec<_> = survey.nodes.iter().filter_map(|it| Some((&it.node.name, it.cloud_error()?))).collect();
    let summary = Summary {
        nodes: nodes.len(),
        changed: count(|it| !it.changes.is_empty()),
        primary_ip_moves: count(|it| it.primary_ip.is_some()),
        moves_held: count(|it| it.primary_ip.is_some_and(|moved| moved.held)),
        deletions: count(|it| it.delete),
        initialized: count(|it| it.initialize),
        stuck: count(|it| it.problem.is_some() && it.state != State::Ignored),
        unknown: unread.len(),
        ignored: count(|it| matches!(it.state, State::Ignored | State::Paused)),
        accounts_recorded: survey.nodes.iter().filter(|it| it.assessment.patch.account.is_some()).count(),
    };
    nodes.retain(|it| {
        !it.changes.is_empty()
            || it.problem.is_some()
            || it.deletion_withheld.is_some()
            || matches!(it.state, State::Unknown | State::Gone)
    });
    nodes.sort_by_key(|it| (it.primary_ip.is_none(), !it.delete, it.changes.is_empty()));
    let mut errors: Vec<_> = unread
        .first()
        .map(|(name, error)| {
            format!("{} could not be read, such as that of {name}: {error}", counted(unread.len(), "instance"))
        })
        .into_iter()
        .collect();
    errors.extend(survey.pools.and_then(Result::err).map(|error| format!("the pools could not be read: {error}")));

    let code = if !errors.is_empty() {
        1
    } else if summary.changed > 0 {
        2
    } else {
        0
    };
    terminal::show(output, &Output { nodes, summary, errors }, draw)?;
    Ok(code.into())
}

fn draw(Output { nodes, summary, errors }: &Output, page: &mut Page) {
    for node in nodes {
        let tone = if node.delete {
            Tone::Bad
        } else if node.primary_ip.is_some() {
            Tone::Caution
        } else {
            Tone::Plain
        };
        let changes = node.changes.iter().map(|change| (tone, change.clone()));
        let was = node
            .addresses
            .as_ref()
            .filter(|_| !node.initialize)
            .map(|_| (Tone::Faint, format!("(addresses now: {})", listed(&node.current_addresses))));
        let withheld =
            node.deletion_withheld.map(|why| (Tone::Caution, format!("its instance is gone, but it stays: {why}")));
        let problem = node.problem.as_ref().map(|it| (Tone::Caution, format!("{}: {}", it.reason, it.message)));
        let mut lines: Vec<_> = changes.chain(was).chain(withheld).chain(problem).collect();
        if lines.is_empty() && node.state == State::Gone {
            lines.push((Tone::Caution, "its instance is gone, but it stays".into()));
        }
        for (index, (tone, line)) in lines.iter().enumerate() {
            page.row(*tone, [if index == 0 { &node.name } else { "" }, line]);
        }
    }
    let Summary { nodes, changed, primary_ip_moves, deletions, initialized, stuck, ignored, .. } = summary;
    let nodes = counted(*nodes, "Node");
    let tally = format!(
        "{changed} of {nodes} would change: {primary_ip_moves} with a new primary IP, {deletions} deleted, {initialized} initialized."
    );
    page.paragraph(Tone::Heading, &if *changed == 0 { format!("No changes to {nodes}.") } else { tally });
    for (count, remark) in [
        (summary.moves_held, "moves would be held until --allow-primary-ip-moves is set."),
        (*stuck, "have a problem; `nodeaddr explain NODE` gives the fix."),
        (*ignored, "are out of scope or paused, and left alone."),
        (summary.accounts_recorded, "would get the annotation nodeaddr.io/account, once."),
    ] {
        if count > 0 {
            page.row(Tone::Plain, [&format!("{count} {remark}")]);
        }
    }
    errors.iter().for_each(|error| page.row(Tone::Bad, [&format!("error: {error}")]));
}
