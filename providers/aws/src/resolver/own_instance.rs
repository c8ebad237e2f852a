//! The instance that the controller runs on, and the cluster that its tags name.

use std::{collections::HashMap, time::Duration};

use nodeaddr_core::{Answers, CloudError, ErrorKind};

use super::reading::{ById, Reading};

impl Reading<'_> {
    pub async fn own_id(&self) -> Result<String, CloudError> {
        let aws = &self.shared.aws;
        if aws.settings.elsewhere {
            return Err(CloudError::new(ErrorKind::NoMatch, "the controller runs outside the cluster's account"));
        }
        if self.session.region.lacks_metadata {
            return Err(CloudError::new(ErrorKind::Rejected, "no instance metadata service answers here"));
        }
        let fetch = || async { Ok((aws.imds.require("meta-data/instance-id", self.calls).await?, Duration::MAX)) };
        Ok(self.shared.own_id.get(fetch).await?.to_string())
    }

    /// From the cloud-config, or else from the tags of the controller's own instance.
    pub async fn cluster_id(&self) -> Result<String, CloudError> {
        if let Some(id) = &self.shared.aws.settings.cluster_id {
            return Ok(id.clone());
        }
        let discover = || async { Ok((self.own_cluster().await?, Duration::MAX)) };
        match self.shared.discovered_cluster.get(discover).await {
            Ok(cluster) => Ok(cluster.to_string()),
            Err(error) => Err(error.during("KubernetesClusterID is not set, and cannot be discovered")),
        }
    }

    /// A read by ID does not depend on it, so it is discovered on the side, and only if it `is_needed`.
    pub async fn cluster_id_if_at_hand(&self, is_needed: bool) -> Option<Result<String, String>> {
        const KEY: &str = "cluster";
        if let Some(id) = &self.shared.aws.settings.cluster_id {
            return Some(Ok(id.clone()));
        }
        let cache = &self.shared.cluster_on_the_side;
        if !is_needed {
            return cache.get(KEY).flatten().or(Some(Err("the cluster's ID has not been needed".into())));
        }
        let (shared, session, calls) = (self.shared.clone(), self.session.clone(), self.calls.urgent());
        let discover = |_| async move {
            let answers = Answers::new(|_, _, _| ());
            let reading = Reading { shared: &shared, session, calls: &calls, answers: &answers, cluster: None };
            let outcome = match reading.cluster_id().await {
                Err(error) if matches!(error.kind, ErrorKind::Rejected | ErrorKind::NoMatch) => Err(error.message),
                discovered => Ok(discovered?),
            };
            Ok(HashMap::from([(KEY.to_owned(), Some(outcome))]))
        };
        cache.load(&[KEY], discover).await;
        cache.get(KEY).flatten()
    }

    async fn own_cluster(&self) -> Result<String, CloudError> {
        let own = match self.describe_ids(vec![self.own_id().await?]).await? {
            ById::Described(described) => described.into_iter().next(),
            ById::Refused { .. } => None,
        };
        let clusters = match own {
            Some(own) if own.clusters.is_empty() => Vec::from_iter(own.legacy_cluster),
            Some(own) => own.clusters,
            None => {
                let message = "EC2 does not show the controller's own instance in this region and account";
                return Err(CloudError::new(ErrorKind::Rejected, message));
            }
        };
        if let [only] = clusters.as_slice() {
            return Ok(only.clone());
        }
        let message = format!("the controller's instance has {} cluster tags, not one", clusters.len());
        Err(CloudError::new(ErrorKind::Rejected, message))
    }
}
