//! One run of the controllers. They share a thread and take turns, so none needs a lock or waits for the cloud.

use std::time::Duration;

use futures::StreamExt;
use nodeaddr_core::Calls;
use tokio::time::{MissedTickBehavior, interval};
use tracing::{debug, info, warn};

use super::{lifecycle::LifecycleController, nodes::NodeController, replica::Replica, static_ips::StaticIpController};
use crate::{
    cluster::{
        api::WatchEvent,
        events::Events,
        write_queue::{Progress, WriteQueue},
        writer::Writer,
    },
    config::Settings,
    decide::node::Uid,
    inventory::{Change, Inventory},
    sync::SyncManager,
};

const TICK: Duration = Duration::from_secs(1);

struct Controllers<'a> {
    replica: &'a Replica,
    inventory: Inventory<'a>,
    writes: WriteQueue<'a>,
    events: Events<'a>,
    nodes: NodeController<'a>,
    lifecycle: LifecycleController<'a>,
    static_ips: StaticIpController<'a>,
}

/// Returns only to let a replica on another Node take over.
pub async fn run(replica: &Replica, settings: &Settings) {
    let writer = replica.writer();
    let mut it = Controllers::new(replica, settings, &*writer);
    let mut watch = replica.api.watch_nodes();
    let mut ticks = interval(TICK.min(settings.policy.periods.monitor));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    while !it.static_ips.wants_hand_over() {
        let listed = it.inventory.is_listed();
        let idle = it.writes.is_idle();
        // In a fixed order, so that a simulation can be replayed.
        tokio::select! {
            biased;
            _ = ticks.tick() => it.on_tick(),
            progress = it.writes.next() => it.on_write_progress(progress),
            read = it.inventory.next_answer(), if listed => it.lifecycle.on_read(&read, &it.inventory),
            progress = it.static_ips.next(), if listed => {
                let changed = it.static_ips.on_progress(progress, &mut it.inventory, &mut it.events);
                it.enqueue(changed);
            }
            () = it.events.send_next(idle) => {}
            Some(event) = watch.next() => it.on_watch_event(event),
        }
        it.spread_changes();
        it.reconcile();
    }
}

fn observed_calls(replica: &Replica, settings: &Settings) -> Calls {
    let metrics = replica.metrics.clone();
    let observer = move |operation: &'static str, outcome: &'static str, duration: Duration| {
        debug!(operation, outcome, ?duration, "cloud call");
        metrics.observe_call(operation, outcome, duration);
    };
    settings.calls(&replica.options, Box::new(observer))
}

impl<'a> Controllers<'a> {
    fn new(replica: &'a Replica, settings: &'a Settings, writer: &'a dyn Writer) -> Self {
        let Settings { policy, cloud, .. } = settings;
        let calls = observed_calls(replica, settings);
        let sync =
            SyncManager::new(cloud.resolver.clone(), calls.clone(), policy.periods, replica.lookup_runtime.clone());
        Self {
            replica,
            inventory: Inventory::new(policy, sync),
            writes: WriteQueue::new(writer, replica.options.writes.concurrency),
            events: Events::new(writer, replica.clock),
            nodes: NodeController::new(replica, writer),
            lifecycle: LifecycleController::new(replica),
            static_ips: StaticIpController::new(replica, settings, writer, calls.urgent()),
        }
    }

    fn on_watch_event(&mut self, event: WatchEvent) {
        match event {
            WatchEvent::Listing => self.inventory.begin_listing(),
            WatchEvent::Applied(node) => self.inventory.apply(*node),
            WatchEvent::Deleted(uid) => self.inventory.remove(&uid),
            WatchEvent::Listed => {
                self.inventory.end_listing();
                let nodes = self.inventory.entries().len();
                info!(nodes, "listed the Nodes");
                if let (0, Some(name)) = (nodes, &self.replica.options.selection.name) {
                    warn!(node = name, "the Node of --node-name does not exist yet; waiting for it");
                }
                self.replica.health.set_ready(true);
            }
            WatchEvent::Failed(error) => {
                warn!(%error, "cannot watch the Nodes; retrying");
                self.replica.metrics.watch_errors.inc();
                self.replica.health.set_ready(self.inventory.is_listed());
            }
        }
    }

    /// Tells each controller what has changed in the inventory.
    fn spread_changes(&mut self) {
        for change in self.inventory.take_changes() {
            if let Change::Removed(uid) = &change {
                self.writes.forget(uid);
            }
            self.lifecycle.on_change(&change, &self.inventory);
            self.static_ips.on_change(&change, &self.inventory);
            self.nodes.on_change(&change, &self.inventory, &self.writes, &mut self.events);
        }
    }

    fn reconcile(&mut self) {
        while self.inventory.is_listed()
            && let Some(uid) = self.nodes.next_due(&self.writes)
        {
            let Some(entry) = self.inventory.get(&uid) else { continue };
            let static_ip = self.static_ips.status(entry);
            let withheld = self.lifecycle.withheld(&uid);
            self.nodes.reconcile(&uid, static_ip, withheld, &mut self.inventory, &mut self.writes, &mut self.events);
        }
    }

    fn on_write_progress(&mut self, progress: Progress) {
        match progress {
            Progress::Finished(written) => {
                self.lifecycle.on_written(&written, &mut self.events);
                self.nodes.on_written(&written, &mut self.events);
                self.enqueue([written.write.node.uid]);
            }
            Progress::Due(uid) => self.enqueue([uid]),
            Progress::SlotFreed => {}
        }
    }

    fn on_tick(&mut self) {
        self.replica.health.beat(TICK);
        if !self.inventory.is_listed() {
            return;
        }
        let judged = self.lifecycle.judge(&mut self.inventory, &mut self.writes, &mut self.events);
        self.enqueue(judged);
        self.nodes.on_tick(&self.inventory, &self.writes);
    }

    fn enqueue(&mut self, uids: impl IntoIterator<Item = Uid>) {
        for uid in uids {
            self.nodes.enqueue(&uid, &self.inventory, &self.writes);
        }
    }
}
