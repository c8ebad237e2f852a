//! `nodeaddr explain NODE`: how a Node's addresses come about, or why it is stuck.

mod explanation;
mod page;

use std::{collections::BTreeSet, process::ExitCode};

use anyhow::ensure;
use serde::Serialize;

use self::explanation::{Cloud, Explanation};
use super::{
    look::{self, Look},
    pool_table,
    release_report::{self, ReleaseReport},
    survey::{Survey, Surveyed},
    terminal::{self, Tone},
};
use crate::{
    cli::invocation::Report,
    cluster::{leadership::Leader, node_facts},
    decide::{certificates::Standing, node::Node, tie::Tie},
};

/// Other Nodes that are looked up too, to see whether the credentials find anything at all.
const WITNESSES: usize = 3;
const LATEST_EVENTS: usize = 10;

/// As kubectl prints several objects.
#[derive(Serialize)]
struct List {
    items: Vec<Explanation>,
}

pub async fn run(report: &Report) -> anyhow::Result<ExitCode> {
    let look = Look::at(look::find_subject(report).await?, report).await?;
    let mut shown: Vec<_> = look.nodes.iter().filter(|node| look::is_shown(report, node)).collect();
    ensure!(!shown.is_empty(), "the selector matches no Node");
    shown.sort_by_key(|node| (report.nodes.iter().position(|name| *name == node.name), &node.name));
    let (survey, leaders) =
        tokio::join!(survey(&look, &shown), release_report::leaders(&look.subject, &look.api.client));
    let pool_addresses = survey.as_ref().map(pool_table::addresses).unwrap_or_default();
    if let Some(error) = survey.as_ref().and_then(|survey| survey.requests_error.as_ref()) {
        terminal::aside(&format!("the certificate requests cannot be read: {error}"));
    }

    for mistake in look.subject.settings.broken.iter().flat_map(|(_, mistakes)| mistakes) {
        terminal::aside(&mistake.to_string());
    }

    let mut items = Vec::new();
    for node in shown {
        let cloud = match survey.iter().flat_map(|survey| &survey.nodes).find(|it| it.node.uid == node.uid) {
            Some(surveyed) => Cloud::of(surveyed, &look.subject, &pool_addresses),
            None => Cloud::unasked(node, &look.subject),
        };
        items.push(explain(node, cloud, &look, leaders.clone()).await);
    }
    if let ([only], [_], None) = (&items[..], &report.nodes[..], &report.selector) {
        terminal::show(report.output, only, page::draw)?;
    } else {
        terminal::show(report.output, &List { items }, |list, page| {
            for (index, item) in list.items.iter().enumerate() {
                if index > 0 {
                    page.paragraph(Tone::Faint, "---");
                }
                page::draw(item, page);
            }
        })?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Reads no more instances than the answer depends on.
async fn survey(look: &Look, shown: &[&Node]) -> Option<Survey> {
    if look.subject.lack.is_some() {
        return None;
    }
    let shown_uids: BTreeSet<_> = shown.iter().map(|node| &node.uid).collect();
    let mut few = shown_uids.clone();
    if shown.iter().any(|node| !node.ready) {
        let healthy = look.nodes.iter().filter(|other| other.ready && other.provider_id.is_some());
        few.extend(healthy.take(WITNESSES).map(|node| &node.uid));
    }
    let first = look.survey(|node| few.contains(&node.uid)).await;
    let needs_all = first.nodes.iter().any(|it| shown_uids.contains(&it.node.uid) && depends_on_others(it, look));
    Some(if needs_all && few.len() < look.nodes.len() { look.survey(|_| true).await } else { first })
}

fn depends_on_others(surveyed: &Surveyed, look: &Look) -> bool {
    let is_counted = surveyed.assessment.holds_move() && look.subject.options.moves.limit > 0;
    let is_withheld = matches!(surveyed.assessment.deletion, Some(Err(_)));
    let has_open_request = surveyed.requests.iter().any(|(request, _)| matches!(request.standing, Standing::Open(_)));
    // A Node that has the instance's name may have no providerID yet.
    let has_unbound = look.nodes.iter().any(|node| node.provider_id.is_none() && !node.is_initialized());
    let may_yield = has_unbound && matches!(surveyed.tie, Some((Tie::Claimed, _)));
    is_counted || may_yield || surveyed.pool.is_some() || is_withheld || has_open_request
}

async fn explain(node: &Node, cloud: Cloud, look: &Look, leaders: Vec<Leader>) -> Explanation {
    let client = &look.api.client;
    let events = node_facts::events(client, node).await;
    let events = events.inspect_err(|error| terminal::aside(&format!("the Node's Events cannot be read: {error}")));
    let mut events = events.unwrap_or_default();
    let finalizers = if node.deleting { node_facts::finalizers(client, &node.name).await.ok() } else { None };
    Explanation {
        node: node.name.clone(),
        initialized: node.is_initialized(),
        ready: node.ready,
        deleting: node.deleting,
        finalizers: finalizers.unwrap_or_default(),
        fenced_at: node.fence_time().filter(|_| node.is_fenced()).map(Into::into),
        provider_id: node.provider_id.clone(),
        current_addresses: node.addresses.clone(),
        condition: node.condition.as_deref().cloned(),
        last_move: node.last_move.as_deref().cloned(),
        release: ReleaseReport::of(&look.subject),
        leaders,
        events: events.split_off(events.len().saturating_sub(LATEST_EVENTS)),
        notes: look.subject.notes.clone(),
        cloud,
    }
}
