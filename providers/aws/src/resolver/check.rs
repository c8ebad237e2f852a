//! Trying the region, the credentials and each permission, for `nodeaddr check`.

use std::sync::Arc;

use nodeaddr_core::{Answers, Calls, Check};

use super::reading::{Reading, Shared};
use crate::{errors::classify, labels, login_failure::GIVE_CREDENTIALS, session};

pub async fn run(shared: &Arc<Shared>, calls: &Calls) -> Vec<Check> {
    let sdk = match shared.aws.sdk(calls).await {
        Ok(sdk) => sdk,
        Err(error) => return vec![Check::required("region", Err(error), "Set Region under [Global], or AWS_REGION.")],
    };
    // Without credentials, no permission is worth trying or blaming.
    if let Err(failure) = sdk.credentials(calls).await {
        return vec![Check::required("identity", Err(failure.cause), failure.fix.unwrap_or(GIVE_CREDENTIALS))];
    }
    match shared.aws.session(calls).await {
        Ok(session) => {
            try_calls(&Reading { shared, session, calls, answers: &Answers::new(|_, _, _| ()), cluster: None }).await
        }
        Err(error) => vec![Check::required("identity", Err(error), GIVE_CREDENTIALS)],
    }
}

async fn try_calls(reading: &Reading<'_>) -> Vec<Check> {
    let Reading { session, calls, .. } = reading;
    let identify = async { session.sts().get_caller_identity().send().await.map_err(classify) };
    let identity = calls.run("get_caller_identity", identify).await;
    let identity = identity.map(|it| format!("{} in {}", it.arn().unwrap_or("unnamed"), session.region.name));

    let list = async { session.describe_instances(session::instances().max_results(5)).await.map_err(classify) };
    let listed = calls.run("describe_instances", list).await;
    let instances = listed.iter().flat_map(|reply| reply.reservations()).flat_map(|group| group.instances());
    let sample = instances.filter_map(|it| it.instance_id.clone()).take(1).collect();

    let zones = labels::zone_ids(session, calls).await;
    let topology = labels::topology_page(session, calls, sample, None).await;
    let cluster = reading.cluster_id().await;
    vec![
        // A private cluster may reach EC2 and not STS.
        Check { optional: listed.is_ok(), ..Check::required("identity", identity, GIVE_CREDENTIALS) },
        Check::permission("ec2:DescribeInstances", listed),
        Check::permission("ec2:DescribeAvailabilityZones", zones).optional("Nodes may lack the zone-id label"),
        Check::permission("ec2:DescribeInstanceTopology", topology).optional("Nodes get no network topology labels"),
        Check::required("cluster ID", cluster, "Set KubernetesClusterID under [Global].")
            .optional("Nodes are not found by private DNS name"),
    ]
}
