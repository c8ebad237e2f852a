//! What reads by ID and by name have in common.

use std::sync::Arc;

use aws_sdk_ec2::{error::ProvideErrorMetadata, operation::describe_instances::DescribeInstancesOutput};
use nodeaddr_core::{
    Answers, Calls, CloudError, ErrorKind, Instance, Match, Query, label_cache::LabelCache, renewing::Renewing,
};

use crate::{
    aws::Aws,
    errors::classify,
    instance::{Described, describe},
    labels::Labels,
    session::{self, Session},
};

/// What lasts from one lookup to the next.
pub struct Shared {
    pub aws: Arc<Aws>,
    pub own_id: Renewing<String>,
    pub discovered_cluster: Renewing<String>,
    /// The same, or why there is none, for a lookup that must not wait long for it.
    pub cluster_on_the_side: LabelCache<Option<Result<String, String>>>,
    needs_details: bool,
    labels: Labels,
}

impl Shared {
    pub fn new(aws: Arc<Aws>, needs_details: bool) -> Self {
        let labels = Labels::new(aws.settings.topology_types.clone());
        Self {
            aws,
            own_id: Renewing::default(),
            discovered_cluster: Renewing::default(),
            cluster_on_the_side: LabelCache::default(),
            needs_details,
            labels,
        }
    }
}

/// One lookup in progress.
pub struct Reading<'a> {
    pub shared: &'a Arc<Shared>,
    pub session: Arc<Session>,
    pub calls: &'a Calls,
    pub answers: &'a Answers,
    /// The cluster's ID, or why it is not known. `None` while it is being discovered.
    pub cluster: Option<Result<String, String>>,
}

/// A query and its instance.
pub struct Found<'a> {
    query: &'a Query,
    instance: Instance,
}

/// How a read by ID ended, short of failing.
pub enum ById {
    /// All of the instances that EC2 has.
    Described(Vec<Described>),
    /// One bad ID fails the whole call. The error's text names some of the bad ones.
    Refused { text: String, error: CloudError },
}

impl Reading<'_> {
    pub fn found<'q>(
        &self,
        query: &'q Query,
        described: &Described,
        matched_by: Match,
        cluster: Option<&str>,
    ) -> Found<'q> {
        let known = cluster.map(|id| Ok(id.to_owned())).or_else(|| self.cluster.clone());
        // Certificates and protected labels wait for it, so the instance is worth reading again soon.
        let labels_pending = known.is_none() && self.shared.needs_details;
        let unknown = || Err("KubernetesClusterID is not set, and has not been discovered".into());
        let instance = Instance { matched_by, labels_pending, ..described.named(&known.unwrap_or_else(unknown)) };
        Found { query, instance }
    }

    pub fn described(&self, reply: &DescribeInstancesOutput) -> Result<Vec<Described>, CloudError> {
        let mut described = Vec::new();
        for reservation in reply.reservations() {
            for instance in reservation.instances() {
                let owner = reservation.owner_id.as_deref();
                let found = describe(instance, owner, &self.session.region.name, self.shared.needs_details);
                let mut it = found.ok_or_else(|| partial("an instance without an ID"))?;
                if self.shared.needs_details {
                    it.instance.details = Some(Box::new(it.details(instance)));
                }
                described.push(it);
            }
        }
        Ok(described)
    }

    /// `ids` is never empty here: an empty list would return the whole account.
    pub async fn describe_ids(&self, mut ids: Vec<String>) -> Result<ById, CloudError> {
        ids.sort_unstable();
        ids.dedup();
        let call = async {
            match self.session.describe_instances(session::instances().set_instance_ids(Some(ids))).await {
                // What a reply leaves out counts as gone, so it must be the whole answer.
                Ok(reply) if reply.next_token.as_ref().is_some_and(|token| !token.is_empty()) => {
                    Err(partial("more pages, which a read by ID never has"))
                }
                Ok(reply) => self.described(&reply).map(ById::Described),
                Err(error)
                    if matches!(error.code(), Some("InvalidInstanceID.NotFound" | "InvalidInstanceID.Malformed")) =>
                {
                    Ok(ById::Refused { text: error.message().unwrap_or_default().into(), error: classify(error) })
                }
                Err(error) => Err(classify(error)),
            }
        };
        self.calls.run("describe_instances", call).await
    }

    /// The batches of every scope may wait here for their labels at once, so callers drop their own copy first.
    pub async fn answer_found(&self, found: Vec<Found<'_>>) {
        let (mut instances, queries): (Vec<_>, Vec<_>) = found.into_iter().map(|it| (it.instance, it.query)).unzip();
        self.shared.labels.add_to(&mut instances, &self.session, self.calls).await;
        for (instance, query) in instances.into_iter().zip(queries) {
            self.answers.send(query, query.confirm(instance));
        }
    }
}

fn partial(what: &str) -> CloudError {
    CloudError::new(ErrorKind::BadReply, format!("the reply has {what}"))
}
