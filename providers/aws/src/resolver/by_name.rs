//! Finding instances by private DNS name, among those that carry the cluster's tag.

use aws_sdk_ec2::types::Filter;
use nodeaddr_core::{CloudError, ErrorKind, Match, Query, batch::Pages, choose_match};

use super::reading::Reading;
use crate::{errors::classify, instance::Described, session};

const LIVE_STATES: [&str; 5] = ["pending", "running", "shutting-down", "stopping", "stopped"];
/// A call takes 200 filter values in all.
pub const NAMES_PER_CALL: usize = 200 - LIVE_STATES.len();
const INSTANCES_PER_PAGE: u16 = 1000;
/// A name repeats in each VPC that has the same range. A listing may bring this many for each, and a page more.
const NAMESAKES_PER_NAME: usize = 20;

/// `text` as a filter value that matches only itself.
fn literal(text: &str) -> String {
    text.replace('\\', r"\\").replace('*', r"\*").replace('?', r"\?")
}

fn filter(name: &str, values: Vec<String>) -> Filter {
    Filter::builder().name(name).set_values(Some(values)).build()
}

fn choose<'a>(query: &Query, matches: Vec<&'a Described>) -> Result<Option<&'a Described>, CloudError> {
    choose_match(&query.name, matches, |it| &it.instance.id)
}

fn miss(query: &Query, cluster: &str, untagged: Option<&Described>) -> CloudError {
    let name = &query.name;
    let mut message = format!("no instance tagged kubernetes.io/cluster/{cluster} has the private DNS name {name}");
    if let Some(untagged) = untagged {
        message += &format!("; {} has the name but not the tag", untagged.instance.id);
    }
    CloudError::new(ErrorKind::NoMatch, message)
}

impl Reading<'_> {
    pub async fn read_names(&self, batch: &[&Query]) -> Result<(), CloudError> {
        let cluster = match self.cluster_id().await {
            Ok(cluster) => cluster,
            Err(error) => {
                self.answers.fail(batch.iter().copied(), &error);
                return Ok(());
            }
        };
        let missed = self.read_exact_names(batch, &cluster).await?;
        if missed.is_empty() {
            return Ok(());
        }
        self.read_similar_names(&missed, &cluster).await
    }

    /// Returns the queries that it leaves unanswered.
    async fn read_exact_names<'q>(&self, batch: &[&'q Query], cluster: &str) -> Result<Vec<&'q Query>, CloudError> {
        let exact = self.describe_names(batch.iter().map(|query| literal(&query.name)).collect()).await?;
        let mut found = Vec::new();
        let mut missed = Vec::new();
        for &query in batch {
            let namesakes: Vec<_> = exact.iter().filter(|it| it.private_name == query.name).collect();
            let mut matches: Vec<_> = namesakes.iter().copied().filter(|it| it.is_in(cluster)).collect();
            // The controller's own instance needs no tag, and wins over its namesakes.
            if (matches.len() > 1 || matches.len() < namesakes.len())
                && let Ok(own) = self.own_id().await
                && let Some(own) = namesakes.iter().find(|it| it.instance.id == own)
            {
                matches = vec![own];
            }
            match choose(query, matches) {
                Ok(Some(described)) => found.push(self.found(query, described, Match::Name, Some(cluster))),
                Ok(None) => missed.push(query),
                Err(error) => self.answers.fail([query], &error),
            }
        }
        drop(exact);
        self.answer_found(found).await;
        Ok(missed)
    }

    async fn read_similar_names(&self, batch: &[&Query], cluster: &str) -> Result<(), CloudError> {
        let patterns = batch.iter().map(|query| format!("{}.*", literal(query.short_name()))).collect();
        let similar = self.describe_names(patterns).await?;
        let mut found = Vec::new();
        for &query in batch {
            let namesakes: Vec<_> =
                similar.iter().filter(|it| it.private_name.split('.').next() == Some(query.short_name())).collect();
            let matches = namesakes.iter().copied().filter(|it| it.is_in(cluster)).collect();
            match choose(query, matches) {
                Ok(Some(described)) => found.push(self.found(query, described, Match::SimilarName, Some(cluster))),
                Ok(None) => self.answers.fail([query], &miss(query, cluster, namesakes.first().copied())),
                Err(error) => self.answers.fail([query], &error),
            }
        }
        drop(similar);
        self.answer_found(found).await;
        Ok(())
    }

    async fn describe_names(&self, names: Vec<String>) -> Result<Vec<Described>, CloudError> {
        let mut pages = Pages::for_at_most(names.len() * NAMESAKES_PER_NAME + usize::from(INSTANCES_PER_PAGE));
        let request = session::instances()
            .filters(filter("private-dns-name", names))
            .filters(filter("instance-state-name", LIVE_STATES.map(Into::into).into()))
            .max_results(INSTANCES_PER_PAGE.into());
        let mut described = Vec::new();
        let mut token = None;
        loop {
            let request = request.clone().set_next_token(token);
            let call = async { self.session.describe_instances(request).await.map_err(classify) };
            let reply = self.calls.run("describe_instances", call).await?;
            let page = self.described(&reply)?;
            token = pages.after(page.len(), reply.next_token)?;
            described.extend(page.into_iter().filter(|it| !it.terminated));
            if token.is_none() {
                return Ok(described);
            }
        }
    }
}
