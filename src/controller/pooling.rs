//! The controller's side of static IP pools.

use std::time::Duration;

use futures::future::OptionFuture;
use nodeaddr_core::{Calls, Lookup};
use tokio::time::Instant;

use super::{Context, Controller, HandOver};
use crate::{
    pools::{self, Manager, Member, News, Store},
    settings::Settings,
    sync::Periods,
};

/// Keeps two replicas from passing the Lease back and forth when neither can assign the other's address.
const HAND_OVER_PAUSE: Duration = Duration::from_secs(300);

pub fn manager<'a>(
    context: &'a Context,
    settings: &'a Settings,
    calls: Calls,
    periods: Periods,
) -> Option<Manager<'a>> {
    let cloud = settings.cloud.static_ips.as_deref().filter(|_| !settings.pools.is_empty())?;
    Some(Manager::new(pools::Surroundings {
        pools: &settings.pools,
        cloud,
        calls: calls.urgent(),
        store: Store::new(context.client.clone(), &context.options),
        standbys: context.standbys.as_ref(),
        own_node: context.own_node.as_deref(),
        hand_over_from: context.handed_over.borrow().map(|at| at + HAND_OVER_PAUSE),
        dry_run: context.options.dry_run,
        metrics: &context.metrics,
        periods,
    }))
}

pub async fn next(manager: &mut Option<Manager<'_>>) -> Option<News> {
    OptionFuture::from(manager.as_mut().map(Manager::next)).await
}

impl Controller<'_> {
    pub(super) fn take_pool_news(&mut self, news: News) -> Option<HandOver> {
        let members = self.nodes.values().map(|tracked| Member {
            node: &tracked.node,
            instance: self.sync.get(&tracked.node.uid).and_then(Lookup::instance).map(|it| &**it),
        });
        let effects = self.pools.as_mut()?.take(news, members.collect());
        for intent in effects.assigned {
            if let Some(tracked) = self.nodes.values().find(|tracked| tracked.node.name == intent.node) {
                self.events.normal(
                    &tracked.node,
                    "StaticIPAssigned",
                    format!("Attached {} from the pool {}", intent.ip, intent.pool),
                );
            }
        }
        effects.read_again.iter().for_each(|uid| self.sync.refresh(uid));
        effects.changed.iter().for_each(|uid| self.enqueue(uid));
        effects.hand_over.then(|| {
            self.context.handed_over.replace(Some(Instant::now()));
            HandOver
        })
    }
}
