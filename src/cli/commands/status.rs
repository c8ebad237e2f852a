//! `nodeaddr status`: the release, its Nodes and its pools on one screen.

use std::{collections::BTreeMap, net::IpAddr, process::ExitCode};

use serde::Serialize;

use super::{
    diagnosis,
    look::{self, Look},
    move_table::{self, MoveGroup},
    pool_table::{self, PoolAddress},
    release_report::{self, ReleaseReport},
    scope_table::{self, ScopeRow},
    survey::Surveyed,
    terminal::{self, Page, Tone},
};
use crate::{
    cli::{
        invocation::{Output as Format, Report},
        release::Subject,
    },
    cluster::leadership::Leader,
    decide::{
        assess::State,
        node::primary_ip,
        problem::Reason,
        words::{counted, listed},
    },
};

/// Up to this many Nodes are listed without `-o wide`.
const SMALL_CLUSTER: usize = 20;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Output {
    release: Option<ReleaseReport>,
    leaders: Vec<Leader>,
    /// The number of Nodes in each.
    states: BTreeMap<&'static str, usize>,
    scopes: Vec<ScopeRow>,
    attention: Vec<Attention>,
    moves: Vec<MoveGroup>,
    /// `--allow-primary-ip-moves` is set.
    moves_allowed: bool,
    pool_addresses: Vec<PoolAddress>,
    nodes: Vec<NodeRow>,
    notes: Vec<String>,
    errors: Vec<String>,
}

