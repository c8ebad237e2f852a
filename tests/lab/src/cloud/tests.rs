//! The limits and faults that the end-to-end tests rely on the simulators to have.

use anyhow::Result;
use reqwest::Client;
use serde_json::{Value, json};

use super::{Cloud, Fault, Kind, aws};

fn client() -> Result<Client> {
    crate::install_tls_provider();
    Ok(Client::builder().no_proxy().tls_certs_only([]).build()?)
}

async fn ec2(cloud: &Cloud, query: &str) -> Result<(u16, String)> {
    let signature = format!("AWS4-HMAC-SHA256 Credential={}/scope", aws::ACCESS_KEY);
    let reply = client()?.get(format!("{}/?{query}", cloud.url())).header("authorization", signature).send().await?;
    Ok((reply.status().as_u16(), reply.text().await?))
}

async fn get(cloud: &Cloud, path: &str) -> Result<(u16, Value)> {
    let token = cloud.shared.world().log_in("test", cloud.kind().account());
    let request = client()?.get(format!("{}/{path}", cloud.url())).header("x-auth-token", &token).bearer_auth(token);
    let reply = request.send().await?;
    Ok((reply.status().as_u16(), reply.json().await.unwrap_or_default()))
}

#[tokio::test]
async fn one_unknown_id_fails_a_whole_ec2_call() -> Result<()> {
    let cloud = Cloud::start(Kind::Aws).await?;
    let query = format!("Action=DescribeInstances&InstanceId.1={}", cloud.launch("a").id);
    assert!(ec2(&cloud, &query).await?.1.contains("<ipAddress>198.18.0.11</ipAddress>"));
    let (status, body) = ec2(&cloud, &format!("{query}&InstanceId.2=i-0000000000000dead")).await?;
    assert_eq!(status, 400);
    assert!(body.contains("InvalidInstanceID.NotFound") && body.contains("i-0000000000000dead"));
    Ok(())
}

#[tokio::test]
async fn ec2_leaves_out_an_aged_out_instance_and_shows_a_starting_one_as_attaching() -> Result<()> {
    let cloud = Cloud::start(Kind::Aws).await?;
    let old = cloud.launch("old").id;
    let starting = cloud.launch_with("starting", |instance| instance.starting = true).id;
    cloud.age_out(&old);
    let query = format!("Action=DescribeInstances&InstanceId.1={old}&InstanceId.2={starting}");
    let (status, body) = ec2(&cloud, &query).await?;
    assert_eq!(status, 200);
    assert!(!body.contains(&old) && body.contains("<name>pending</name>") && body.contains("attaching"), "{body}");
    Ok(())
}

#[tokio::test]
async fn nova_links_to_a_next_page_after_every_full_one() -> Result<()> {
    let cloud = Cloud::start(Kind::OpenStack).await?;
    let (older, newer) = (cloud.launch("a"), cloud.launch("b"));
    let (_, page) = get(&cloud, "compute/v2.1/servers/detail?limit=2").await?;
    assert_eq!(page["servers"][0]["id"], newer.id);
    assert!(page["servers_links"].to_string().contains(&older.id));
    let (_, page) = get(&cloud, &format!("compute/v2.1/servers/detail?limit=2&marker={}", older.id)).await?;
    assert_eq!(page, json!({"servers": []}));
    Ok(())
}

#[tokio::test]
async fn neutron_takes_173_device_ids_and_no_more() -> Result<()> {
    let cloud = Cloud::start(Kind::OpenStack).await?;
    let filter = format!("device_id={}&", cloud.launch("a").id);
    assert_eq!(get(&cloud, &format!("network/v2.0/ports?{}", filter.repeat(173))).await?.0, 200);
    assert_eq!(get(&cloud, &format!("network/v2.0/ports?{}", filter.repeat(174))).await?.0, 414);
    Ok(())
}

#[tokio::test]
async fn gce_filters_and_trims_a_list() -> Result<()> {
    let cloud = Cloud::start(Kind::Gce).await?;
    cloud.launch("a");
    cloud.launch("ab");
    let query = r#"filter=name eq "a|b"&fields=nextPageToken,items(name,networkInterfaces/networkIP)"#;
    let (_, list) =
        get(&cloud, &format!("compute/v1/projects/demo-project/zones/europe-west4-a/instances?{query}")).await?;
    assert_eq!(list, json!({"items": [{"name": "a", "networkInterfaces": [{"networkIP": "10.100.0.11"}]}]}));
    Ok(())
}

#[tokio::test]
async fn a_fault_strikes_only_the_calls_that_it_names() -> Result<()> {
    let cloud = Cloud::start(Kind::Aws).await?;
    for fault in [Fault::ResetBefore, Fault::ResetAfter, Fault::Truncate] {
        cloud.inject(fault.on("DescribeInstances").after(1).times(1));
        assert!(ec2(&cloud, "Action=DescribeAddresses").await.is_ok());
        for expected in [true, false, true] {
            assert_eq!(ec2(&cloud, "Action=DescribeInstances").await.is_ok(), expected);
        }
    }
    assert_eq!(cloud.calls_to("DescribeInstances"), 9);
    Ok(())
}
