//! Every state of a lab's Nodes. Polling would miss a wrong state that is soon repaired.

use std::sync::Arc;

use futures::StreamExt;
use kube::ResourceExt;
use kube::runtime::watcher::{self, Event};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use crate::support::*;

pub struct History {
    states: Arc<Mutex<Vec<Node>>>,
    _watch: AbortOnDropHandle<()>,
}

/// Calls `observe` for each state of each Node from now on.
pub async fn watch(lab: &Lab, mut observe: impl FnMut(Node) + Send + 'static) -> Result<AbortOnDropHandle<()>> {
    let config = watcher::Config { label_selector: lab.nodes.selector(), ..watcher::Config::default() };
    let mut events = watcher::watcher(lab.nodes.api.clone(), config).boxed();
    let listed = Arc::new(tokio::sync::Notify::new());
    let announce = listed.clone();
    let task = tokio::spawn(async move {
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Apply(node) | Event::InitApply(node)) => observe(node),
                Ok(Event::InitDone) => announce.notify_one(),
                Ok(Event::Init | Event::Delete(_)) => {}
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    });
    tokio::time::timeout(nodeaddr_lab::wait::PATIENCE, listed.notified()).await?;
    Ok(AbortOnDropHandle::new(task))
}

impl History {
    pub async fn record(lab: &Lab) -> Result<Self> {
        let states = Arc::new(Mutex::new(Vec::new()));
        let sink = states.clone();
        Ok(Self { states, _watch: watch(lab, move |node| sink.lock().push(node)).await? })
    }

    /// The states of one Node, up to and including its present one.
    pub async fn of(&self, lab: &Lab, name: &str) -> Result<Vec<Node>> {
        let present = lab.nodes.get(name).await?.resource_version();
        lab.until("the watch to catch up", async || {
            let states: Vec<_> = self.states.lock().iter().filter(|node| node.name_any() == name).cloned().collect();
            ensure!(states.iter().any(|node| node.resource_version() == present), "it is behind");
            Ok(states)
        })
        .await
    }

    /// The successive values of one aspect of a Node.
    pub async fn changes<T: PartialEq>(&self, lab: &Lab, name: &str, aspect: impl Fn(&Node) -> T) -> Result<Vec<T>> {
        let mut values: Vec<_> = self.of(lab, name).await?.iter().map(aspect).collect();
        values.dedup();
        Ok(values)
    }
}