#[derive(Serialize)]
struct Attention {
    node: String,
    reason: Option<Reason>,
    message: String,
    fix: Option<&'static str>,
    /// The table of moves says it.
    #[serde(skip)]
    is_hold: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct NodeRow {
    name: String,
    state: State,
    scope: Option<String>,
    instance: Option<String>,
    instance_state: Option<String>,
    #[serde(rename = "primaryIP")]
    primary_ip: Option<IpAddr>,
}

pub async fn run(report: &Report) -> anyhow::Result<ExitCode> {
    let look = Look::at(look::find_subject(report).await?, report).await?;
    let subject = &look.subject;
    let (survey, leaders) = tokio::join!(look.survey(|_| true), release_report::leaders(subject, &look.api.client));
    let shown: Vec<_> = survey.nodes.iter().filter(|it| look::is_shown(report, &it.node)).collect();
    let mut states = BTreeMap::new();
    for surveyed in &shown {
        *states.entry(surveyed.assessment.state.into()).or_default() += 1;
    }
    let scopes = scope_table::rows(&survey, subject);
    let mut errors = pool_table::errors(&survey);
    errors
        .extend(survey.requests_error.iter().map(|error| format!("the certificate requests cannot be read: {error}")));
    let output = Output {
        release: ReleaseReport::of(subject),
        leaders,
        states,
        attention: shown.iter().flat_map(|it| attention(it, subject, &scopes)).collect(),
        moves: move_table::groups(&shown),
        moves_allowed: subject.options.moves.allow_all,
        scopes,
        pool_addresses: pool_table::addresses(&survey),
        nodes: shown.into_iter().map(node_row).collect(),
        notes: subject.notes.iter().cloned().chain(subject.lack.as_ref().map(ToString::to_string)).collect(),
        errors,
    };
    terminal::show(report.output, &output, |output, page| draw(output, subject, report.output == Format::Wide, page))?;
    Ok(ExitCode::SUCCESS)
}

fn node_row(surveyed: &Surveyed) -> NodeRow {
    let instance = diagnosis::instance(surveyed);
    NodeRow {
        name: surveyed.node.name.clone(),
        state: surveyed.assessment.state,
        scope: surveyed.scope.as_ref().map(|scope| scope.name.to_string()),
        instance: instance.map(|instance| instance.id.clone()),
        instance_state: instance.map(|instance| instance.state.to_string()).filter(|state| !state.is_empty()),
        primary_ip: primary_ip(&surveyed.node.addresses),
    }
}

fn attention(surveyed: &Surveyed, subject: &Subject, scopes: &[ScopeRow]) -> Vec<Attention> {
    let Surveyed { node, assessment, .. } = surveyed;
    // A scope that is out has one line of its own, and not one for each of its Nodes.
    let is_outage =
        surveyed.cloud_error().is_some() && scopes.iter().any(|it| matches!(it.health, "down" | "unasked" | "invalid"));
    let problem = if is_outage { diagnosis::reported(node) } else { diagnosis::problem(surveyed, subject) };

    let mut remarks = Vec::new();
    if node.deleting {
        remarks.push("it is deleted already, and a finalizer holds it".into());
    }
    if node.is_fenced() {
        remarks.push("it is fenced with the out-of-service taint".into());
    }
    let is_unexplained = problem.is_none() && !is_outage && matches!(assessment.state, State::Gone | State::Unknown);
    if is_unexplained || diagnosis::is_not_running(surveyed) || node.paused {
        remarks.extend(diagnosis::cloud_note(surveyed, subject));
    }
    if is_outage && problem.is_none() && !node.is_initialized() {
        remarks.push("it is not initialized".into());
    }
    let changes = surveyed.changes();
    if !changes.is_empty() && !assessment.holds_move() {
        remarks.push(format!("would change: {}", changes.join("; ")));
    }
    remarks.extend(assessment.skipped_tags.iter().cloned());

    let name = || node.name.clone();
    let problem = problem.map(|it| Attention {
        node: name(),
        is_hold: it.reason == Reason::PrimaryIPMoveHeld && move_table::held_move(surveyed).is_some(),
        reason: Some(it.reason),
        message: it.message,
        fix: Some(it.fix),
    });
    let remark = |message| Attention { node: name(), reason: None, message, fix: None, is_hold: false };
    let remarks = remarks.into_iter().map(remark);
    problem.into_iter().chain(remarks).collect()
}

fn draw(output: &Output, subject: &Subject, is_wide: bool, page: &mut Page) {
    match &output.release {
        Some(release) => release.draw(page),
        None => page.row(Tone::Plain, ["Release:", "none that these flags describe"]),
    }
    release_report::draw_leaders(&output.leaders, output.release.as_ref(), page);
    match (&subject.lack, &output.scopes[..]) {
        (Some(lack), _) => page.row(Tone::Caution, ["Cloud:", &format!("not asked, as {lack}")]),
        (None, [ScopeRow { detail: Some(detail), .. }]) => page.row(Tone::Bad, ["Cloud:", detail]),
        _ => {}
    }
    page.row(Tone::Plain, ["Nodes:", &describe_states(output, subject)]);
    if output.moves_allowed {
        page.row(Tone::Caution, ["Moves:", "--allow-primary-ip-moves is set, so no move of a primary IP is held"]);
    }
    if output.scopes.len() > 1 {
        scope_table::draw(&output.scopes, page);
    }
    if (is_wide || output.nodes.len() <= SMALL_CLUSTER) && !output.nodes.is_empty() {
        draw_nodes(&output.nodes, output.scopes.len() > 1, page);
    }
    pool_table::draw(&output.pool_addresses, page);
    move_table::draw(&output.moves, is_wide, page);
    draw_attention(output, page);
    output.errors.iter().for_each(|error| page.paragraph(Tone::Bad, &format!("error: {error}")));
}

/// Without the cloud, the leader's count says more than a command's own.
fn describe_states(output: &Output, subject: &Subject) -> String {
    let view = output.leaders.iter().find(|leader| leader.live).and_then(|leader| leader.view.as_ref());
    match view.filter(|_| subject.lack.is_some() && subject.follows_release) {
        Some(view) => {
            let counts = view.nodes.iter().map(|(state, count)| format!("{count} {state}"));
            format!("{} (by the leader's count)", listed(counts))
        }
        None => listed(output.states.iter().map(|(state, count)| format!("{count} {state}"))),
    }
}

fn draw_nodes(nodes: &[NodeRow], has_scopes: bool, page: &mut Page) {
    page.gap();
    page.row(
        Tone::Heading,
        ["NODE", "STATE", "INSTANCE", "INSTANCE STATE", "PRIMARY IP", if has_scopes { "SCOPE" } else { "" }],
    );
    for node in nodes {
        let primary = node.primary_ip.map(|ip| ip.to_string());
        let [instance, instance_state, primary, scope] =
            [&node.instance, &node.instance_state, &primary, &node.scope].map(|cell| cell.as_deref().unwrap_or("-"));
        let scope = if has_scopes { scope } else { "" };
        page.row(Tone::Plain, [&node.name, node.state.into(), instance, instance_state, primary, scope]);
    }
}

fn draw_attention(output: &Output, page: &mut Page) {
    let others: Vec<_> = output.attention.iter().filter(|it| !it.is_hold).collect();
    let by_node: Vec<_> = others.chunk_by(|a, b| a.node == b.node).collect();
    if by_node.is_empty() {
        if output.moves.is_empty() && output.scopes.iter().all(|scope| matches!(scope.health, "ok" | "idle")) {
            page.paragraph(Tone::Good, "No Node needs attention.");
        }
        return;
    }
    let verb = if by_node.len() == 1 { "needs" } else { "need" };
    page.paragraph(Tone::Heading, &format!("{} {verb} attention:", counted(by_node.len(), "Node")));
    let mut fixes = BTreeMap::new();
    for lines in by_node {
        for (index, line) in lines.iter().enumerate() {
            let reason = line.reason.map(|reason| format!("{reason}: ")).unwrap_or_default();
            page.row(
                Tone::Caution,
                ["", if index == 0 { &line.node } else { "" }, &format!("{reason}{}", line.message)],
            );
            fixes.extend(line.reason.map(Reason::as_str).zip(line.fix));
        }
    }
    if !fixes.is_empty() {
        page.gap();
    }
    fixes.iter().for_each(|(reason, fix)| page.row(Tone::Plain, [&format!("Fix for {reason}: {fix}")]));
}
