//! The metrics port's clients cannot starve the controller, nor one another.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::peers::peak_memory;
use crate::support::*;

/// Opens `count` connections that each send `bytes` and wait, and checks that the controller does not feel them.
async fn crowd(count: usize, bytes: &[u8]) -> Result<()> {
    nodeaddr_lab::stub::allow_many_connections()?;
    let lab = lab(Kind::OpenStack).await?;
    let controller = lab.quick().spawn().await?;
    lab.follows(&lab.join("before").await?).await?;
    lab.ready(&controller).await?;
    let before = peak_memory(&controller)?;

    let address = controller.address()?;
    let mut clients = Vec::new();
    for _ in 0..count {
        let mut client = TcpStream::connect(address).await?;
        // The server may hang up in the middle.
        let _ = client.write_all(bytes).await;
        clients.push(client);
    }
    // Connections are accepted in order, so this comes after all of theirs.
    controller.get("/healthz").await?;
    controller.get("/readyz").await?;
    controller.get("/metrics").await?;
    let descriptors = std::fs::read_dir(format!("/proc/{}/fd", controller.pid()))?.count();
    assert!(descriptors < 400, "it holds {descriptors} descriptors");
    lab.follows(&lab.join("during").await?).await?;
    let growth = peak_memory(&controller)? - before;
    assert!(growth < 24, "it grew by {growth} MiB");
    Ok(())
}

#[tokio::test]
async fn idle_clients_leave_room_for_probes_and_work() -> Result<()> {
    crowd(1100, b"").await
}

#[tokio::test]
async fn endless_headers_cost_little_memory() -> Result<()> {
    crowd(1000, format!("GET /metrics HTTP/1.1\r\nx-endless: {}", "a".repeat(100 << 10)).as_bytes()).await
}

#[tokio::test]
async fn a_client_that_never_finishes_its_request_is_dropped() -> Result<()> {
    let lab = lab(Kind::OpenStack).await?;
    let controller = lab.quick().spawn().await?;
    lab.ready(&controller).await?;
    for start in ["", "GET /metrics HTTP/1.1\r\n"] {
        let mut client = TcpStream::connect(controller.address()?).await?;
        client.write_all(start.as_bytes()).await?;
        tokio::time::timeout(nodeaddr_lab::wait::PATIENCE, client.read_to_end(&mut Vec::new())).await??;
    }
    Ok(())
}
