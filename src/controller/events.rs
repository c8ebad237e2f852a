//! Events about Nodes, each also a log line.
//!
//! kube's recorder folds repeats into a series that keeps the first note, which would hide the values
//! of a second change. These are emitted only on changes, so each is an object of its own.

use std::collections::VecDeque;

use futures::{FutureExt, StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use jiff::Timestamp;
use k8s_openapi::{
    api::{core::v1::ObjectReference, events::v1::Event},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::{api::ObjectMeta, core::Request};
use nodeaddr_core::plain_text;
use tracing::{info, warn};

use super::{Context, write::Writer};
use crate::{
    kubernetes::{Error, call},
    node::{FIELD_MANAGER, Node, Uid},
};

/// With the API server away, older Events make room. The log has them all.
const MAX_QUEUED: usize = 5000;
const CONCURRENCY: usize = 2;
const MAX_NOTE_BYTES: usize = 1024;
const EVENTS_URL: &str = "/apis/events.k8s.io/v1/namespaces/default/events";

struct Queued {
    node: String,
    uid: Uid,
    kind: &'static str,
    reason: String,
    note: String,
    time: Timestamp,
}

pub struct Events<'a> {
    context: &'a Context,
    writer: &'a Writer<'a>,
    prompt: VecDeque<Queued>,
    /// Sent only while no Node is being written, so that they do not slow a scale-up.
    leisurely: VecDeque<Queued>,
    sending: FuturesUnordered<LocalBoxFuture<'a, Result<(), Error>>>,
    failing: bool,
}

impl<'a> Events<'a> {
    pub fn new(context: &'a Context, writer: &'a Writer<'a>) -> Self {
        Self {
            context,
            writer,
            prompt: VecDeque::new(),
            leisurely: VecDeque::new(),
            sending: FuturesUnordered::new(),
            failing: false,
        }
    }

    pub fn warning(&mut self, node: &Node, reason: &str, note: String) {
        self.add(true, node, "Warning", reason, &note);
    }

    pub fn normal(&mut self, node: &Node, reason: &str, note: String) {
        self.add(true, node, "Normal", reason, &note);
    }

    pub fn when_idle(&mut self, node: &Node, reason: &str, note: String) {
        self.add(false, node, "Normal", reason, &note);
    }

    fn add(&mut self, prompt: bool, node: &Node, kind: &'static str, reason: &str, note: &str) {
        let mut note = plain_text(note, MAX_NOTE_BYTES);
        note.truncate(note.floor_char_boundary(MAX_NOTE_BYTES));
        if kind == "Warning" {
            warn!(node = node.name, reason, "{note}")
        } else {
            info!(node = node.name, reason, "{note}")
        }
        if self.context.options.dry_run {
            return;
        }
        let queue = if prompt { &mut self.prompt } else { &mut self.leisurely };
        if queue.len() == MAX_QUEUED {
            queue.pop_front();
        }
        queue.push_back(Queued {
            node: node.name.clone(),
            uid: node.uid.clone(),
            kind,
            reason: reason.into(),
            note,
            time: Timestamp::now(),
        });
    }

    /// Returns when one Event has been sent, and never if there is none. Cancel-safe.
    pub async fn send_some(&mut self, idle: bool) {
        while self.sending.len() < CONCURRENCY
            && let Some(queued) = self.prompt.pop_front().or_else(|| self.leisurely.pop_front_if(|_| idle))
        {
            self.sending.push(send(self.context, self.writer, queued).boxed_local());
        }
        let Some(result) = self.sending.next().await else { return std::future::pending().await };
        if let (Err(error), false) = (&result, self.failing) {
            warn!(%error, "cannot send an Event");
        }
        self.failing = result.is_err();
    }
}

async fn send(context: &Context, writer: &Writer<'_>, queued: Queued) -> Result<(), Error> {
    let stem = queued.node[..queued.node.floor_char_boundary(200)].trim_end_matches(['.', '-']);
    let event = Event {
        metadata: ObjectMeta { name: Some(format!("{stem}.{:016x}", fastrand::u64(..))), ..ObjectMeta::default() },
        regarding: Some(ObjectReference {
            api_version: Some("v1".into()),
            kind: Some("Node".into()),
            name: Some(queued.node),
            uid: Some(queued.uid.to_string()),
            ..ObjectReference::default()
        }),
        event_time: Some(MicroTime(queued.time)),
        type_: Some(queued.kind.into()),
        action: Some("SyncNode".into()),
        reason: Some(queued.reason),
        note: Some(queued.note),
        reporting_controller: Some(FIELD_MANAGER.into()),
        reporting_instance: Some(plain_text(context.own_node.as_deref().unwrap_or(FIELD_MANAGER), 120)),
        ..Event::default()
    };
    let body = serde_json::to_vec(&event).map_err(kube::Error::SerdeError)?;
    let request = Request::new(EVENTS_URL).create(&Default::default(), body).map_err(kube::Error::BuildRequest)?;
    writer.wait_for_turn().await;
    // The reply is the Event again, and not worth parsing.
    call(context.client.request_text(request)).await.map(drop)
}
