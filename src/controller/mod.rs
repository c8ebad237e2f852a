//! The controller: one loop that owns all state, so it needs no lock and never waits for the cloud.

mod contest;
mod deleting;
mod events;
mod observing;
mod pooling;
mod reconciling;
mod reporting;
mod write;

use std::{
    cell::RefCell,
    collections::{HashMap, VecDeque},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use kube::{
    Api, Client,
    runtime::{WatchStreamExt, watcher},
};
use tokio::{
    runtime::Handle,
    time::{Instant, MissedTickBehavior, interval},
};
use tracing::debug;

use crate::{
    cli::Options,
    kubernetes,
    leader::Standbys,
    lifecycle::{RecentDeletions, Verdict},
    node::{Node, NodeAddress, Uid, Watched},
    plan::{
        State,
        moves::{Census, FirstPlan},
    },
    pools,
    settings::Settings,
    sync::{Periods, SyncManager},
    telemetry::{health::Health, metrics::Metrics},
};

const TICK: Duration = Duration::from_secs(1);

/// What outlives one run of the controller.
pub struct Context {
    pub options: Options,
    pub client: Client,
    pub lookup_runtime: Handle,
    pub metrics: Arc<Metrics>,
    pub health: Arc<Health>,
    pub own_node: Option<String>,
    pub standbys: Option<Standbys>,
    pub deletions: RefCell<RecentDeletions>,
    pub handed_over: RefCell<Option<Instant>>,
}

/// The controller stops so that a replica on another node can take over.
pub struct HandOver;

/// Whether a Node can be written.
enum Turn {
    Free,
    Writing,
    /// These resourceVersions are known to be past, so a plan waits for the watch to bring a newer one.
    Behind {
        versions: Vec<String>,
        until: Instant,
    },
    BackingOff {
        until: Instant,
    },
}

/// A Node, and what the controller has done about it.
struct Tracked {
    node: Node,
    /// The list that last showed it. One that a relist leaves out is gone.
    listing: u32,
    queued: bool,
    turn: Turn,
    write_failures: u8,
    /// Addresses that were written and that the watch has not shown yet.
    written: Option<Vec<NodeAddress>>,
    /// The instance that it names, or is about to.
    claim: Option<String>,
    incarnation: Option<u64>,
    state: State,
    first_plan: FirstPlan,
    move_reported: bool,
    verdict: Verdict,
    /// In a dry run: what would change, as last logged.
    differences: reporting::Differences,
}

impl Tracked {
    /// Whether only a change of the Node, its instance or its pool can give it more work.
    fn is_settled(&self) -> bool {
        let done = self.state == State::Ignored || self.state == State::Synced && self.node.is_initialized();
        done && !self.queued && matches!(self.turn, Turn::Free)
    }
}

struct Controller<'a> {
    context: &'a Context,
    settings: &'a Settings,
    writer: &'a write::Writer<'a>,
    nodes: HashMap<Uid, Box<Tracked>>,
    listing: u32,
    /// Whether the first list is complete. Nothing is looked up or written before.
    listed: bool,
    /// The last tick found every Node settled and nothing has happened since, so the next has nothing to look at.
    at_rest: bool,
    /// As of the last tick that looked.
    oldest_answer: Option<Instant>,
    /// Nodes to plan: new ones, then the others.
    queues: [VecDeque<Uid>; 2],
    sync: SyncManager,
    writes: FuturesUnordered<LocalBoxFuture<'a, write::Written>>,
    events: events::Events<'a>,
    /// `None` until the Nodes are first counted.
    census: Option<Census>,
    contest: contest::Contest,
    pools: Option<pools::Manager<'a>>,
    last_cloud_warning: Option<Instant>,
}

pub async fn run(context: &Context, settings: &Settings) -> HandOver {
    let (options, metrics) = (&context.options, context.metrics.clone());
    let calls = settings.calls(
        options,
        Box::new(move |operation, outcome, duration| {
            debug!(operation, outcome, ?duration, "cloud call");
            metrics.observe_call(operation, outcome, duration);
        }),
    );
    let periods = Periods { refresh: options.node_status_update_frequency, monitor: options.node_monitor_period };
    let writer = write::Writer::new(context);
    let mut controller = Controller {
        context,
        settings,
        writer: &writer,
        nodes: HashMap::new(),
        listing: 0,
        listed: false,
        at_rest: false,
        oldest_answer: None,
        queues: Default::default(),
        sync: SyncManager::new(settings.cloud.resolver.clone(), calls.clone(), periods, context.lookup_runtime.clone()),
        writes: FuturesUnordered::new(),
        events: events::Events::new(context, &writer),
        census: None,
        contest: contest::Contest::default(),
        pools: pooling::manager(context, settings, calls, periods),
        last_cloud_warning: None,
    };
    let mut watch =
        pin!(watcher(Api::<Watched>::all(context.client.clone()), kubernetes::selection(options)).default_backoff());
    let mut ticks = interval(TICK.min(periods.monitor));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let (listed, idle) = (controller.listed, controller.writes.is_empty());
        tokio::select! {
            Some(event) = watch.next() => controller.observe(event),
            (uid, replaced) = controller.sync.next(), if listed => controller.answered(&uid, replaced),
            Some(written) = controller.writes.next() => controller.finish_write(written),
            () = controller.events.send_some(idle) => {}
            Some(news) = pooling::next(&mut controller.pools), if listed => {
                if let Some(hand_over) = controller.take_pool_news(news) {
                    return hand_over;
                }
            }
            _ = ticks.tick() => controller.tick(),
        }
        controller.reconcile_queued();
    }
}

impl Controller<'_> {
    fn tick(&mut self) {
        self.context.health.beat(TICK);
        if self.listed && !self.at_rest {
            self.requeue_waiting();
            self.delete_gone_nodes();
            self.update_gauges();
            self.oldest_answer = self.sync.oldest_answer();
            self.at_rest = self.nodes.values().all(|tracked| tracked.is_settled());
        }
        self.context.metrics.stalest_instance.set(self.oldest_answer.map_or(0.0, |at| at.elapsed().as_secs_f64()));
    }

    fn enqueue(&mut self, uid: &Uid) {
        self.at_rest = false;
        if let Some(tracked) = self.nodes.get_mut(uid).filter(|tracked| !tracked.queued) {
            tracked.queued = true;
            self.queues[usize::from(tracked.node.is_initialized())].push_back(uid.clone());
        }
    }
}
