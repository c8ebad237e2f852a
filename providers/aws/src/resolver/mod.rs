//! The API resolver: DescribeInstances, for many Nodes at a time.

mod by_name;

use std::{collections::HashMap, sync::Arc};

use async_trait::async_trait;
use aws_sdk_ec2::{
    error::ProvideErrorMetadata,
    operation::describe_instances::{DescribeInstancesOutput, builders::DescribeInstancesFluentBuilder},
    types::Filter,
};
use futures::future::{BoxFuture, FutureExt, join, try_join};
use nodeaddr_core::{
    Answers, Calls, Check, CloudError, ErrorKind, Gone, Instance, Lookup, Match, Query, Resolver,
    batch::{BatchSize, read_in_batches},
    renewing::Renewing,
};

use crate::{
    errors::classify,
    instance::{Described, describe},
    labels::{self, Labels},
    provider_id::{self, is_instance_id, region_of},
    session::{Aws, Session},
};

/// EC2 takes 1,000, but a reply is held in memory whole.
const IDS_PER_CALL: usize = 125;

pub struct ApiResolver {
    aws: Arc<Aws>,
    keep_tags: bool,
    ids_per_call: BatchSize,
    names_per_call: BatchSize,
    labels: Labels,
    own_id: Renewing<String>,
    discovered_cluster: Renewing<String>,
}

/// A query that names its instance, by providerID or by a Node name such as `i-0c4e`.
#[derive(Clone, Copy)]
struct Named<'a> {
    query: &'a Query,
    zone: &'a str,
    id: &'a str,
}

/// One lookup in progress.
struct Reading<'a> {
    resolver: &'a ApiResolver,
    session: Arc<Session>,
    calls: &'a Calls,
    answers: &'a Answers,
}

/// How a read by ID ended, short of failing.
enum ById {
    Described(Vec<Described>),
    /// One bad ID fails the whole call. The error's text names some of the bad ones.
    Refused {
        text: String,
        error: CloudError,
    },
}

impl ApiResolver {
    pub fn new(aws: Arc<Aws>, keep_tags: bool) -> Self {
        Self {
            labels: Labels::new(aws.settings.topology_types.clone()),
            aws,
            keep_tags,
            ids_per_call: BatchSize::new(1, IDS_PER_CALL),
            names_per_call: BatchSize::new(1, by_name::NAMES_PER_CALL),
            own_id: Renewing::default(),
            discovered_cluster: Renewing::default(),
        }
    }
}

impl<'a> Reading<'a> {
    fn described(&self, reply: &DescribeInstancesOutput) -> Vec<Described> {
        let owned =
            reply.reservations().iter().flat_map(|group| group.instances().iter().map(|it| (it, group.owner_id())));
        owned.filter_map(|(it, owner)| describe(it, owner, &self.session.region, self.resolver.keep_tags)).collect()
    }

