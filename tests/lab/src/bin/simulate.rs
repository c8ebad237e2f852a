//! Serves a simulated OpenStack with one server, for tests that are not written in Rust.

use std::net::Ipv4Addr;

use anyhow::Result;
use clap::Parser;
use nodeaddr_lab::{Cloud, Kind};
use serde_json::json;

/// Prints one line of JSON that says how to reach the cloud, then serves it over TLS until it is ended.
#[derive(Parser)]
struct Args {
    /// The server's name
    name: String,
    /// Its addresses, one per port, in attachment order
    #[arg(required = true)]
    addresses: Vec<Ipv4Addr>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let args = Args::parse();
    nodeaddr_lab::install_tls_provider();
    let cloud = Cloud::start_tls(Kind::OpenStack).await?;
    let server = cloud.launch_with(&args.name, |server| {
        server.interfaces.clear();
        for &address in &args.addresses {
            server.attach_interface().ipv4 = vec![address];
        }
    });
    cloud.reserve(&[("pool", "egress")]);
    let description = json!({
        "config": cloud.access().config,
        "configDrive": cloud.write_config_drive(&server.id)?,
        "metadataURL": cloud.metadata_url(),
        "providerID": server.provider_id(),
    });
    println!("{description}");
    std::future::pending().await
}
