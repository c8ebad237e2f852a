//! Finding instances by private DNS name, among those that carry the cluster's tag.

use std::time::Duration;

use nodeaddr_core::{CloudError, ErrorKind, Instance, Match, Query, batch::Pages, choose_match};

use super::{ById, Reading, with_filter};
use crate::{errors::classify, instance::Described};

const LIVE_STATES: [&str; 5] = ["pending", "running", "shutting-down", "stopping", "stopped"];
/// A call takes 200 filter values in all.
pub const NAMES_PER_CALL: usize = 200 - LIVE_STATES.len();
const INSTANCES_PER_PAGE: i32 = 1000;

/// `text` as a filter value that matches only itself.
fn literal(text: &str) -> String {
    text.replace('\\', r"\\").replace('*', r"\*").replace('?', r"\?")
}

impl Reading<'_> {
    pub(super) async fn read_names(&self, batch: &[&Query]) -> Result<(), CloudError> {
        let cluster = match self.cluster_id().await {
            Ok(cluster) => cluster,
            Err(error) => {
                self.answers.fail(batch.iter().copied(), &error);
                return Ok(());
            }
        };
        let ours = |it: &&Described| it.clusters.contains(&cluster) || it.legacy_cluster.as_ref() == Some(&cluster);
        let choose = |query: &Query, matches: Vec<&Described>, matched_by| {
            let chosen = choose_match(&query.name, matches, |it| &it.instance.id)?;
            Ok(chosen.map(|it| Instance { matched_by, ..it.instance.clone() }))
        };
        let (mut found, mut missed) = (Vec::new(), Vec::new());

        let exact = self.describe_names(batch.iter().map(|query| literal(&query.name)).collect()).await?;
        for &query in batch {
            let namesakes: Vec<_> = exact.iter().filter(|it| it.private_name == query.name).collect();
            let mut matches: Vec<_> = namesakes.iter().copied().filter(ours).collect();
            // The controller's own instance needs no tag, and wins over its namesakes.
            if (matches.len() > 1 || matches.len() < namesakes.len())
                && let Ok(own) = self.own_id().await
                && let Some(own) = namesakes.iter().find(|it| it.instance.id == own)
            {
                matches = vec![own];
            }
            match choose(query, matches, Match::Name) {
                Ok(Some(instance)) => found.push((query, instance)),
                Ok(None) => missed.push(query),
                Err(error) => self.answers.fail([query], &error),
            }
        }
        self.answer_found(std::mem::take(&mut found)).await;
        if missed.is_empty() {
            return Ok(());
        }

        let similar = self
            .describe_names(missed.iter().map(|query| format!("{}.*", literal(query.short_name()))).collect())
            .await?;
        for query in missed {
            let namesakes =
                || similar.iter().filter(|it| it.private_name.split('.').next() == Some(query.short_name()));
            let miss = || {
                let untagged =
                    namesakes().next().map(|it| format!("; {} has the name but not the tag", it.instance.id));
                let message = format!(
                    "no instance tagged kubernetes.io/cluster/{cluster} has the private DNS name {}",
                    query.name
                );
                CloudError::new(ErrorKind::NoMatch, message + &untagged.unwrap_or_default())
            };
            match choose(query, namesakes().filter(ours).collect(), Match::SimilarName)
                .and_then(|it| it.ok_or_else(miss))
            {
                Ok(instance) => found.push((query, instance)),
                Err(error) => self.answers.fail([query], &error),
            }
        }
        self.answer_found(found).await;
        Ok(())
    }

    async fn describe_names(&self, names: Vec<String>) -> Result<Vec<Described>, CloudError> {
        let request = with_filter(self.session.ec2.describe_instances(), "private-dns-name", names);
        let request = with_filter(request, "instance-state-name", LIVE_STATES.map(Into::into).into())
            .max_results(INSTANCES_PER_PAGE);
        let (mut described, mut pages, mut token) = (Vec::new(), Pages::default(), None);
        loop {
            let call = async { request.clone().set_next_token(token).send().await.map_err(classify) };
            let reply = self.calls.run("describe_instances", call).await?;
            described.extend(self.described(&reply).into_iter().filter(|it| !it.terminated));
            token = pages.next(reply.next_token)?;
            if token.is_none() {
                return Ok(described);
            }
        }
    }

    async fn own_id(&self) -> Result<String, CloudError> {
        let aws = &self.resolver.aws;
        if aws.settings.elsewhere {
            return Err(CloudError::new(ErrorKind::NoMatch, "the controller runs outside the cluster's account"));
        }
        let fetch = || async { Ok((aws.imds.require("meta-data/instance-id", self.calls).await?, Duration::MAX)) };
        Ok(self.resolver.own_id.get(fetch).await?.to_string())
    }

    /// From the cloud-config, or else from the tags of the controller's own instance.
    pub(super) async fn cluster_id(&self) -> Result<String, CloudError> {
        if let Some(id) = &self.resolver.aws.settings.cluster_id {
            return Ok(id.clone());
        }
        let discover = || async {
            let own = match self.describe_ids(vec![self.own_id().await?]).await? {
                ById::Described(described) => described.into_iter().next(),
                ById::Refused { .. } => None,
            };
            let clusters =
                own.map(|own| if own.clusters.is_empty() { Vec::from_iter(own.legacy_cluster) } else { own.clusters });
            match clusters.unwrap_or_default().as_slice() {
                [only] => Ok((only.clone(), Duration::MAX)),
                all => Err(CloudError::new(
                    ErrorKind::Rejected,
                    format!("the controller's instance has {} cluster tags, not one", all.len()),
                )),
            }
        };
        let discovered = self.resolver.discovered_cluster.get(discover).await;
        Ok(discovered
            .map_err(|error| error.during("KubernetesClusterID is not set, and cannot be discovered"))?
            .to_string())
    }
}