    /// `ids` is never empty here: an empty list would return the whole account.
    async fn describe_ids(&self, mut ids: Vec<String>) -> Result<ById, CloudError> {
        ids.sort_unstable();
        ids.dedup();
        let call = async {
            match self.session.ec2.describe_instances().set_instance_ids(Some(ids)).send().await {
                Ok(reply) => Ok(ById::Described(self.described(&reply))),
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

    fn read_ids<'b>(&'b self, batch: &'b [Named<'a>]) -> BoxFuture<'b, Result<(), CloudError>> {
        async move {
            if batch.is_empty() {
                return Ok(());
            }
            match self.describe_ids(batch.iter().map(|named| named.id.to_owned()).collect()).await? {
                ById::Described(described) => self.answer_ids(batch, described).await,
                ById::Refused { text, error } => {
                    let words: Vec<_> = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').collect();
                    let (bad, rest): (Vec<Named<'_>>, Vec<_>) =
                        batch.iter().partition(|named| words.contains(&named.id));
                    for Named { query, id, .. } in &bad {
                        match error.kind {
                            ErrorKind::NotFound => self.answer_gone(query, id, Gone::NotFound),
                            _ => self.answers.fail([*query], &error),
                        }
                    }
                    if bad.is_empty() && rest.len() == 1 {
                        return Err(error);
                    }
                    // If the text names just one bad ID at a time, halving finds the others sooner.
                    let (first, second) = rest.split_at(if bad.len() > 1 { 0 } else { rest.len() / 2 });
                    try_join(self.read_ids(first), self.read_ids(second)).await?;
                }
            }
            Ok(())
        }
        .boxed()
    }

    async fn answer_ids(&self, batch: &[Named<'a>], described: Vec<Described>) {
        let by_id: HashMap<_, _> = described.iter().map(|it| (it.instance.id.as_str(), it)).collect();
        let mut found = Vec::new();
        for &Named { query, id, .. } in batch {
            match by_id.get(id) {
                Some(it) if it.terminated => self.answer_gone(query, id, Gone::Terminated),
                Some(it) => {
                    let matched_by = if query.provider_id.is_some() { Match::ProviderID } else { Match::Name };
                    found.push((query, Instance { matched_by, ..it.instance.clone() }));
                }
                // EC2 also leaves out the instances of other accounts.
                None => self
                    .answers
                    .fail([query], &CloudError::new(ErrorKind::NoMatch, format!("EC2 left {id} out of its reply"))),
            }
        }
        drop(described);
        self.answer_found(found).await;
    }

    fn answer_gone(&self, query: &Query, id: &str, gone: Gone) {
        let miss = || {
            CloudError::new(ErrorKind::NoMatch, format!("the Node is named after instance {id}, which is not there"))
        };
        self.answers
            .send(query, if query.provider_id.is_some() { Lookup::Gone(gone) } else { Lookup::Unknown(miss()) });
    }

    async fn answer_found(&self, found: Vec<(&Query, Instance)>) {
        let (queries, mut instances): (Vec<_>, Vec<_>) = found.into_iter().unzip();
        self.resolver.labels.add_to(&mut instances, &self.session, self.calls).await;
        for (query, instance) in queries.into_iter().zip(instances) {
            self.answers.send(query, query.confirm(instance));
        }
    }
}

fn with_filter(
    request: DescribeInstancesFluentBuilder,
    name: &str,
    values: Vec<String>,
) -> DescribeInstancesFluentBuilder {
    request.filters(Filter::builder().name(name).set_values(Some(values)).build())
}

#[async_trait]
impl Resolver for ApiResolver {
    async fn lookup(&self, queries: &[Query], calls: &Calls, answers: &Answers) {
        let session = match self.aws.session(calls).await {
            Ok(session) => session,
            Err(error) => return answers.fail(queries, &error),
        };
        let (mut named, mut unnamed) = (Vec::new(), Vec::new());
        for query in queries {
            match query.provider_id.as_deref().map(|text| (text, provider_id::parse(text))) {
                Some((text, None)) => {
                    answers.send(query, Lookup::out_of_scope(format!("the providerID {text} names no EC2 instance")))
                }
                Some((_, Some(id))) if region_of(id.zone).is_some_and(|region| region != session.region) => {
                    answers.send(
                        query,
                        Lookup::out_of_scope(format!(
                            "the providerID's zone {} is outside the region {}",
                            id.zone, session.region
                        )),
                    );
                }
                Some((_, Some(id))) => named.push(Named { query, zone: id.zone, id: id.instance }),
                None if is_instance_id(query.short_name()) => {
                    named.push(Named { query, zone: "", id: query.short_name() })
                }
                None => unnamed.push(query),
            }
        }
        // So that a batch which fails can be split by zone.
        named.sort_by_key(|named| named.zone);
        let reading = Reading { resolver: self, session, calls, answers };
        let fail_ids =
            |part: &[Named<'_>], error: &CloudError| answers.fail(part.iter().map(|named| named.query), error);
        let fail_names = |part: &[&Query], error: &CloudError| answers.fail(part.iter().copied(), error);
        join(
            read_in_batches(&named, &self.ids_per_call, |named| named.zone, |part| reading.read_ids(part), fail_ids),
            read_in_batches(
                &unnamed,
                &self.names_per_call,
                |_| "",
                |part| reading.read_names(part).boxed(),
                fail_names,
            ),
        )
        .await;
    }

    fn instance_id(&self, provider_id: &str) -> Option<String> {
        provider_id::parse(provider_id).map(|id| id.instance.to_owned())
    }

    async fn check(&self, calls: &Calls) -> Vec<Check> {
        let session = match self.aws.session(calls).await {
            Ok(session) => session,
            Err(error) => return vec![Check::required("region", Err(error), "Set Region under [Global].")],
        };
        let identity = calls
            .run("get_caller_identity", async { session.sts.get_caller_identity().send().await.map_err(classify) })
            .await;
        let identity = identity.map(|it| format!("{} in {}", it.arn().unwrap_or("unnamed"), session.region));
        let listed = calls
            .run("describe_instances", async {
                session.ec2.describe_instances().max_results(5).send().await.map_err(classify)
            })
            .await;
        let sample = listed.iter().flat_map(|reply| reply.reservations()).flat_map(|group| group.instances());
        let sample = sample.filter_map(|it| it.instance_id.clone()).take(1).collect();
        let reading = Reading { resolver: self, session: session.clone(), calls, answers: &Answers::new(|_, _| ()) };
        let cluster = reading.cluster_id().await;
        vec![
            Check {
                // A private cluster may reach EC2 and not STS.
                optional: listed.is_ok(),
                ..Check::required(
                    "identity",
                    identity,
                    "Give the pod credentials: an instance profile, a web identity or access keys.",
                )
            },
            Check::permission("ec2:DescribeInstances", listed),
            Check::permission("ec2:DescribeAvailabilityZones", labels::zone_ids(&session, calls).await)
                .optional("Nodes may lack the zone-id label"),
            Check::permission(
                "ec2:DescribeInstanceTopology",
                labels::topology_page(&session, calls, sample, None).await,
            )
            .optional("Nodes get no network topology labels"),
            Check::required("cluster ID", cluster, "Set KubernetesClusterID under [Global].")
                .optional("Nodes are not found by private DNS name"),
        ]
    }
}
