//! `--source=metadata` against AWS's own amazon-ec2-metadata-mock, with tokens required.

use std::process::Command;

use anyhow::Result;
use k8s_openapi::api::core::v1::Node;
use nodeaddr_lab::cases::by_type;
use nodeaddr_lab::cloud::Access;
use nodeaddr_lab::control_plane::free_address;
use nodeaddr_lab::process::Process;
use nodeaddr_lab::{Kind, NodeExt, NodeSpec};
use serde_json::{Value, json};

use crate::{brisk, scoped_lab, tool};

/// Runs nodeaddr on one Node until it is initialized or has a problem. `values` replace the mock's own.
async fn resolve(values: Value, config: &str, adjust: fn(NodeSpec) -> NodeSpec) -> Result<Node> {
    let lab = scoped_lab(Kind::Aws).await?;
    let address = free_address()?;
    let settings = lab.dir.write("mock.json", json!({"metadata": {"values": values}}).to_string())?;
    let mut command = Command::new(tool("ec2-metadata-mock")?);
    command.env_clear().env("HOME", lab.dir.path()).arg("--config-file").arg(settings);
    command.args(["--imdsv2", "--hostname=127.0.0.1", &format!("--port={}", address.port())]);
    let _mock = Process::spawn(&mut command, &lab.dir.path().join("mock.log"))?;
    lab.until("the mock to listen", async || Ok(std::net::TcpStream::connect(address)?)).await?;

    let name = lab.name("node");
    lab.nodes.register(adjust(NodeSpec::new(&name))).await?;
    let env = [("AWS_EC2_METADATA_SERVICE_ENDPOINT".to_owned(), format!("http://{address}"))].into();
    let invocation = brisk(&lab).access(Access { config: config.to_owned(), env });
    let _nodeaddr = invocation.args(["--source=metadata", &format!("--node-name={name}")]).spawn().await?;
    lab.node_where(&name, "an outcome", |node| node.is_initialized() || node.problem().is_some()).await
}

#[tokio::test]
async fn the_mocks_own_instance_is_resolved() -> Result<()> {
    let node = resolve(json!({}), "[NodeAddresses]\nip-families = ipv4, ipv6\n", |spec| spec).await?;
    let expected = [
        "ExternalDNS=ec2-192-0-2-54.compute-1.amazonaws.com",
        "ExternalIP=192.0.2.54",
        "Hostname=ip-172-16-34-43.ec2.internal",
        "InternalDNS=ip-172-16-34-43.ec2.internal",
        "InternalIP=172.16.34.43",
        "InternalIP=2001:db8:8:4::2",
    ];
    assert_eq!(by_type(node.addresses()), expected, "{:?}", node.condition("NodeAddressProblem"));
    assert_eq!(node.provider_id(), Some("aws:///us-east-1a/i-1234567890abcdef0"));
    assert_eq!(node.label("node.kubernetes.io/instance-type"), Some("m4.xlarge"));
    assert_eq!(node.label("topology.kubernetes.io/region"), Some("us-east-1"));
    assert_eq!(node.label("topology.k8s.aws/zone-id"), Some("use1-az4"));
    Ok(())
}

#[tokio::test]
async fn secondaries_are_hidden_and_every_domain_is_named() -> Result<()> {
    let values = json!({"mac-local-ipv4s": "172.16.34.43\n172.16.34.7", "local-hostname": "node.a.example b.example"});
    let node = resolve(values, "", |spec| spec).await?;
    assert_eq!(node.internal_ips(), ["172.16.34.43"]);
    assert_eq!(node.addresses_of("InternalDNS"), ["node.a.example", "node.b.example"]);
    assert_eq!(node.addresses_of("Hostname"), ["node.a.example"]);
    Ok(())
}

#[tokio::test]
async fn the_node_of_another_instance_is_refused() -> Result<()> {
    let node = resolve(json!({}), "", |spec| spec.provider_id("aws:///us-east-1a/i-0fedcba9876543210")).await?;
    assert!(!node.is_initialized());
    assert_eq!(node.problem(), Some("ProviderIDOutOfScope"));
    assert!(node.internal_ips().is_empty());
    Ok(())
}
